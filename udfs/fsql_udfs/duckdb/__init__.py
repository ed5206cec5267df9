"""The scores as DuckDB aggregates, by two routes. Every call into DuckDB's C API is in this package.

The library of kernels is also a DuckDB extension, which `LOAD` can add to any DuckDB, with no Python.

DuckDB's Python API has scalar functions only. But its hook for statically linked extensions hands over each
database as it opens, and the C API can add real aggregates to that. This *native route* serves the databases
that `fsql.connect` opens. Any other gets the slower *UDF route*: macros around `list()`.

Reading order: `extension` (registration), `linking` (the C API), `callbacks` (what DuckDB calls), `vectors`
and `scoring`; `plans`, `scans` and `ranking` (a whole row in one aggregate); `laplacian`; `descriptions` and
`help_table`; `memory_limit` and `failures` (the budget); then, for Python, `hook`, `api`, `answers`,
`udf_route` and `prepare`.
"""
