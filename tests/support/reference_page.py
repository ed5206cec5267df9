"""Prints docs/reference.md from the declarations of the methods, aggregates and commands."""

import json

from fsql.cli.commands import fsql
from fsql.common.values import plain
from fsql.methods.registry import METHODS
from fsql_udfs.scores import AGGREGATES

# For each value of `Method.reads`: what such a method reads in DuckDB, and what a server sends back.
READS = {
    "summaries": ("every row, in one scan", "counts and sums"),
    "counts": ("every row, in a few scans", "counts and sums"),
    "gram": (
        "every row for [least squares](models.md#rows-used) and distances, otherwise a sample",
        "sums or a sample",
    ),
    "rows": ("a [sample](columns.md#samples) of up to `max_rows` rows", "the sample"),
}
AUTO_READS = ("every row for its screening, and then a sample", "counts, sums and the sample")
INTRODUCTION = """# Reference

This page lists every method with its options and their defaults, and every command. `make reference` generates it.

You can use any method in the client, on the command line, and in `fs_rank` and `fs_select`. Each also takes the
[common options](client.md#options). Defaults are written as JSON; `null` means that the option is off, or that fsql
chooses its value from the data."""


def table(head, rows):
    return "\n".join("| " + " | ".join(cells) + " |" for cells in [head, ["---"] * len(head), *rows])


def code(words, separator=" "):
    return separator.join(f"`{word}`" for word in words)


def options_of(method):
    return [f"{name}={json.dumps(plain(default))}" for name, default in method.options().items()]


def family_section(family, methods):
    """A table of one family's methods. The options that all of them share stand once, above it."""
    shared = [option for option in options_of(methods[0]) if all(option in options_of(m) for m in methods)]
    shared = shared if len(methods) > 1 else []
    rows = [
        [f"`{m.name}`", m.summary.replace("|", r"\|"), code(o for o in options_of(m) if o not in shared)]
        for m in methods
    ]
    note = [f"All of these take {code(shared)}."] if shared else []
    return [f"## {family.capitalize()}", *note, table(["method", "what it does", "options"], rows)]


def page():
    parts = [INTRODUCTION]
    for family in dict.fromkeys(method.family for method in METHODS):
        parts += family_section(family, [method for method in METHODS if method.family == family])
    groups = {reads: [m.name for m in METHODS if m.reads == reads and m.name != "auto"] for reads in READS}
    rows = [["`auto`", *AUTO_READS], *([code(names, ", "), *READS[reads]] for reads, names in groups.items())]
    parts += ["## What each method reads", table(["methods", "reads", "a server returns"], rows)]
    aggregates = code([*(aggregate.name for aggregate in AGGREGATES), "fs_laplacian", "fs_ranking"], ", ")
    parts += ["## SQL aggregates", f"{aggregates}. See [SQL functions](sql.md#aggregates)."]
    rows = [[f"`fsql {name}`", command.get_short_help_str(200)] for name, command in fsql.commands.items()]
    parts += ["## Commands", table(["command", "what it does"], rows)]
    return "\n\n".join(parts)


if __name__ == "__main__":
    print(page())
