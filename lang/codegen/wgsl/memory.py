"""Memory as arrays of words. WGSL has no pointers into buffers, and no narrow elements.

Each buffer, shared variable and local that has an address is a `Region`. A pointer is an offset in
bytes and a region's number, and an access chooses among the regions that its pointer may lead to.
The accessors are written last, since a region's words depend on all that is done to it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from clcuda.lang.codegen.wgsl.operations import from_bits, to_bits
from clcuda.lang.codegen.wgsl.unit import Unit
from clcuda.lang.ir.layout import leaves
from clcuda.lang.ir.types import ULONG, Pointer, Struct, Type, round_up

TABLES = -1  # among a shader's buffers, the one that holds its constant tables
POINTER = Pointer(ULONG)
# The atomics that WGSL has for whole words.
NATIVE = {
    "atomic-add": "Add", "atomic-sub": "Sub", "atomic-and": "And", "atomic-or": "Or",
    "atomic-xor": "Xor", "atomic-exch": "Exchange", "atomic-min": "Min", "atomic-max": "Max",
}  # fmt: skip


@dataclass(eq=False)
class Region:
    name: str
    number: int
    space: str  # WGSL's word for it
    nbytes: int = 0  # unless it is a buffer
    races: bool = False
    uses: set[tuple[str, int]] = field(default_factory=set)  # each an access, and its bytes

    @property
    def is_written(self) -> bool:
        return any(access not in ("get", "peek") for access, _ in self.uses)


Regions = tuple[Region, ...]


class Memory:
    """An access is "get", "put", "peek" (an atomic load), "swap" or a value of `NATIVE`."""

    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        self.regions: dict[object, Region] = {}
        self._accessors: dict[tuple[Regions, str, int], str] = {}

    def region(self, key: object, hint: str, space: str, nbytes: int = 0) -> Region:
        if key not in self.regions:
            name = self._unit.name(("region", key), hint)
            self.regions[key] = Region(name, len(self.regions), space, nbytes)
        return self.regions[key]

    def access(self, regions: Regions, access: str, size: int, *args: str) -> str:
        """A call that takes a pointer, and takes and gives bits: a u32, or a vec2u for 8 bytes."""
        for region in regions:
            region.uses.add((access, size))
        name = self._unit.name(key := (regions, access, size), f"{access} {8 * size}")
        return f"{self._accessors.setdefault(key, name)}({', '.join(args)})"

    def load(self, regions: Regions, kind: Any, pointer: str) -> str:
        def parts(kind: Type, at: int) -> str:
            if isinstance(kind, Struct):
                members = zip(kind.fields, kind.offsets, strict=True)
                listed = ", ".join(parts(member, at + offset) for (_, member), offset in members)
                return f"{self._unit.spell(kind)}({listed})"
            ((_, leaf),) = leaves(kind)
            where = f"p + vec2u({at}u, 0u)" if at else "p"
            return from_bits(leaf, self.access(regions, "get", leaf.size, where))

        key = f"load {kind}", kind, regions
        name = self._unit.helper(key, {"p": POINTER}, kind, lambda: f"return {parts(kind, 0)};")
        return f"{name}({pointer})"

    def store(self, regions: Regions, kind: Any, pointer: str, value: str) -> str:
        def parts(kind: Type, at: int, value: str) -> Iterator[str]:
            if isinstance(kind, Struct):
                for n, (_, member) in enumerate(kind.fields):
                    yield from parts(member, at + kind.offsets[n], f"{value}.f{n}")
            else:
                ((_, leaf),) = leaves(kind)
                where = f"p + vec2u({at}u, 0u)" if at else "p"
                yield self.access(regions, "put", leaf.size, where, to_bits(leaf, value)) + ";"

        key, params = (f"store {kind}", kind, regions), {"p": POINTER, "value": kind}
        name = self._unit.helper(key, params, None, lambda: "\n    ".join(parts(kind, 0, "value")))
        return f"{name}({pointer}, {value})"

    def finish(self, bindings: list[Region]) -> None:
        """Declares the regions that are used, with `bindings` in that order, and the accessors."""
        out, words = self._unit.declarations, {}
        for region in self.regions.values():
            words[region] = word = _Words(region, self._unit)
            if region in bindings:
                out.append(f"@group(0) @binding({bindings.index(region)}) {word.declaration()}")
            elif region.uses:
                out.append(word.declaration())
        for (regions, access, size), name in self._accessors.items():
            bits = "vec2u" if size == 8 else "u32"
            operands = {"get": [], "peek": [], "swap": ["old", "bits"]}.get(access, ["bits"])
            params = ", ".join(["p: vec2u", *(f"{operand}: {bits}" for operand in operands)])
            result = {"put": "", "swap": " -> bool"}.get(access, f" -> {bits}")
            arms = [words[region].access(access, size) for region in regions]
            body = (
                arms.pop()
                if arms
                else {"put": "", "swap": "return true;"}.get(access, f"return {bits}();")
            )
            for region, arm in zip(regions, arms, strict=False):
                body = f"if p.y == {region.number}u {{ {arm} }}\n    else {{ {body} }}"
            out.append(f"fn {name}({params}){result} {{\n    {body}\n}}")


class _Words:
    """How one region is declared and reached."""

    def __init__(self, region: Region, unit: Unit) -> None:
        self._region, target = region, unit.target
        is_common = region.space in ("storage", "workgroup")
        updated = {size for access, size in region.uses if access not in ("get", "put")}
        is_wide = target.has_int64 and {size for _, size in region.uses} == {8}
        self._size = 8 if is_common and (is_wide or 8 in updated) else 4
        self._type = f"u{8 * self._size}"
        # A part of a word is stored with a compare-and-swap, so that its neighbours are not lost.
        is_packed = any(access == "put" and size < self._size for access, size in region.uses)
        races = region.races and (self._size == 4 or "64-bit atomics" not in target.abilities.lacks)
        self._is_atomic = is_common and region.is_written and bool(updated or is_packed or races)

    def declaration(self) -> str:
        region, word = self._region, f"atomic<{self._type}>" if self._is_atomic else self._type
        if region.space == "storage":
            mode = "read_write" if region.is_written else "read"
            return f"var<storage, {mode}> {region.name}: array<{word}>;"
        word, size = ("vec4u", 16) if region.space == "uniform" else (word, self._size)
        count = round_up(max(region.nbytes, 1), size) // size
        return f"var<{region.space}> {region.name}: array<{word}, {count}>;"

    def _word(self, at: str) -> str:
        if self._region.space == "uniform":
            return f"{self._region.name}[{at} / 16u][{at} / 4u % 4u]"
        return f"{self._region.name}[{at} / {self._size}u]"

    def _get(self, at: str = "p.x") -> str:
        return f"atomicLoad(&{self._word(at)})" if self._is_atomic else self._word(at)

    def _put(self, word: str, at: str = "p.x") -> str:
        place = self._word(at)
        return f"atomicStore(&{place}, {word});" if self._is_atomic else f"{place} = {word};"

    def access(self, access: str, size: int) -> str:
        """The statements of an accessor."""
        shift, mask = f"(p.x % {self._size}u * 8u)", f"{self._type}({(1 << 8 * min(size, 4)) - 1}u)"

        def packed(bits: str) -> str:
            return f"pack_words({bits})" if self._size == 8 else bits

        def part(word: str) -> str:
            if size < self._size:
                return f"u32(({word} >> {shift}) & {mask})"
            return f"unpack_words({word})" if size == 8 else word

        if size > self._size:
            get = f"vec2u({self._get()}, {self._get('(p.x + 4u)')})"
            put = f"{self._put('bits.x')} {self._put('bits.y', '(p.x + 4u)')}"
        else:
            merged = f"(word & ~({mask} << {shift})) | ({self._type}(bits) << {shift})"
            get, new = part(self._get()), merged if size < self._size else packed("bits")
            put = f"let word = {self._get()}; " * (size < self._size) + self._put(new)
        if access in ("get", "peek"):
            return f"return {get};"
        if not self._is_atomic:  # a swap is of a thread's own variable
            return put + " return true;" * (access == "swap")
        if access in NATIVE.values() and size == self._size:
            found = f"atomic{access}(&{self._word('p.x')}, {packed('bits')})"
            return f"return {part(found)};"
        if access == "put" and size >= self._size:
            return put
        swapped = f"atomicCompareExchangeWeak(&{self._word('p.x')}, word, {new}).exchanged"
        if access == "put":
            return f"loop {{ let word = {self._get()}; if {swapped} {{ break; }} }}"
        if size == self._size:
            return f"let word = {packed('old')}; return {swapped};"
        return f"let word = {self._get()}; return {part('word')} == old && {swapped};"
