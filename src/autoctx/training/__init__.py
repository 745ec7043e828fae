"""Training records, and the training of a student on them. No Prefect, and no database."""
