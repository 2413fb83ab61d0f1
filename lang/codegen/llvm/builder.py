"""A small writer of LLVM IR text. Every operation works alike on scalars and on vectors."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

_BITS = {"float": 32, "double": 64, "half": 16, "ptr": 64}
_MANGLED = {"float": "f32", "double": "f64", "half": "f16", "ptr": "p0"}
_WEIGHTS = {None: "", True: ", !prof !0", False: ", !prof !1"}
_METADATA = '!0 = !{!"branch_weights", i32 2000, i32 1}\n!1 = !{!"branch_weights", i32 1, i32 2000}'


class Reg(NamedTuple):
    """An LLVM value. `lanes` is 0 for a scalar."""

    element: str
    lanes: int
    name: str

    @property
    def type(self) -> str:
        return f"<{self.lanes} x {self.element}>" if self.lanes else self.element

    @property
    def mangled(self) -> str:
        return (f"v{self.lanes}" if self.lanes else "") + _MANGLED.get(self.element, self.element)

    @property
    def is_float(self) -> bool:
        return self.element in ("float", "double")

    @property
    def is_constant(self) -> bool:
        return self.name[0] not in "%@"

    @property
    def bits(self) -> int:
        return _BITS.get(self.element) or int(self.element[1:])

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def like(self, value: Operand) -> Reg:
        return value if isinstance(value, Reg) else constant(self.element, value, self.lanes)


Operand = Reg | int | float
NULL = Reg("ptr", 0, "null")


def literal(element: str, value: float) -> str:
    if element == "float":
        value = struct.unpack("f", struct.pack("f", value))[0]
    if element in ("float", "double"):
        return "0x" + struct.pack(">d", value).hex().upper()
    bits = int(element[1:])
    return str((int(value) + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1))


def constant(element: str, value: float, lanes: int = 0) -> Reg:
    text = literal(element, value)
    return Reg(element, lanes, f"splat ({element} {text})" if lanes else text)


def constants(element: str, values: Sequence[float]) -> Reg:
    items = ", ".join(f"{element} {literal(element, value)}" for value in values)
    return Reg(element, len(values), f"<{items}>")


def lane_bits(lanes: int) -> str:
    """The type of a word that has a bit for each lane."""
    return "i32" if lanes <= 32 else "i64"


def i32(value: int) -> Reg:
    return constant("i32", value)


def i64(value: int) -> Reg:
    return constant("i64", value)


class Module:
    def __init__(self) -> None:
        self.parts: dict[str, str] = {}  # by symbol

    def text(self, triple: str) -> str:
        return "\n".join([f'target triple = "{triple}"', *self.parts.values(), _METADATA, ""])


class Builder:
    """Writes one function."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self._entry: list[str] = []
        self._lines: list[str] = []
        self._count = 0
        self._open = True
        self._tag = ""

    def finish(self, symbol: str, header: str) -> None:
        if self._open:
            self.end("unreachable")
        body = "\n".join([*self._entry, *self._lines])
        self.module.parts[symbol] = f"define {header} {{\nentry:\n{body}\n}}"

    @contextmanager
    def prologue(self) -> Iterator[None]:
        """What is written inside goes to the start of the function."""
        saved = self._lines, self._open
        self._lines, self._open = self._entry, True
        yield
        self._lines, self._open = saved

    @contextmanager
    def tagging(self, tag: str) -> Iterator[None]:
        """Puts metadata on the loads and stores that are written inside, but for the stack's."""
        saved, self._tag = self._tag, tag
        yield
        self._tag = saved

    def do(self, instruction: str) -> None:
        if not self._open:
            self.begin(self.label("dead"))
        self._lines.append("  " + instruction)

    def value(self, element: str, lanes: int, instruction: str) -> Reg:
        self._count += 1
        name = f"%v{self._count}"
        self.do(f"{name} = {instruction}")
        return Reg(element, lanes, name)

    # Control flow

    def label(self, hint: str) -> str:
        self._count += 1
        return f"{hint}{self._count}"

    def end(self, terminator: str) -> None:
        self.do(terminator)
        self._open = False

    def jump(self, label: str) -> None:
        if self._open:
            self.end(f"br label %{label}")

    def begin(self, label: str) -> None:
        """Start a basic block, which the current one falls into."""
        self.jump(label)
        self._lines.append(f"{label}:")
        self._open = True

    def branch(self, test: Reg, yes: str, no: str, likely: bool | None = None) -> None:
        self.end(f"br {test}, label %{yes}, label %{no}{_WEIGHTS[likely]}")

    def jump_unless(self, test: Reg, label: str, likely: bool | None = None) -> None:
        self.branch(test, following := self.label("on"), label, likely)
        self.begin(following)

    @contextmanager
    def when(self, test: Reg, likely: bool | None = None) -> Iterator[None]:
        self.jump_unless(test, after := self.label("after"), likely)
        yield
        self.begin(after)

    def either(self, test: Reg, likely: bool | None = None) -> Iterator[bool]:
        """Gives True while the code for a true `test` is to be written, then False."""
        other, after = self.label("else"), self.label("after")
        self.jump_unless(test, other, likely)
        yield True
        self.jump(after)
        self.begin(other)
        yield False
        self.begin(after)

    @contextmanager
    def count(self, start: Reg, stop: Operand) -> Iterator[Reg]:
        """A loop from `start` up to `stop`, which is greater. LLVM will not unroll it."""
        self.store(start, slot := self.slot(start))
        self.begin(top := self.label("count"))
        yield (index := self.load(start, slot))
        self.store(following := self.op("add nuw nsw", index, 1), slot)
        more = self.compare("ult", following, stop)
        after, hint = self.label("after"), self.loop_hint('!"llvm.loop.unroll.disable"')
        self.end(f"br {more}, label %{top}, label %{after}{hint}")
        self.begin(after)

    def loop_hint(self, hint: str) -> str:
        """The metadata for the branch that goes round one loop."""
        name = f"!{2 + len(self.module.parts)}"
        self.module.parts[name] = f"{name} = distinct !{{{name}, !{{{hint}}}}}"
        return f", !llvm.loop {name}"

    # Arithmetic

    def op(self, opcode: str, a: Reg, b: Operand) -> Reg:
        return self.value(a.element, a.lanes, f"{opcode} {a}, {a.like(b).name}")

    def compare(self, predicate: str, a: Reg, b: Operand) -> Reg:
        opcode = "fcmp" if a.is_float else "icmp"
        return self.value("i1", a.lanes, f"{opcode} {predicate} {a}, {a.like(b).name}")

    def invert(self, a: Reg) -> Reg:
        return self.op("xor", a, -1)

    def select(self, test: Reg, a: Reg, b: Operand) -> Reg:
        return self.value(a.element, a.lanes, f"select {test}, {a}, {a.like(b)}")

    def convert(self, opcode: str, a: Reg, element: str, lanes: int | None = None) -> Reg:
        result = Reg(element, a.lanes if lanes is None else lanes, "")
        if result.type == a.type:
            return a
        return self.value(element, result.lanes, f"{opcode} {a} to {result.type}")

    def resize(self, a: Reg, element: str, signed: bool = False) -> Reg:
        widen = "sext" if signed else "zext"
        return self.convert(widen if int(element[1:]) > a.bits else "trunc", a, element)

    def call(self, callee: str | Reg, result: Reg | None, *args: Reg, declare: bool = True) -> Reg:
        """Call a function that gives a value of `result`'s type."""
        returns = result.type if result else "void"
        if isinstance(callee, str) and declare and callee not in self.module.parts:
            types = ", ".join(arg.type for arg in args)
            self.module.parts[callee] = f"declare {returns} @{callee}({types})"
        name = f"@{callee}" if isinstance(callee, str) else callee.name
        text = f"call {returns} {name}({', '.join(map(str, args))})"
        text += self._tag if name.startswith("@llvm.masked") else ""
        if result:
            return self.value(result.element, result.lanes, text)
        self.do(text)
        return Reg("void", 0, "")

    def intrinsic(self, name: str, a: Reg, *rest: Operand) -> Reg:
        return self.call(f"llvm.{name}.{a.mangled}", a, a, *map(a.like, rest))

    # Vectors

    def splat(self, a: Reg, lanes: int) -> Reg:
        if a.is_constant:
            return Reg(a.element, lanes, f"splat ({a})")
        one = self.value(a.element, 1, f"insertelement <1 x {a.element}> poison, {a}, i32 0")
        return self.shuffle(one, [0] * lanes)

    def shuffle(self, a: Reg, picks: Sequence[int], b: Reg | None = None) -> Reg:
        if list(picks) == list(range(a.lanes)):
            return a
        order = constants("i32", picks) if any(picks) else f"<{len(picks)} x i32> zeroinitializer"
        return self.value(a.element, len(picks), f"shufflevector {a}, {b or a}, {order}")

    def concatenate(self, parts: Sequence[Reg]) -> Reg:
        """One vector from a power of two of equal ones."""
        if len(parts) == 1:
            return parts[0]
        half = len(parts) // 2
        low, high = self.concatenate(parts[:half]), self.concatenate(parts[half:])
        return self.shuffle(low, range(2 * low.lanes), high)

    def extract(self, a: Reg, lane: Reg) -> Reg:
        return self.value(a.element, 0, f"extractelement {a}, {lane}")

    def insert(self, a: Reg, scalar: Reg, lane: int) -> Reg:
        return self.value(a.element, a.lanes, f"insertelement {a}, {scalar}, i32 {lane}")

    def to_bits(self, mask: Reg) -> Reg:
        bits = self.convert("bitcast", mask, f"i{mask.lanes}", 0)
        return self.resize(bits, lane_bits(mask.lanes))

    def from_bits(self, bits: Reg, lanes: int) -> Reg:
        return self.convert("bitcast", self.resize(bits, f"i{lanes}"), "i1", lanes)

    def reduce(self, name: str, a: Reg) -> Reg:
        return self.call(f"llvm.vector.reduce.{name}.{a.mangled}", Reg(a.element, 0, ""), a)

    def any(self, mask: Reg) -> Reg:
        bits = self.to_bits(mask) if mask.element == "i1" else self.reduce("or", mask)
        return self.compare("ne", bits, 0)

    def all(self, mask: Reg) -> Reg:
        return self.compare("eq", self.to_bits(mask), (1 << mask.lanes) - 1)

    def first_lane(self, bits: Reg) -> Reg:
        return self.resize(self.intrinsic("cttz", bits, constant("i1", 0)), "i32")

    # Memory

    def slot(self, like: Reg, count: int = 1) -> Reg:
        """Stack space for `count` values of `like`'s type."""
        with self.prologue():
            return self.value("ptr", 0, f"alloca {like.type}, i32 {count}")

    def offset(self, pointer: Reg, index: Reg | int, unit: str = "i8") -> Reg:
        if isinstance(index, int):
            if not index:
                return pointer
            index = i64(index)
        lanes = pointer.lanes or index.lanes
        return self.value("ptr", lanes, f"getelementptr {unit}, {pointer}, {index}")

    def load(self, like: Reg, pointer: Reg, align: int = 0) -> Reg:
        suffix = f", align {align}{self._tag}" if align else ""
        return self.value(like.element, like.lanes, f"load {like.type}, {pointer}{suffix}")

    def store(self, value: Reg, pointer: Reg, align: int = 0) -> None:
        self.do(f"store {value}, {pointer}" + (f", align {align}{self._tag}" if align else ""))

    def load_lanes(self, like: Reg, pointer: Reg, mask: Reg | None) -> Reg:
        """A vector that is aligned only as its scalars are. Lanes outside `mask` are zero."""
        if mask is None:
            return self.load(like, pointer, like.bits // 8)
        return self.call(f"llvm.masked.load.{like.mangled}.p0", like, pointer, mask, like.like(0))

    def store_lanes(self, value: Reg, pointer: Reg, mask: Reg | None) -> None:
        if mask is None:
            self.store(value, pointer, value.bits // 8)
        else:
            self.call(f"llvm.masked.store.{value.mangled}.p0", None, value, pointer, mask)

    def gather(self, pointers: Reg, mask: Reg, otherwise: Reg) -> Reg:
        name = f"llvm.masked.gather.{otherwise.mangled}.{pointers.mangled}"
        return self.call(name, otherwise, pointers, mask, otherwise)

    def load_atomic(self, like: Reg, pointer: Reg, order: str = "monotonic") -> Reg:
        text = f"load atomic {like.type}, {pointer} {order}, align {like.bits // 8}"
        return self.value(like.element, 0, text)

    def atomic(self, opcode: str, pointer: Reg, value: Reg, order: str = "monotonic") -> Reg:
        """Updates memory with `value`, and gives what was there."""
        return self.value(value.element, 0, f"atomicrmw {opcode} {pointer}, {value} {order}")

    def word(self, record: Reg, position: int, element: str = "i64") -> Reg:
        return self.load(Reg(element, 0, ""), self.offset(record, 8 * position))

    def set_word(self, record: Reg, position: int, value: Reg) -> None:
        value = self.resize(value, "i64") if value.element[0] == "i" else value
        self.store(value, self.offset(record, 8 * position))
