"""What the model-based methods share: load rows, split them into folds, fit a model and score it.

    rows = TrainingRows.load(task, max_rows, Holdout(cv, groups, time))
    model, folds = cross_validation(choose_model(task, estimator, scoring), rows)
    scores = [FoldModel(model, rows, fold).fit(features).score() for fold in folds]

`training` holds the rows, `folds` and `copies` split them, and `encoding` turns them into a model matrix.
`estimators` and `scorers` wrap scikit-learn. `fitting` chooses between the estimator and our own `solvers`,
which serve the models that `linear_form` recognises. `grams` gives least squares its cross-products without
holding the rows, and `trees` has forests and boosting. `validation` scores a whole selection on held-out
rows, or on those of a second table, which `external` loads.
"""
