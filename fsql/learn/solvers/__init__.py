"""Linear and logistic models, solved without scikit-learn, and quick to solve again for a similar problem.

From rows: `design` holds the model matrix and `softmax` the log loss. `logistic` takes Newton steps, and
`quasi_newton` L-BFGS steps when there are many coefficients. `lasso` is coordinate descent. `cholesky` solves
the linear systems of `logistic` and `lasso`.

From cross-products: `moments` holds them, and `least_squares` and `subset_lasso` solve many subsets of the
columns at once. `penalised` follows a path of penalties, from rows or from cross-products.

A model has one output if the label is numeric or has two classes, and otherwise one for each class. Its
coefficients are a matrix with a row for each output and a column for each input, with any intercept last. A
margin is an output's value for one row of data: a prediction or log odds.
"""
