"""Summaries worked out by plain SQL, for any database. Nothing here knows of a connection."""
