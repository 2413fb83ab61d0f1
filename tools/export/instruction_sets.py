"""The instruction sets that CPU code is exported for, and the one object file that holds it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from clcuda.lang.codegen.llvm.pipeline import Emitted
from clcuda.lang.codegen.llvm.runtime.abi import ENTRY
from clcuda.lang.codegen.llvm.target import Target

_V2 = ("ssse3", "sse4.1", "sse4.2", "popcnt")
_V3 = (*_V2, "avx", "avx2", "fma", "bmi", "bmi2", "f16c")
_V4 = (*_V3, "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl")
_UNTESTABLE = "f16c"  # by older C compilers; every processor with AVX2 has it
# Best first.
FEATURES = {"x86-64-v4": _V4, "x86-64-v3": _V3, "x86-64-v2": _V2, "x86-64": (), "aarch64": ()}
_PORTABLE = {
    "x86_64": ("x86-64-v4", "x86-64-v3", "x86-64"),
    "aarch64": ("aarch64",),
    "arm64": ("aarch64",),
}


class Processor(NamedTuple):
    name: str
    target: Target

    @property
    def test(self) -> str:
        """A C expression that holds where this code can run."""
        tests = (f'__builtin_cpu_supports("{f}")' for f in FEATURES[self.name] if f != _UNTESTABLE)
        return " && ".join(tests) or "true"


def processors(names: Sequence[str]) -> list[Processor]:
    """Those named, best first; with none, a set that runs on any machine of this one's kind."""
    from clcuda.api.backends.cpu import jit

    machine, _, system = jit.host().triple.partition("-")
    if not names and machine not in _PORTABLE:
        raise ValueError(f"there is no default instruction set for {machine}; give --cpu")
    chosen = [name for name in FEATURES if name in (names or _PORTABLE[machine])]
    if "aarch64" in chosen and len(chosen) > 1:
        raise ValueError("one object file cannot hold code for both aarch64 and x86-64")
    if chosen == ["aarch64"]:
        return [Processor("aarch64", Target(f"aarch64-{system}", "generic", "+neon"))]
    return [
        Processor(n, Target(f"x86_64-{system}", n, ",".join(f"+{f}" for f in FEATURES[n])))
        for n in chosen
    ]


def object_file(codes: Sequence[tuple[str, Emitted, Target]], least: Target) -> bytes:
    """One object that defines each code's entry under its symbol."""
    import llvmlite.binding as llvm

    from clcuda.api.backends.cpu import jit

    with jit.lock, llvm.create_context() as context:
        whole = llvm.parse_assembly(f'target triple = "{least.triple}"', context)
        with whole:
            for symbol, emitted, target in codes:
                marks = f'"target-cpu"="{target.cpu}" "target-features"="{target.features}"'
                marks += "" if emitted.effort else " noinline optnone"
                text = re.sub(r"(?m)^(define .*) \{$", rf"\1 {marks} {{", emitted.text)
                part = llvm.parse_assembly(text, context)
                entry = part.get_function(ENTRY)
                entry.name, entry.visibility = symbol, "hidden"
                jit.optimise(part, target, emitted.effort)
                whole.link_in(part)
            text = str(whole)
    return jit.compile_object(text, least, linkable=True, is_optimised=True)
