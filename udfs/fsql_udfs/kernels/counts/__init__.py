"""Count summaries: the weight of each pair of feature value and label value.

A summary is a hash table; or a plain list, which is faster to fill, while its values hardly repeat. Past
`EXACT_CELLS` distinct cells, its continuous axes are rounded, and a dense grid takes most new rows.
Past `EXACT_CATEGORIES` categories, most of them are pooled.

Reading order: `table` (those stages) and `repeats`, `blocks` (adding rows), `summary` (merge and export);
then for rounding `rounding`, `cells`, `neighbours`, `index`, `grid` and `byte_counters`; and `pooling`.
"""
