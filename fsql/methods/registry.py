"""Every method. Option checking, `fsql methods` and the reference page derive from this list."""

from importlib import import_module

from fsql.methods.base import Method
from fsql_udfs.errors import choose

METHODS: tuple[Method, ...] = ()
for _family in ("filters", "mic", "unsupervised", "multivariate", "relief", "models", "meta", "search"):
    try:
        METHODS += tuple(getattr(import_module(f"fsql.methods.{_family}"), "METHODS", ()))
    except ModuleNotFoundError:
        continue


def find(name: str) -> Method:
    """The method of this name."""
    by_name = {method.name: method for method in METHODS}
    return by_name[choose("method", name, by_name)]
