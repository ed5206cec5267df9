"""Every method, declared once. Option checking, `fsql methods` and the reference page derive from this."""

from fsql.methods.base import Method
from fsql_udfs.errors import choose

METHODS: tuple[Method, ...] = (
    # One column at a time
    # Unsupervised
    # Several columns at a time
    # Model-based
    # On top of a model
    # Subset search
)


def find(name: str) -> Method:
    """The method of this name."""
    by_name = {method.name: method for method in METHODS}
    return by_name[choose("method", name, by_name)]
