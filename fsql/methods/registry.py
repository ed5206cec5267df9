"""Every method. Option checking, `fsql methods` and the reference page derive from this list."""

from fsql.methods import filters, meta, mic, models, multivariate, relief, search, unsupervised
from fsql.methods.base import Method
from fsql_udfs.errors import choose

_FAMILIES = (filters, mic, unsupervised, multivariate, relief, models, meta, search)
METHODS: tuple[Method, ...] = tuple(method for family in _FAMILIES for method in family.METHODS)


def find(name: str) -> Method:
    """The method of this name."""
    by_name = {method.name: method for method in METHODS}
    return by_name[choose("method", name, by_name)]
