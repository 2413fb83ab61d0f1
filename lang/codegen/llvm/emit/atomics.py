"""Atomics. Shared and private memory need no lock, since one worker owns a block."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from clcuda.lang.codegen.llvm.builder import Builder, Reg, i32
from clcuda.lang.codegen.llvm.emit.context import Context
from clcuda.lang.codegen.llvm.emit.conversions import cast
from clcuda.lang.codegen.llvm.emit.places import Indexed
from clcuda.lang.codegen.llvm.emit.values import Leaf, Strided, Value, element_of, is_uniform
from clcuda.lang.ir.types import BOOL, FLOAT, NARROW_FLOATS, Scalar

_STRIPE_BITS = 14
_STRIPES = 256


def _opcode(name: str, kind: Scalar) -> str:
    if name in ("add", "sub", "mul", "div") and kind.kind == "float":
        return "f" + name
    if name in ("min", "max") and kind.kind == "unsigned":
        return "u" + name
    return {"exch": "xchg", "store": "xchg", "inc": "uinc_wrap", "dec": "udec_wrap"}.get(name, name)


def _updated(b: Builder, opcode: str, old: Reg, operands: list[Reg]) -> Reg:
    value = operands[-1]
    if opcode == "cas":
        return b.select(b.compare("eq", old, operands[0]), value, old)
    if opcode == "uinc_wrap":
        return b.select(b.compare("ult", old, value), b.op("add", old, 1), 0)
    if opcode == "udec_wrap":
        return b.intrinsic("umin", b.op("sub", old, 1), value)
    if opcode.endswith(("min", "max")) and value.is_float:
        beats = b.compare("olt" if opcode.endswith("min") else "ogt", value, old)
        nan = old if opcode[0] == "f" else value  # the operand whose being a NaN also changes it
        return b.select(b.op("or", beats, b.compare("uno", nan, 0)), value, old)
    if opcode.endswith(("min", "max")):
        return b.intrinsic(opcode if opcode[0] == "u" else "s" + opcode, old, value)
    return value if opcode == "xchg" else b.op(opcode, old, value)


def _compare_and_swap(b: Builder, pointer: Reg, expected: Reg, value: Reg) -> Reg:
    pair = b.value("pair", 0, f"cmpxchg {pointer}, {expected}, {value} acq_rel acquire")
    return b.value(value.element, 0, f"extractvalue {{{value.type}, i1}} {pair.name}, 0")


def _swapping_loop(b: Builder, pointer: Reg, like: Reg, update: Callable[[Reg], Reg]) -> Reg:
    """An update that has no instruction. One that changes nothing need not own the cache line."""
    bits = Reg(f"i{like.bits}", 0, "")
    b.store(b.load_atomic(bits, pointer), slot := b.slot(bits))
    b.begin(retry := b.label("swap"))
    old = b.convert("bitcast", guess := b.load(bits, slot), like.element)
    new = b.convert("bitcast", update(old), bits.element)
    with b.when(b.compare("ne", new, guess)):
        b.store(found := _compare_and_swap(b, pointer, guess, new), slot)
        b.jump_unless(b.compare("eq", found, guess), retry, likely=True)
    return old


def _locked_instruction(b: Builder, opcode: str, pointer: Reg, operands: list[Reg]) -> Reg:
    value = operands[-1]
    if opcode == "cas":
        return _compare_and_swap(b, pointer, *operands)
    if not opcode.endswith(("min", "max")):
        return b.atomic(opcode, pointer, value)
    # Most minima and maxima change nothing, and then need not own the cache line.
    b.store(seen := b.load_atomic(value, pointer), result := b.slot(seen))
    with b.when(b.compare("ne", _updated(b, opcode, seen, operands), seen)):
        b.store(b.atomic(opcode, pointer, value), result)
    return b.load(seen, result)


@contextmanager
def _stripes_held(b: Builder, pointer: Reg, size: int = 1) -> Iterator[None]:
    """Holds the spin locks of `size` bytes, which span one stripe of memory or two."""
    b.module.parts["stripes"] = (
        f"@stripes = internal global [{_STRIPES} x [16 x i32]] zeroinitializer, align 64"
    )
    address = b.convert("ptrtoint", pointer, "i64")
    ends = [
        b.op("and", b.op("lshr", b.op("add", address, at), _STRIPE_BITS), _STRIPES - 1)
        for at in (0, size - 1)
    ]
    # The lower number first, or two workers could wait for each other.
    low, high = (
        b.offset(Reg("ptr", 0, "@stripes"), b.intrinsic(pick, *ends), "[16 x i32]")
        for pick in ("umin", "umax")
    )
    two = b.compare("ne", *ends)

    def acquire(lock: Reg) -> None:
        b.begin(retry := b.label("acquire"))
        held = b.atomic("xchg", lock, i32(1), "acquire")
        b.jump_unless(b.compare("eq", held, 0), retry, likely=True)

    acquire(low)
    with b.when(two, likely=False):
        acquire(high)
    yield
    b.do(f"store atomic i32 0, {low} release, align 4")
    with b.when(two, likely=False):
        b.do(f"store atomic i32 0, {high} release, align 4")


class Atomic:
    """One atomic operation of a gang. `contended` says that other workers can reach its memory."""

    def __init__(self, cx: Context, name: str, kind: Scalar, contended: bool, used: bool) -> None:
        self._cx = cx
        self._b = cx.b
        self._opcode = _opcode(name, kind)
        self._adds = name in ("add", "sub") and kind not in NARROW_FLOATS
        is_extreme = name.endswith(("min", "max")) and kind.kind == "float"
        self._has_instruction = not (
            name in ("mul", "div") or is_extreme or kind in (*NARROW_FLOATS, BOOL)
        )
        self._kind = kind
        self._element = Reg("i8" if kind == BOOL else element_of(kind), 0, "")
        self._striped = contended and cx.unit.striped
        self._contended = contended and not cx.unit.striped
        self._used = used

    def apply(self, pointer: Leaf, indexed: Indexed | None, operands: Value) -> Value:
        if self._kind == BOOL:  # which is a byte in memory
            wide = self._b.resize(self._cx.lanes.vector(operands[0]), "i8")
            olds = self._lane_by_lane(pointer, indexed, [wide])
            return [self._b.compare("ne", self._cx.lanes.vector(old), 0) for old in olds]
        if self._cx.layout.lanes == 1 and all(map(is_uniform, (pointer, *operands))):
            scalar = self._cx.lanes.scalar
            return [self.update(scalar(pointer), [*map(scalar, operands)])]
        combines = self._adds and (self._kind.is_integer or not self._used)
        if combines and isinstance(pointer, Reg) and is_uniform(pointer):
            return self._combined(pointer, operands[0])
        contiguous = isinstance(pointer, Strided) and pointer.stride == self._kind.size
        if isinstance(pointer, Strided) and contiguous and self._adds and not self._contended:
            return self._contiguous(pointer, operands[0])
        return self._lane_by_lane(pointer, indexed, operands)

    def update(self, pointer: Reg, operands: list[Reg]) -> Reg:
        b = self._b
        if self._opcode == "load":
            return b.load_atomic(self._element, pointer, "acquire")
        if self._contended and self._has_instruction:
            return _locked_instruction(b, self._opcode, pointer, operands)
        if self._contended:
            return _swapping_loop(b, pointer, self._element, lambda old: self._new(old, operands))
        with _stripes_held(b, pointer) if self._striped else nullcontext():
            old = b.load(self._element, pointer)
            b.store(self._new(old, operands), pointer)
        return old

    def _new(self, old: Reg, operands: list[Reg]) -> Reg:
        b, target = self._b, self._cx.unit.target
        if self._kind not in NARROW_FLOATS:
            return _updated(b, self._opcode, old, operands)
        wide = _updated(b, self._opcode, cast(b, target, old, self._kind, FLOAT), operands)
        return cast(b, target, wide, FLOAT, self._kind)

    def _lane_by_lane(self, pointer: Leaf, indexed: Indexed | None, operands: Value) -> Value:
        cx, b = self._cx, self._b
        result = self._element._replace(lanes=cx.layout.lanes)
        results = cx.by_lane(result.like(0))[1] if self._used else None
        parts = (indexed.indices if indexed else pointer, *operands)
        stored = [part if is_uniform(part) else cx.by_lane(part) for part in parts]
        for lane in cx.each_lane(unroll=not (self._contended or self._striped)):
            place, *values = (
                part if isinstance(part, Reg) else cx.at_lane(part, lane)  # type: ignore[arg-type]
                for part in stored
            )
            if indexed:
                place = b.offset(indexed.base, place, f"[{indexed.scale} x i8]")
            old = self.update(place, values)
            if results:
                b.store(old, b.offset(results, lane, old.element))
        return [b.load(result, results)] if results else []

    def _contiguous(self, pointer: Strided, operand: Leaf) -> Value:
        cx, b, size = self._cx, self._b, self._kind.size
        vector, olds = cx.lanes.vector(operand), []
        for segment, base in enumerate(pointer.bases):
            terms = cx.lanes.segment(vector, segment)
            mask = cx.mask and cx.lanes.segment(cx.mask, segment)
            with _stripes_held(b, base, size * terms.lanes) if self._striped else nullcontext():
                olds.append(b.load_lanes(terms, base, mask))
                b.store_lanes(b.op(self._opcode, olds[-1], terms), base, mask)
        return [b.concatenate(olds)]

    def _combined(self, pointer: Reg, operand: Leaf) -> Value:
        """All the lanes add to one place at once; a running sum gives each its old value."""
        cx, b, lanes = self._cx, self._b, self._cx.layout.lanes
        vector = cx.lanes.vector(operand)
        nothing = vector.like(-0.0 if vector.is_float else 0)
        running = terms = b.select(cx.active, vector, nothing)
        add = "fadd" if vector.is_float else "add"
        if not self._used:
            while (half := running.lanes // 2) > 0:
                low, high = (b.shuffle(running, range(n, n + half)) for n in (0, half))
                running = b.op(add, low, high)
            self.update(pointer, [b.extract(running, i32(0))])
            return []
        for shift in (1 << n for n in range(lanes.bit_length() - 1)):
            earlier = b.shuffle(nothing, range(lanes - shift, 2 * lanes - shift), running)
            running = b.op(add, running, earlier)
        old = self.update(pointer, [b.extract(running, i32(lanes - 1))])
        return [b.op(self._opcode, cx.lanes.vector(old), b.op("sub", running, terms))]
