"""A user's file of examples, with their agent and scorer."""
