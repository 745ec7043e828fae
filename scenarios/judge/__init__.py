"""Scoring by a model's opinion, and finding out what that opinion is worth."""
