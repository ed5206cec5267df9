"""What the model-based methods share: folds, model matrices, estimators and solvers."""
