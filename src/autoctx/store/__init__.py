"""DuckDB, the one source of truth. No other package writes SQL."""
