"""LLVM, through llvmlite: text to object code, and object code into this process."""

from __future__ import annotations

import hashlib
import os
import threading
from functools import cache
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from clcuda.driver_api import disk_cache
from clcuda.lang.codegen.llvm.target import PACKING, VECTORISING, Target

# A fork must not catch another thread inside LLVM.
lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )


@cache
def host() -> Target:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on every system
        features = ""
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def cache_key(*parts: object) -> str:
    """A key for code that this LLVM makes from `parts` for this processor."""
    facts = (llvmlite.__version__, llvm.llvm_version_info, host(), "large", parts)
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def _machine(target: Target, effort: int, linkable: bool = False) -> Any:
    if target.triple != host().triple:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    # The JIT may map code and constants more than 2 GiB apart, which the small model cannot span.
    reloc, model = ("pic", "small") if linkable else ("default", "large")
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu,
        features=target.features,
        opt=min(effort, 2),
        reloc=reloc,
        codemodel=model,
        jit=not linkable,
    )


_shared_machine = cache(_machine)


def compile_object(
    text: str,
    target: Target,
    effort: int = 2,
    assembly: bool = False,
    linkable: bool = False,
    is_optimised: bool = False,
) -> bytes:
    """Compile a module for `Loaded` or, with `linkable`, for a linker. An `effort` of 0 skips the
    optimiser."""
    with lock, llvm.create_context() as context:
        machine = _shared_machine(target, effort, linkable)
        with llvm.parse_assembly(text, context) as module:
            module.data_layout = str(machine.target_data)
            module.verify()
            if effort and not is_optimised:
                _optimise(module, machine, effort)
            code: bytes = (
                machine.emit_assembly(module).encode() if assembly else machine.emit_object(module)
            )
            return code


def optimise(module: Any, target: Target, effort: int) -> None:
    """Optimises a parsed module that is to be linked with others. The caller holds `lock`."""
    machine = _shared_machine(target, effort, True)
    module.data_layout = str(machine.target_data)
    if effort:
        _optimise(module, machine, effort)


def _optimise(module: Any, machine: Any, effort: int) -> None:
    tuning = llvm.create_pipeline_tuning_options(speed_level=min(effort, 2))
    # Code for gangs is vectorised and unrolled already.
    tuning.loop_vectorization = tuning.loop_interleaving = effort == VECTORISING
    tuning.loop_unrolling, tuning.slp_vectorization = effort == VECTORISING, effort == PACKING
    builder = llvm.create_pass_builder(machine, tuning)
    if effort > 1:
        passes = builder.getModulePassManager()
    else:
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_dead_code_elimination_pass()
    passes.run(module, builder)
    # llvmlite's own close() skips the pass manager, which would leak.
    llvm.ffi.lib.LLVMPY_DisposeNewModulePassManger(passes)
    passes.detach()
    builder.close()


class Loaded:
    """Object code in executable memory, which is freed with this object."""

    def __init__(self, code: bytes) -> None:
        with lock:
            self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(host(), 0))
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            self._engine.finalize_object()

    def address(self, symbol: str) -> int:
        with lock:
            return int(self._engine.get_function_address(symbol))


def resident(text: str, *symbols: str) -> list[int]:
    """Addresses in code that is never freed, as a worker may run it while the interpreter exits."""
    key = cache_key(text)
    if (code := disk_cache.load("cpu", key)) is None:
        disk_cache.save("cpu", key, code := compile_object(text, host(), effort=0))
    loaded = Loaded(code)
    addresses = [loaded.address(symbol) for symbol in symbols]
    loaded._engine.detach()
    return addresses
