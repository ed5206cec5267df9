"""Functions with a fixed signature that are compiled on their own, and called through the linker.

Numba copies a helper into each of its callers, and optimises it again there. A standalone function is
compiled once, and a change to it does not make its callers compile again.
"""

from collections.abc import Callable
from typing import Any, cast

lazy from numba import types
lazy from numba.core import cgutils

from fsql_udfs.compiler import library
from fsql_udfs.compiler.jit import DECLARED, Declaration, Function, callable_from_python, intrinsic


def standalone(*parameters: Any) -> Callable[[Function], Function]:
    """Declare a function with these types of parameter, and with the type of result that it annotates.

    `signatures.forms_of` lists the types; a `record_type` is one too. If none are given, they are those that
    it annotates. Python can call the function only then, or if every parameter is an `int`.
    """

    def declare(function: Function) -> Function:
        declaration = Declaration("standalone", function, {}, parameters or None)
        return cast(Function, callable_from_python(declaration))

    return declare


def address_of(function: Callable[..., Any]) -> int:
    """Where a standalone function or a C function lies in this process."""
    return library.address(library.for_this_processor(DECLARED[function].signatures[0].symbol))


@intrinsic
def call_kernel(context: Any, address: Any, first: Any, second: Any) -> Any:
    """Call the standalone function at an address, which takes two arguments and returns an int."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        form = context.call_conv.get_function_type(types.int64, (first, second))
        callee = builder.inttoptr(arguments[0], form.as_pointer())
        return call_compiled(context, builder, callee, types.int64(first, second), arguments[1:])

    return types.int64(types.int64, first, second), lower


def call_compiled(context: Any, builder: Any, callee: Any, signature: Any, arguments: Any) -> Any:
    """Emit a call by Numba's convention, which passes an exception on to the caller."""
    calls = context.call_conv
    status, result = calls.call_function(builder, callee, signature.return_type, signature.args, arguments)
    with cgutils.if_unlikely(builder, status.is_error):
        calls.return_status_propagate(builder, status)
    return result
