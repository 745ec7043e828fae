"""Readable projections of the database."""
