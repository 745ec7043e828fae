"""One Prefect task per role, round and gate."""
