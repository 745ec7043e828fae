"""What decides. Pure: numbers in, verdict out."""
