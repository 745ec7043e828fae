"""Othello, by its full rules."""
