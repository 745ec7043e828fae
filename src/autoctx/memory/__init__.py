"""Learning from recorded work, and forgetting."""
