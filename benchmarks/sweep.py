"""Time every method through every interface on every shape of table, beside its fastest peer.

`python benchmarks/sweep.py [shape ...] [method ...]` prints a Markdown table of each method's ratio to its peer,
through its slowest interface. Every time goes to standard error.
"""

import os
import signal
import sys
import warnings
from functools import partial

for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # where set, they slow NumPy for both sides
    os.environ.pop(name, None)

from harness import database, timed  # noqa: E402
from peers import PEERS, K  # noqa: E402
from tables import SHAPES  # noqa: E402

import fsql  # noqa: E402
from fsql.methods.registry import METHODS  # noqa: E402
from fsql_udfs.scores import SCORES  # noqa: E402

ENOUGH = 2.5  # a peer is stopped once it has taken this many times as long
LONG = 3.0  # seconds; a longer run is made once, and only through the client
CHOOSE_FOR_THEMSELVES = ("fcbf", "cfs", "boruta", "rfecv")


class Late(BaseException):
    pass


def within(seconds, function):
    """The time of a call, or None if it was stopped."""
    late = []

    def stop(*_):
        late.append(True)
        raise Late

    signal.signal(signal.SIGALRM, stop)
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds, 5)
        return timed(function, repeats=1, warm=False)[0]
    except BaseException:  # libraries wrap what a signal raises
        if not late:
            raise
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def interfaces(con, table, method, shape):
    options = {"target": "y"} if method.supervised else {"exclude": "y"}
    options |= {"method": method.name} | shape.options
    options |= {} if method.name in CHOOSE_FOR_THEMSELVES else {"k": K}
    given = ", ".join(f'"{name}" := {value!r}' for name, value in options.items())
    calls = {
        "client": lambda: fsql.Client(con).select(table, **options).to_arrow(),
        "fs_select": lambda: con.sql(f"FROM fs_select('{table}', {given})").to_arrow_table(),
    }
    if method.name in SCORES:
        function = "fs_t_test" if method.name == "t_test" else f"fs_{method.name}"
        more = ", y" * method.supervised + ", NULL, w" * ("weight" in options)
        sql = f"SELECT {function}(COLUMNS('^x'){more}) FROM {table}" + " GROUP BY g" * ("by" in options)
        calls["aggregate"] = lambda: con.sql(sql).to_arrow_table()
    return calls


def cell(con, method, shape, title):
    """The ratio through the slowest interface, or nothing if the method does not suit the shape."""
    if method.name not in PEERS or not shape.suits(method):
        return ""
    calls, times = interfaces(con, "t", method, shape), {}
    within(20, interfaces(con, "few", method, shape)["client"])  # compiles
    for interface, call in calls.items():
        if times.get("client", 0) < LONG:
            times[interface], answer = timed(call, repeats=3, budget=1, warm=False)
        if interface == "client":
            if answer["score"].null_count == len(answer):
                return ""
            rows = int(max(answer["n"].to_pylist())) if answer["sampled_from"].null_count == 0 else None
    slowest = max(times.values())
    peer = PEERS[method.name]
    within(8, lambda: peer(con, "few", shape, None))  # imports, compiles and starts workers
    run = partial(within, ENOUGH * slowest, lambda: peer(con, "t", shape, rows))
    if (theirs := run()) and theirs < 0.5:
        theirs = min(theirs, *(run() or theirs for _ in range(2)))
    listed = "  ".join(f"{interface} {seconds:.3f}" for interface, seconds in times.items())
    ratio = f">{ENOUGH}" if theirs is None else f"{theirs / slowest:.1f}"
    print(
        f"{title:12}{method.name:20}{ratio:>5}  peer {theirs or 0:.3f}  {listed}", file=sys.stderr, flush=True
    )
    return ratio


def main(names):
    warnings.simplefilter("ignore")
    os.environ["PYTHONWARNINGS"] = "ignore"  # in the peers' workers
    shapes = [title for title in SHAPES if title in names] or list(SHAPES)
    methods = [method for method in METHODS if method.name in names] or METHODS
    columns = []
    for title in shapes:
        shape = SHAPES[title]
        with database(t=shape.table(), few=shape.table(small=True)) as con:
            columns.append([cell(con, method, shape, title) for method in methods])
    print(f"| method | {' | '.join(shapes)} |\n|---|{'--:|' * len(shapes)}")
    for method, *cells in zip(methods, *columns, strict=True):
        if any(cells):
            print(f"| `{method.name}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(sys.argv[1:])
