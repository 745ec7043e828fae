"""The nouns, settings and errors that every floor shares."""
