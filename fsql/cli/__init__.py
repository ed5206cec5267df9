"""The command line. Results go to standard output; progress and messages go to standard error.

`commands` lists the subcommands, and the long ones have a module each. `options` holds what they share.
"""

import atexit
import gc
import sys
import warnings
from collections.abc import Sequence

import click
import duckdb
import pyarrow as pa

from fsql.cli.commands import STOPPED, fsql
from fsql.storage.compare import SelectionChangedError
from fsql_udfs.common.errors import FsqlError

BAD_INPUT, INTERRUPTED = 2, 130


class _NoPandas:
    """An import hook under which pandas seems not to be installed."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def _start_arrow_without_pandas() -> None:
    """PyArrow's first array imports pandas if it is installed, which takes a quarter of a short run."""
    sys.meta_path.insert(0, finder := _NoPandas())
    pa.array([])
    sys.meta_path.remove(finder)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The exit status is 0; 1 if a check that was asked for fails; or 2 for any error."""
    if arguments is None:  # run as a program: collect garbage seldom while importing, and not at the exit
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        _start_arrow_without_pandas()
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *where, **more: click.echo(f"Note: {message}", err=True)
        try:
            return fsql.main(arguments, "fsql", standalone_mode=False) or 0
        except click.ClickException as error:
            error.show()
        except click.Abort, duckdb.InterruptException:
            return INTERRUPTED
        except SelectionChangedError as error:
            click.echo(error, err=True)
            return STOPPED
        except (FsqlError, duckdb.Error, OSError) as error:
            click.echo(f"Error: {error}", err=True)
        except Exception:  # a bug must not exit with Python's 1, which means a failed check here
            sys.excepthook(*sys.exc_info())
    return BAD_INPUT
