"""Models, reached through their vendors' SDKs."""
