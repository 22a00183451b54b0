"""Links a subsystem's kernels, optimizes them together and emits one object file."""

import ctypes
from typing import Any

from llvmlite import binding as llvm
from numba.core.errors import NumbaError
from numba.core.registry import cpu_target

from .. import bridge, subsystems
from ..kernels import Role
from ..processors import Level
from . import calls, functions, simd
from .exports import Export

SMALLEST_PAGE = 4096


def build(root: str, level: Level) -> bytes:
    simd.declare_for(level)
    exported = subsystems.exports_of(root, subsystems.modules_of(root))
    for definition in subsystems.all_definitions():
        if definition.role is not Role.METHOD:
            calls.declare(definition)
    context = cpu_target.target_context
    context.refresh()
    exported = [definition for definition in exported if definition.function.__name__ != "__delitem__"]
    sources = [str(Export(context, definition).module) for definition in exported]
    problems = []
    for definition in calls.reached:  # Grows as callees are met.
        try:
            sources += functions.translate(definition)
        except NumbaError as error:
            problems.append(f"In {definition.name}: {error}")
    if problems:
        raise SystemExit("\n".join(problems))

    target = llvm.Target.from_default_triple()
    machine = target.create_target_machine(level.cpu, level.features, opt=2, reloc="pic", codemodel="small")
    module = llvm.parse_assembly("")
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    for source in dict.fromkeys(sources):
        part = llvm.parse_assembly(source)
        part.triple, part.data_layout = module.triple, module.data_layout
        module.link_in(part)
    module.verify()
    _optimize(module, machine, {bridge.export_name(definition) for definition in exported})
    _check_imports(module)
    return object_file(module, machine)


def object_file(module: Any, machine: Any) -> bytes:
    """With a page-aligned byte of data, which makes the loader set two spare pages aside.

    On x86-64, LLVM forgets that each imported function takes a word of the offset table, and aborts the process if
    they do not happen to fit in the rest of its last page.
    """
    padding = llvm.parse_assembly(f"@ogive.padding = global i8 0, align {SMALLEST_PAGE}")
    padding.triple, padding.data_layout = module.triple, module.data_layout
    module.link_in(padding)
    return bytes(machine.emit_object(module))


def _optimize(module: Any, machine: Any, exported: set[str]) -> None:
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name not in exported:
            value.linkage = "internal"
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2))
    passes.getModulePassManager().run(module, passes)


def _check_imports(module: Any) -> None:
    """Loading runs without numba, and would crash on a symbol that only numba has."""
    process = ctypes.CDLL(None)
    needed = [value.name for value in (*module.functions, *module.global_variables) if value.is_declaration]
    if missing := [name for name in needed if not name.startswith("llvm.") and not hasattr(process, name)]:
        raise RuntimeError(f"the kernels use {missing}, which only numba's run time provides")
