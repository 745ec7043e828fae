"""Networks that run in this process: distilled students, and pretrained models as providers."""
