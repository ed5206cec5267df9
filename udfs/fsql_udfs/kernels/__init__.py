"""The accumulators, as Numba code over flat memory.

The same machine code serves DuckDB's threads, Arrow batches and Spark workers. Reading order:
`columns` turns any vector into keys or numbers; `state` holds a summary's rows; `cells` bounds a
continuous axis; `counts` and `moments` are the two families; `family` is the door that callers use.
"""
