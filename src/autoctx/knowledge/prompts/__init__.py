"""One template per role."""
