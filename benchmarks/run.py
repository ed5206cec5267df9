"""Time fsql beside its peers: `python benchmarks/run.py [job ...]` prints Markdown tables."""

import os
import sys
from importlib import import_module
from pathlib import Path

for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # where set, they slow NumPy for both sides
    os.environ.pop(name, None)


def duration(seconds):
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.{0 if seconds >= 0.01 else 1}f} ms"


def main(names):
    from harness import Comparison

    figures = []
    print("| job | through | fsql | peer | peer's time | ratio | target |\n|---|---|--:|---|--:|--:|--:|")
    for name in names or sorted(path.stem for path in (Path(__file__).parent / "jobs").glob("[a-z]*.py")):
        for row in import_module(f"jobs.{name}").run():
            if not isinstance(row, Comparison):
                figures.append(row)
                continue
            ratio = row.peer_seconds / row.seconds
            verdict = ("" if ratio >= row.target else " (missed)") + (
                "" if row.agree else " (answers differ)"
            )
            cells = [row.job, row.interface, duration(row.seconds), row.peer, duration(row.peer_seconds)]
            print(f"| {' | '.join(cells)} | {ratio:.1f} | {row.target:g}{verdict} |", flush=True)
    print("\n| job | measured | limit |\n|---|--:|--:|")
    for row in figures:
        limit = (
            "" if row.limit is None else f"{row.limit:g} {row.unit}" + " (missed)" * (row.value > row.limit)
        )
        print(f"| {row.job} | {row.value:.{0 if row.value >= 100 else 2}f} {row.unit} | {limit} |")


if __name__ == "__main__":
    main(sys.argv[1:])
