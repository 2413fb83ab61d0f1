"""The names, types and helper functions of one WGSL module."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from clcuda.lang.analysis.callgraph import closure
from clcuda.lang.codegen.c.names import words
from clcuda.lang.ir.types import Array, Pointer, Scalar, Struct, Type
from clcuda.lang.passes.portable.needs import Abilities

# Narrow integers are held widened, and narrow floats as their bits.
SCALARS = {
    "bool": "bool", "int": "i32", "uint": "u32", "long": "long", "ulong": "ulong", "float": "f32",
    "double": "f64", "int8": "i32", "uint8": "i32", "int16": "i32", "uint16": "i32", "half": "u32",
    "bfloat16": "u32",
}  # fmt: skip


class Target(NamedTuple):
    """What differs between WebGPU devices. The defaults refuse only what none has."""

    abilities: Abilities = Abilities("WebGPU", frozenset({"recursion", "fences", "printing"}))
    has_int64: bool = False  # with which memory is read in words of 64 bits, where that suits it
    fuses: bool = True  # whether `fma` rounds once


@cache
def _definitions(file: str) -> dict[str, str]:
    """The definitions of a file in this folder, by name."""
    found = {}
    for paragraph in Path(__file__).with_name(file).read_text("utf-8").split("\n\n")[1:]:
        listed = re.search(r"^// T: (.*)", paragraph, re.MULTILINE)
        code = re.sub(r"//.*\n", "", paragraph).strip()
        for kind in listed[1].split() if listed else [""]:
            text = re.sub(r"(?<![A-Za-z])T(?![A-Za-z])", kind, code)
            found[re.split(r"[ (:]", text)[1]] = text
    return found


class Unit:
    def __init__(self, target: Target) -> None:
        self.target, self.support = target, _definitions("support.wgsl")
        if "float64" in target.abilities.lacks:
            self.support = self.support | _definitions("no_doubles.wgsl")
        self.declarations: list[str] = []
        self._names: dict[Hashable, str] = {}

    def name(self, key: Hashable, hint: str) -> str:
        """Every name ends in a number, which keeps it apart from WGSL's and support.wgsl's."""
        return self._names.setdefault(key, "_".join([*words(hint), str(len(self._names))]))

    def spell(self, kind: Type) -> str:
        if isinstance(kind, Scalar):
            return kind.spelling(SCALARS, "WebGPU")
        if not isinstance(kind, Struct | Array):
            return "vec2u"  # a pointer: an offset in bytes, and the number of a memory
        if kind not in self._names:
            if isinstance(kind, Struct):
                members = [f"f{n}: {self.spell(t)}" for n, (_, t) in enumerate(kind.fields)]
            else:
                axes = (f"{x}{n}: i32" for x in ("extent", "stride") for n in range(kind.rank))
                members = [f"start: {self.spell(Pointer(kind.element))}", *axes]
            self.declarations.append(
                f"struct {self.name(kind, str(kind))} {{ {', '.join(members)} }}"
            )
        return self._names[kind]

    def helper(
        self,
        key: tuple[Hashable, ...],
        params: Mapping[str, Type],
        result: Type | None,
        body: Callable[[], str],
    ) -> str:
        """The name of a function that is written once for each key, which starts with a word."""
        if key not in self._names:
            name = self.name(key, str(key[0]))
            listed = ", ".join(f"{param}: {self.spell(kind)}" for param, kind in params.items())
            arrow = f" -> {self.spell(result)}" if result else ""
            self.declarations.append(f"fn {name}({listed}){arrow} {{\n    {body()}\n}}")
        return self._names[key]

    def text(self, code: str) -> str:
        """The whole module, with the parts of support.wgsl that it mentions."""
        known = self.support

        def mentioned(text: str) -> set[str]:
            return known.keys() & re.findall(r"\w+", text)

        own = "\n".join([*self.declarations, "", code])
        needed = closure(mentioned(own), lambda name: mentioned(known[name]))
        return "\n".join([*(text for name, text in known.items() if name in needed), "", own])
