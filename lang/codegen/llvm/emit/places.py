"""Turns a place in memory into addresses, and into the value of a pointer to it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from math import prod
from typing import Any, NamedTuple

from clcuda.lang.analysis.variance import Level
from clcuda.lang.codegen.llvm.analysis.indices import wrapped_index
from clcuda.lang.codegen.llvm.builder import Reg, constant, constants, i64
from clcuda.lang.codegen.llvm.emit import bounds
from clcuda.lang.codegen.llvm.emit.context import DEPTH, LAUNCH_SHARED, SCRATCH, Context, Prefetch
from clcuda.lang.codegen.llvm.emit.values import Leaf, Strided, Value, is_uniform
from clcuda.lang.codegen.llvm.runtime.abi import MAX_DEPTH, WORD, Entry, Kind, Request
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.layout import size_of, split_fields
from clcuda.lang.ir.types import Array, FixedArray
from clcuda.lang.limits import OFFSET_BITS
from clcuda.lang.passes.bounds import unchecked

_BIAS = 1 << OFFSET_BITS - 1
_SCALES = (1, 2, 4, 8)  # by which a gather multiplies for nothing


class Indexed(NamedTuple):
    """A vector of pointers, as `base` plus `scale` bytes for each unit of `indices`."""

    base: Reg
    indices: Reg
    scale: int


class Location(NamedTuple):
    """Where each lane's value lies. In private memory a gang's lanes are interleaved, leaf by leaf.

    `private` is a bool, or one a lane.
    """

    pointer: Leaf
    offset: int = 0  # of a field, as if not interleaved
    private: bool | Reg = False
    contended: bool = False  # other workers can reach it
    indexed: Indexed | None = None
    may_count: bool = False  # whether `indexed` may well prove consecutive
    nontemporal: Reg | None = None  # whether stores should pass the cache by
    prefetched: Prefetch | None = None
    readable: bool = False  # whether the lanes that are off are in bounds as well
    is_hosted: bool = False  # whether it is an argument's
    tag: str = ""  # for LLVM's alias analysis


class Places:
    def __init__(self, cx: Context, evaluate: Callable[[ir.Expr], Value]) -> None:
        self._cx = cx
        self._b = cx.b
        self._evaluate = evaluate

    def _copies(self) -> int:
        cx = self._cx
        if not cx.is_kernel:
            return MAX_DEPTH
        return cx.layout.max_gangs if cx.unit.has_barriers else 1

    def start(self, var: ir.Var) -> Reg:
        """The address of a variable that lives in memory, or of a parameter's first element."""
        cx, b = self._cx, self._b
        if var.space == "global":
            return cx.request_word(cx.unit.words[var], "ptr")
        if isinstance(var.type, FixedArray) and not var.type.shape:
            cx.unit.launch_shared = True
            return LAUNCH_SHARED
        if var in cx.stack:
            return cx.stack[var]
        start = b.offset(SCRATCH, cx.unit.offset(var, self._copies()))
        if var.space == "shared" or self._copies() == 1:
            return start
        copy = b.resize(cx.gang if cx.is_kernel else DEPTH, "i64")
        return b.offset(start, b.op("mul", copy, cx.unit.private_bytes(var)))

    def _strides(self, base: Any) -> list[int | Reg]:
        """In bytes, of a table or of an array whose identity is known."""
        kind = base.type
        if isinstance(kind, FixedArray):
            return [kind.element.size * prod(kind.shape[k + 1 :]) for k in range(kind.rank)]
        return [stride for _, stride in self._cx.axes(base.var)]

    def locate(self, place: ir.Expr) -> Location:
        cx = self._cx
        node, offset = split_fields(place)
        if isinstance(node, ir.Ref):
            var = node.var
            return Location(self.start(var), offset, var.space == "local", var.space == "global")
        if not cx.usage.is_direct(node.base):
            location = self._follow(node)
            self._note(node, "a pointer's array", location.pointer)
            return location._replace(offset=offset)
        if isinstance(node.base, ir.Table):
            owner = ir.Var("table", node.base.type, "global")
            start = Reg("ptr", 0, cx.unit.table(node.base))
        else:
            owner, start = node.base.var, self.start(node.base.var)
        private = owner.space == "local"
        strides = self._strides(node.base)
        strides = [s * cx.layout.lanes if private and isinstance(s, int) else s for s in strides]
        written = [self._evaluate(self._unwrapped(index))[0] for index in node.indices]
        indices = [self._checked(*pair) for pair in zip(node.indices, written, strict=True)]
        is_compact = cx.unit.is_compact or isinstance(node.base.type, FixedArray)
        terms = list(zip(indices, strides, strict=True))
        pointer, indexed = self._advance(start, terms, is_compact)
        self._note(node, owner.name, pointer, private)
        location = Location(pointer, offset, private, owner.space == "global")._replace(
            is_hosted=owner in cx.usage.parameters,
            tag=cx.unit.alias_tag(owner),
            nontemporal=cx.nontemporal.get(owner),
            prefetched=cx.prefetched.get(owner),
            readable=bool(cx.bailout) and isinstance(pointer, Strided),
        )
        if private or not indexed:
            return location
        loaded = any(cx.variances.of(index).loaded for index in node.indices)
        may_count = isinstance(strides[-1], int) and not (
            loaded or isinstance(indices[-1], Strided) or is_uniform(indices[-1])
        )
        may_count &= indexed.scale in (1, strides[-1])  # an index of whole rows skips elements
        return location._replace(indexed=indexed, may_count=may_count)

    def _unwrapped(self, index: ir.Expr) -> ir.Expr:
        """An index as it is before a negative one is counted from the end, if that can wait."""
        plain = unchecked(index)
        if not isinstance(index, ir.Check) or not (written := wrapped_index(plain, index.length)):
            return plain
        is_even = self._cx.variances.of(written).level == Level.ROW
        return plain if is_even else written

    def _checked(self, check: ir.Expr, index: Leaf) -> Leaf:
        cx = self._cx
        if not isinstance(check, ir.Check):
            return index
        assert check.length
        length = cx.lanes.scalar(self._evaluate(check.length)[0])
        if isinstance(index, Reg) and self._unwrapped(check) is not check.index:
            return bounds.lower_wrapping(cx, check, index, length)
        bounds.lower(cx, check, index, length)
        return index

    def _note(self, node: ir.Index, array: str, pointer: Leaf, private: bool = False) -> None:
        size = size_of(node.type)
        if isinstance(pointer, Strided) and not private:
            if 0 <= pointer.stride <= size:
                return
            how = f"neighbouring threads are {pointer.stride} bytes apart"
        elif is_uniform(pointer) or self._cx.layout.lanes == 1:
            return
        else:
            how = "the index does not count up with the thread"
        kind = (
            "strided"
            if isinstance(pointer, Strided) and 0 < pointer.stride <= 4 * size
            else "a gather or scatter"
        )
        self._cx.unit.notes[node.span, f"the access to {array} is {kind}: {how}"] = None

    def _scaled(self, index: Reg, stride: int | Reg, element: str = "i64") -> Reg:
        if isinstance(stride, Reg):
            stride = self._b.resize(stride, element)
            stride = self._cx.lanes.vector(stride) if index.lanes else stride
        return self._b.op("mul", self._b.resize(index, element, signed=True), stride)

    def _moved(self, base: Reg, index: Reg, stride: int | Reg) -> Reg:
        """With one lane every index is in bounds by now, which LLVM's vectoriser needs to know."""
        b = self._b
        if self._cx.layout.lanes > 1:
            return b.offset(base, self._scaled(index, stride))
        index = b.resize(index, "i64", signed=True)
        if isinstance(stride, int) and stride > 0:
            return b.offset(base, index, f"inbounds [{stride} x i8]")
        return b.offset(base, b.op("mul nsw", index, stride), "inbounds i8")

    def _advance(
        self, base: Reg, terms: list[tuple[Leaf, int | Reg]], is_compact: bool = False
    ) -> tuple[Leaf, Indexed | None]:
        """`base` plus each index times its stride. In a compact array, offsets fit 32 bits."""
        b, lanes = self._b, self._cx.lanes
        for index, stride in terms:
            if isinstance(index, Reg) and not index.lanes:
                base = self._moved(base, index, stride)
        terms = [term for term in terms if not is_uniform(term[0])]
        if not terms:
            return base, None
        if all(isinstance(i, Strided) and (isinstance(s, int) or not i.stride) for i, s in terms):
            bases, step = [base] * self._cx.layout.segments, 0
            for index, stride in terms:
                assert isinstance(index, Strided)
                pairs = zip(bases, index.bases, strict=True)
                bases = [b.offset(p, self._scaled(first, stride)) for p, first in pairs]
                step += index.stride * stride if isinstance(stride, int) else 0
            return Strided(tuple(bases), step), None
        vectors = [(lanes.vector(index), stride) for index, stride in terms]
        if is_compact:
            vectors = [(b.resize(index, "i32"), stride) for index, stride in vectors]
        (index, stride), *others = vectors
        if isinstance(stride, int) and not others and (stride in _SCALES or not is_compact):
            return b.offset(base, index, f"[{stride} x i8]"), Indexed(base, index, stride)
        offsets = [self._scaled(*term, "i32" if is_compact else "i64") for term in vectors]
        total = reduce(partial(b.op, "add"), offsets)
        return b.offset(base, total), Indexed(base, total, 1)

    def _follow(self, node: ir.Index) -> Location:
        """An element behind any pointer. The table of regions vouches for it, whatever its bits."""
        cx, b, size = self._cx, self._b, size_of(node.type)
        cx.unit.uses_regions = True
        (check,) = node.indices
        assert isinstance(check, ir.Check), "the table of regions is never trusted unchecked"
        pointer, index = self._evaluate(node.base)[0], self._evaluate(check.index)[0]
        varies = cx.usage.private_escapes or not is_uniform(pointer)
        if varies:
            pointer, index = cx.lanes.vector(pointer), cx.lanes.vector(index)
        assert isinstance(pointer, Reg)

        def alike(value: Reg) -> Reg:
            return cx.lanes.vector(value) if varies else value

        region = b.op("lshr", pointer, OFFSET_BITS)
        known = b.compare("ult", region, alike(cx.request_word(Request.REGION_COUNT)))
        region = b.select(known, region, 0)
        row = b.offset(cx.request_word(Request.REGIONS, "ptr"), region, f"[{Entry.SIZE:d} x i64]")

        def column(position: int) -> Reg:
            cell = b.offset(row, WORD * position)
            if not varies:
                return b.load(region, cell)
            return b.gather(cell, constant("i1", 1, cell.lanes), region.like(0))

        at = b.op("sub", b.op("and", pointer, (1 << OFFSET_BITS) - 1), _BIAS)
        # Elements are counted from the region's start; a pointer to a field is skewed from it.
        first = b.op("sub", b.op("udiv", b.op("add", at, size * _BIAS), size), _BIAS)
        skew = b.op("sub", at, b.op("mul", first, size))
        length = b.op("udiv", b.intrinsic("usub.sat", column(Entry.BYTES), skew), size)

        def shifted(part: Reg) -> Reg:
            start = cx.lanes.vector(first) if part.lanes else first
            return b.op("add", b.resize(part, "i64", signed=True), start)

        if isinstance(index, Strided):
            index = Strided(tuple(map(shifted, index.bases)), index.stride)
        else:
            index = shifted(index)
        bounds.lower(cx, check, index, length, region)
        kind = column(Entry.KIND)
        scratch = alike(b.convert("ptrtoint", SCRATCH, "i64"))
        base = b.op(
            "add", column(Entry.BASE), b.select(b.compare("ne", kind, Kind.HOST), scratch, 0)
        )
        if not varies:
            start = b.convert("inttoptr", b.op("add", base, skew), "ptr")
            return Location(self._advance(start, [(index, size)])[0], contended=True)
        assert isinstance(index, Reg)
        at = b.op("add", b.op("mul", index, size), skew)
        private: bool | Reg = False
        if cx.usage.private_escapes:
            private = b.compare("eq", kind, Kind.PRIVATE)
            at = b.select(private, b.op("mul", at, cx.layout.lanes), at)
            gang = alike(b.resize(cx.gang, "i64"))
            base = b.op("add", base, b.op("mul", column(Entry.GANG_STRIDE), gang))
        return Location(b.convert("inttoptr", b.op("add", base, at), "ptr"), 0, private, True)

    def leaf_pointer(self, location: Location, offset: int, size: int) -> Leaf:
        """Where each lane finds the scalar of `size` bytes at `offset` in the located value."""
        cx, b, pointer = self._cx, self._b, location.pointer
        offset += location.offset
        if location.private is False or cx.layout.lanes == 1:
            if isinstance(pointer, Strided):
                return Strided(
                    tuple(b.offset(base, offset) for base in pointer.bases), pointer.stride
                )
            return b.offset(pointer, offset)
        steps = [offset * cx.layout.lanes + lane * size for lane in range(cx.layout.lanes)]
        if isinstance(pointer, Reg) and not pointer.lanes:
            return Strided(tuple(b.offset(pointer, s) for s in steps[:: cx.layout.length]), size)
        vector = constants("i64", steps)
        if isinstance(location.private, Reg):
            vector = b.select(location.private, vector, offset)
        return b.offset(cx.lanes.vector(pointer), vector)

    def address(self, place: ir.Expr, like: Callable[[Leaf], Reg]) -> Reg:
        """The value of a pointer to `place`, from operands that `like` has made all alike."""
        cx, b = self._cx, self._b
        node, offset = split_fields(place)
        base = node.base if isinstance(node, ir.Index) else node
        strides: list[int | Reg] = [size_of(node.type)]
        if isinstance(node, ir.Index) and not cx.usage.is_direct(base):
            pointer = like(self._evaluate(base)[0])
        else:
            assert isinstance(base, ir.Ref)
            pointer = like(self.first_element(base.var))
            if isinstance(node, ir.Index):
                strides = self._strides(base)
        at = b.op("add", b.op("and", pointer, (1 << OFFSET_BITS) - 1), offset)
        for index, stride in zip(getattr(node, "indices", ()), strides, strict=False):
            # Clamped, so that a wild pointer cannot wrap round into bounds.
            wide = b.resize(like(self._evaluate(index)[0]), "i64", signed=True)
            wide = b.intrinsic("smin", b.intrinsic("smax", wide, -2 * _BIAS), 2 * _BIAS)
            at = b.op("add", at, b.op("mul", wide, like(i64(0).like(stride))))
        at = b.intrinsic("smin", b.intrinsic("smax", at, 0), 2 * _BIAS - 1)
        return b.op("or", b.op("and", pointer, -1 << OFFSET_BITS), at)

    def first_element(self, var: ir.Var) -> Reg:
        cx, b = self._cx, self._b
        cx.unit.launch_shared |= var.space == "shared"
        per_gang = cx.is_kernel and cx.unit.has_barriers
        pointer = i64(cx.unit.region(var, self._copies(), per_gang) << OFFSET_BITS | _BIAS)
        if var.space == "local" and not cx.is_kernel:
            return b.op("add", pointer, b.op("shl", b.resize(DEPTH, "i64"), OFFSET_BITS))
        if isinstance(var.type, Array):  # its region starts at its lowest address
            for reach in cx.reaches(var):
                pointer = b.op("sub", pointer, b.intrinsic("smin", reach, 0))
        return pointer
