"""What runs inside a database: accumulators, scores and their registration in DuckDB."""
