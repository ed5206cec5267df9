"""Tables as text, HTML, CSV and JSON."""

import csv
import html
import io
import json
from typing import Any

import pyarrow as pa

from fsql.common.values import plain
from fsql.core.score_grid import ScoreGrid
from fsql.run import Run
from fsql_udfs.common.values import to_python

PREVIEW_ROWS = 40
_IN_HEADING = ("n_skipped", "sampled_from")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def heading(run: Run, grid: ScoreGrid) -> str:
    """A line on what was run, on how many rows, a line for each warning, and one for the validation."""
    source = " ".join(run.source.split())
    source = source if len(source) <= 60 else f"{source[:57]}..."
    text = f"{run.method} on {source}" + (f", target {run.target}" if run.target else "")
    details = grid.details | (grid.outcomes[0].details if grid.outcomes else {})
    forms = {"problem": "{}", "positive": "positive class {}", "weight_kind": "{} weights"}
    if said := [form.format(details[name]) for name, form in forms.items() if name in details]:
        text += f" ({', '.join(said)})"
    rows = sum(grid.each("rows"))
    text += f": {rows:,} rows"
    if unused := sum(one.sampled_from - one.rows for one in grid.outcomes if one.sampled_from):
        text += f" sampled from {rows + unused:,}"
    if skipped := sum(grid.each("rows_skipped")):
        text += f", {skipped:,} more left out for a missing label"
    lines = [text]
    for key, outcome in zip(grid.keys, grid.outcomes, strict=True):
        for warning in outcome.details.get("warnings", ()):
            where = f" in segment {', '.join(map(str, key))}" if key else ""
            lines.append(f"Warning{where}: {warning}")
    estimate = details.get("validation")
    if estimate and not grid.by and None not in (estimate["score"], estimate["all_columns_score"]):
        name, own, every = estimate.get("scoring", "score"), estimate["score"], estimate["all_columns_score"]
        lines.append(f"Held-out {name}: {own:.4g} with the selected columns, {every:.4g} with all")
    return "\n".join(map(_printable, lines))


def as_text(table: pa.Table, title: str = "", most: int | None = None) -> str:
    """Aligned columns under a title."""
    table = _informative(table) if title else table
    columns = []
    for name, values in zip(table.column_names, table.slice(0, most).columns, strict=True):
        cells = [_printable(text) for text in (name, *map(_cell, to_python(values)))]
        width = max(map(len, cells))
        pad = str.rjust if _is_number(values.type) else str.ljust
        columns.append([pad(cell, width) for cell in cells])
    lines = [title, *("  ".join(row).rstrip() for row in zip(*columns, strict=True))]
    if most is not None and table.num_rows > most:
        lines.append(f"... and {table.num_rows - most:,} more")
    return "\n".join(filter(None, lines))


def as_html(table: pa.Table, title: str) -> str:
    """The first rows, for a notebook, with importance drawn as a bar."""
    shown = _informative(table).slice(0, PREVIEW_ROWS)
    head = "".join(f"<th>{html.escape(name)}</th>" for name in shown.column_names)
    body = []
    for row in _rows(shown):
        cells = {name: html.escape(_cell(value)) for name, value in row.items()}
        if row.get("importance") is not None:
            cells["importance"] = f'<meter value="{row["importance"]:.3f}"></meter> {cells["importance"]}'
        line = "".join(f'<td style="text-align:left">{cell}</td>' for cell in cells.values())
        body.append(f"<tr>{line}</tr>")
    hidden = table.num_rows - shown.num_rows
    more = f"<p>... and {hidden:,} more</p>" if hidden else ""
    lines = "".join(f"<p>{html.escape(line)}</p>" for line in title.splitlines())
    return f"{lines}<table><tr>{head}</tr>{''.join(body)}</table>{more}"


def as_csv(table: pa.Table) -> str:
    """CSV in which text that a spreadsheet would run as a formula stands behind an apostrophe."""

    def safe(value: Any) -> Any:
        value = _cell(value) if isinstance(value, list) else value
        return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value

    out = io.StringIO()
    rows = [table.column_names, *zip(*map(to_python, table.columns), strict=True)]
    csv.writer(out, lineterminator="\n").writerows([safe(value) for value in row] for row in rows)
    return out.getvalue().removesuffix("\n")


def as_json(table: pa.Table) -> str:
    """A JSON array with an object for each row."""
    return json.dumps(plain(_rows(table)), ensure_ascii=False, indent=1)


def _rows(table: pa.Table) -> list[dict[str, Any]]:
    rows = zip(*map(to_python, table.columns), strict=True)
    return [dict(zip(table.column_names, row, strict=True)) for row in rows]


def _informative(table: pa.Table) -> pa.Table:
    """The table without the columns that are empty, or that the heading already gives."""
    quiet = [name for name in table.column_names if table[name].null_count == table.num_rows > 0]
    return table.select([name for name in table.column_names if name not in (*quiet, *_IN_HEADING)])


def _is_number(arrow_type: pa.DataType) -> bool:
    return bool(pa.types.is_integer(arrow_type) or pa.types.is_floating(arrow_type))


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() and abs(value) < 1e15 else f"{value:.6g}"
    if isinstance(value, list):
        return ", ".join(map(_cell, value))
    return "" if value is None else str(value)


def _printable(text: str) -> str:
    """Escape control characters, so that a column name cannot send commands to the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
