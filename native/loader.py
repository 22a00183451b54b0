"""Loads machine code with llvmlite alone, and puts it behind the names that `kernels.py` handed out."""

import os
import sys
import threading
from typing import Any

from . import bridge, cache, processors, subsystems
from .kernels import Role

_loaded: set[str] = set()
_lock = threading.RLock()


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)


def load(module: str) -> None:
    """Makes the module's entries and methods callable. Cheap once done."""
    root = subsystems.root_of(module)
    with _lock:
        if root not in _loaded:
            _load(root)
            _loaded.add(root)


def link(code: bytes) -> Any:
    """An engine that holds the object file for as long as the process lives."""
    from llvmlite import binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine, use_lmm=True)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    bridge.keep_forever(engine)
    return engine


def _load(root: str) -> None:
    from llvmlite import binding as llvm

    _check_platform(llvm.get_host_cpu_features())
    modules = subsystems.modules_of(root)
    level = processors.usable_levels()[-1] if subsystems.uses_simd(modules) else processors.BASELINE
    engine = link(cache.object_code(root, modules, level))
    for definition in subsystems.exports_of(root, modules):
        address = engine.get_function_address(bridge.export_name(definition))
        if definition.role is Role.METHOD:
            definition.compiled = bridge.attach_method(definition, address)
        else:
            definition.compiled = bridge.make_function(definition, address)


def _check_platform(features: dict[str, bool]) -> None:
    machine = os.uname().machine
    if machine not in ("x86_64", "aarch64", "arm64") or (machine == "x86_64" and not features.get("sse4.2")):
        raise OSError(f"Ogive needs a 64-bit ARM processor, or an x86-64 one with SSE 4.2; this is {machine}")
    if "t" in sys.abiflags:
        raise OSError("Ogive needs a build of CPython that has the GIL")
