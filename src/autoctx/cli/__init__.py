"""The autoctx command."""
