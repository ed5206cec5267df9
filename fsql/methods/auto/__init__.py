"""`auto`: the shortest list of columns that keeps a model's score, with a reason for every column.

`run` is the entry point, and reads in the order of the work:

1. `screening` audits all rows, drops the columns that no model should use, and draws a sample. It
   first has `sparse` narrow the items of lists and maps, if there are many.
2. `search` chooses columns. `proposals` estimates cheaply what each column would add, and `booster`
   checks the best few by cross-validation. For a user's estimator, `other_models` makes the final choice.
3. `reasons` puts the findings into words.
"""
