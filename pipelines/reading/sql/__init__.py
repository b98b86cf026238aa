"""Rows that a query gives: over files through DuckDB, or in a database through ADBC."""
