"""What a bundle shows to one query. Served bundles depend on these choices staying as they are."""
