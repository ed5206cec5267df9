"""Graphs that join each row to its nearest. Reading order: `points`, `nearest`, `graph`, `laplacian`."""
