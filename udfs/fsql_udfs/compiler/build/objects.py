"""LLVM's IR to machine code, for each level of processor."""

from functools import cache
from typing import Any

import llvmlite.binding as llvm
from numba.core import codegen

from fsql_udfs.compiler.build import entries
from fsql_udfs.compiler.build.targets import Target
from fsql_udfs.compiler.build.translate import prepare, translate
from fsql_udfs.compiler.jit import Declaration
from fsql_udfs.compiler.signatures import Number, Signature

_IN_C = {  # the C library's names for functions that Numba brings along
    f"numba_{name}": {"gamma": "tgamma"}.get(name, name)
    for name in ("lgamma", "gamma", "erf", "erfc", "ldexp", "frexp", "log2", "exp2")
}


def compile_objects(declaration: Declaration, target: Target) -> list[bytes]:
    """The object files of a function."""
    prepare(target)
    found = []
    for signature in declaration.signatures:
        module = _module(declaration, signature)
        module.data_layout = str(_machine(target, 0).target_data)
        _optimise(module, _machine(target, 0), 1)
        for level in range(1 if declaration.exported else len(target.processors)):
            own, machine = module.clone(), _machine(target, level)
            for value in (*own.functions, *own.global_variables):
                if value.name.endswith(".LEVEL"):
                    value.name = f"{value.name.removesuffix('LEVEL')}{level}"
            _optimise(own, machine, 3, vectorise=True)
            found.append(machine.emit_object(own))
    return found


def _module(declaration: Declaration, signature: Signature) -> Any:
    """A function and its entry. All else is internal, so that LLVM can inline it or drop it."""
    module, name = translate(declaration, signature)
    symbol, python = declaration.exported or f"{signature.symbol}.LEVEL", f"{signature.symbol}.python.LEVEL"
    if declaration.kind == "c_function":
        module.link_in(llvm.parse_assembly(entries.for_c(symbol, name, signature)))
    elif declaration.parameters is None or {*signature.parameters.items} == {Number(int)}:
        module.link_in(llvm.parse_assembly(entries.for_python(python, name, signature)))
    if declaration.kind == "standalone":
        module.get_function(name).name = symbol
    for value in (*module.functions, *module.global_variables):
        if value.is_declaration:
            value.name = _IN_C.get(value.name, value.name)
        elif value.name in (symbol, python):
            value.storage_class = "dllexport"
        elif not value.name.startswith("fsql_"):  # a `static` is shared
            value.linkage = "internal"
    return module


@cache
def _machine(target: Target, level: int) -> Any:
    return llvm.Target.from_triple(target.llvm).create_target_machine(
        target.processors[level], opt=3, reloc="pic", codemodel="small"
    )


def _optimise(module: Any, machine: Any, speed: int, vectorise: bool = False) -> None:
    options = llvm.create_pipeline_tuning_options(speed_level=speed)
    options.loop_vectorization = options.loop_unrolling = vectorise
    options.slp_vectorization = False
    builder = llvm.create_pass_builder(machine, options)
    passes = builder.getModulePassManager()
    if not vectorise:  # as Numba does, to find more reference counts that cancel out
        passes.add_loop_rotate_pass()
        passes.add_instruction_combine_pass()
        passes.add_jump_threading_pass()
    passes.add_refprune_pass(codegen._parse_refprune_flags())
    passes.run(module, builder)
