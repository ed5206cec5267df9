"""Mergeable summaries of a table, which an engine feeds with batches of rows.

`base` has the protocol. The main accumulator is `scan`, a summary for each feature: `states` manages its
memory, `segments` splits it by group, and `summaries` is what it gives to the scores. The others serve
methods that look at several columns: `gram` (with `splits`), `joint` and `cross_sums` (with `coding`), and
`differences`. `sampling_weights` works out how many rows some weights are worth.
"""
