"""Methods that run a model, or another method, many times."""

from fsql.methods.base import Method

METHODS = tuple(
    Method(name, "on top of a model", summary, f"fsql.methods.meta.{module}:{name}", "rows")
    for name, module, summary in (
        ("stability", "stability", "How often a lasso, or any method, picks a column across subsamples"),
        ("rfe", "elimination", "Recursive elimination of the column that an estimator finds least important"),
        (
            "rfecv",
            "elimination",
            "Recursive elimination, with the number of columns chosen by cross-validation",
        ),
    )
)
