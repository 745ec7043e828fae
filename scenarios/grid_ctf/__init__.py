"""Capture the flag on a seeded grid."""
