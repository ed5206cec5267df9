"""The accumulators, as Numba code over flat memory.

The same machine code serves DuckDB's threads, Arrow batches and Spark workers. Reading order: `feeding` and
`driver` are the ways in; `read_keys` and `read_numbers` decode any column; `state` holds a summary's rows;
`counts`, `moments` and `lists` are the families of summaries; `rounding` bounds a continuous axis.
"""
