"""What `fs_help()` says of the aggregates."""

from fsql_udfs.scores import AGGREGATES, TEST_FIELDS, Aggregate

HELP_COLUMNS = ("function", "kind", "arguments", "description")


def _row(aggregate: Aggregate) -> tuple[str, ...]:
    arguments = "feature, label [, bins [, weight]]" if aggregate.score.labelled else "feature [, weight]"
    fields = f"; a struct of {', '.join(TEST_FIELDS)}" if aggregate.test else ""
    return aggregate.name, "aggregate", arguments, aggregate.score.summary + fields


HELP_ROWS = (
    ("fs_help", "table", "", "this list"),
    (
        "fs_ranking",
        "aggregate",
        "row, target [, method [, weight]]",
        "every column, best first: SELECT unnest(fs_ranking(t, 'label', 'chi2'), recursive := true) FROM t",
    ),
    *map(_row, AGGREGATES),
    ("fs_laplacian", "aggregate", "list", "Laplacian score of each entry of a list"),
)
