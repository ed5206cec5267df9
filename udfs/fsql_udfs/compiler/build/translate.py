"""Python to LLVM's IR, by Numba. Importing this changes Numba for the whole process.

Numba would optimise each function and load its machine code, and again inside each caller. Here it only
collects the IR, and `objects` optimises each kernel once.
"""

from functools import cache
from typing import Any

import llvmlite.binding as llvm
import numba
from numba import extending, types
from numba.core import callconv, cgutils, codegen, config, cpu, registry
from numba.core.typing.templates import ConcreteTemplate, infer_global

from fsql_udfs.compiler import library
from fsql_udfs.compiler.build.targets import Target
from fsql_udfs.compiler.jit import DECLARED, Declaration
from fsql_udfs.compiler.signatures import Dense, Form, Items, Number, Signature
from fsql_udfs.compiler.standalone import call_compiled

_OPTIONS = {"error_model": "numpy", "fastmath": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


class _Collected(codegen.JITCodeLibrary):  # type: ignore[misc]
    """The IR of one function, and the libraries of those that it calls."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


def _raise_without_details(self: Any, builder: Any, error: type, *_: Any, **__: Any) -> None:
    self.return_user_exc(builder, error)  # a message that is made at run time would need Python


@cache
def prepare(target: Target) -> None:
    """Set Numba up for a platform, and tell it of every declared function."""
    llvm.initialize_all_targets()  # Numba alone would know only this machine's
    llvm.initialize_all_asmprinters()
    llvm.initialize_native_asmparser()
    config.BOUNDSCHECK = library.CHECKED
    codegen.JITCPUCodegen._library_class = _Collected
    llvm.get_process_triple = lambda: target.llvm
    cpu.CPUContext.get_executable = lambda *_: [].append  # any built-in function that equals no other
    callconv.CPUCallConv.return_dynamic_user_exc = _raise_without_details
    callconv.CPUCallConv.build_excinfo_struct = lambda self, error, details, *_: (error, details, None)
    typing = registry.cpu_target.typing_context
    made = {}
    for called, declaration in DECLARED.items():
        if declaration.kind == "builtin":
            made[called] = declaration.function()
        elif declaration.kind == "standalone":
            _declare_standalone(called, declaration.signatures[0])
        else:
            _declare_helper(called, declaration)
    registry.cpu_target.target_context.refresh()
    typing.refresh()
    for called, value in made.items():
        infer_global(called, typing.resolve_value_type(value))


def _declare_helper(called: Any, declaration: Declaration) -> None:
    options = _OPTIONS | declaration.options
    if options.pop("inline", None):  # by these attributes, Numba knows to inline it before inferring types
        called.targetoptions, called.py_func = {"inline": "always"}, declaration.function
    extending.overload(called, jit_options=options, strict=False)(lambda *_, **__: declaration.function)


def _declare_standalone(called: Any, declared: Signature) -> None:
    signature = numba_signature(declared)

    def lower(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        form = context.call_conv.get_function_type(signature.return_type, signature.args)
        callee = cgutils.get_or_insert_function(builder.module, form, f"{declared.symbol}.LEVEL")
        return call_compiled(context, builder, callee, signature, arguments)

    template = type(declared.symbol, (ConcreteTemplate,), {"key": called, "cases": [signature]})
    infer_global(called, types.Function(template))
    extending.lower_builtin(called, *signature.args)(lower)


def numba_type(form: Form) -> Any:
    """Numba's name for a type."""
    match form:
        case Number(kind):
            return {int: types.int64, float: types.float64, bool: types.boolean}[kind]
        case Dense(dtype, 0):
            return numba.from_dtype(dtype)
        case Dense(dtype, dimensions, writable):
            return types.Array(numba.from_dtype(dtype), dimensions, "C", readonly=not writable)
        case Items(items, named):
            return types.BaseTuple.from_types([*map(numba_type, items)], named)
    return types.none


def numba_signature(signature: Signature) -> Any:
    """Numba's form of a signature."""
    return numba_type(signature.result)(*map(numba_type, signature.parameters.items))


def translate(declaration: Declaration, signature: Signature) -> tuple[Any, str]:
    """A module with a function and all its helpers, and the function's name there."""
    dispatcher = numba.njit(**_OPTIONS | declaration.options)(declaration.function)
    dispatcher.compile(numba_signature(signature))
    (compiled,) = dispatcher.overloads.values()
    parts = [compiled.library]
    for part in parts:
        parts += [used for used in dict.fromkeys(part._linking_libraries) if used not in parts]
    module = parts[0]._final_module.clone()
    for part in parts[1:]:
        _link(module, part)
    return module, compiled.fndesc.llvm_func_name


def _link(module: Any, part: Any) -> None:
    copy = part._final_module.clone()
    for function in copy.functions:
        if not function.is_declaration and function.linkage.name in ("external", "linkonce_odr"):
            function.linkage = "weak_odr"  # kept, even if its caller is yet to be linked
    module.link_in(copy)
