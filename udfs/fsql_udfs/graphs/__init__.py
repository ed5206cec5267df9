"""Graphs that join each row to its nearest. Reading order: `points`, `nearest`, `graph`, `laplacian`.

The extension has no Python, so every step is a kernel. `neighbour_graph` and `nearest_rows` only join the
steps. They are compiled for the extension, and run as Python in the client, so that Ctrl-C can stop them.
"""
