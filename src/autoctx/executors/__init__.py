"""Runs users' commands, functions and endpoints within limits on time and output."""
