"""From vendor files to the Parquet store, and DuckDB as the window on it."""
