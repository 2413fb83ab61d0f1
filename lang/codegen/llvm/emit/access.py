"""Loads and stores: scalar, contiguous, interleaved or gathered, as the addresses allow."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from clcuda.lang.analysis.variance import LOADED
from clcuda.lang.codegen.llvm.builder import Reg, constant, constants, i32, i64
from clcuda.lang.codegen.llvm.emit import nontemporal, prefetch
from clcuda.lang.codegen.llvm.emit.context import Context
from clcuda.lang.codegen.llvm.emit.places import Location, Places
from clcuda.lang.codegen.llvm.emit.values import Cell, Leaf, Strided, Value, element_of, is_uniform
from clcuda.lang.codegen.llvm.runtime.support import FRAME
from clcuda.lang.ir.layout import leaves
from clcuda.lang.ir.types import BOOL, Scalar, Type

_WORD = 4  # bytes
_MAX_INTERLEAVE = 4
_LEAST_PIECE = 16  # bytes
_CONSECUTIVE_TEST_NODES = 10
_NONTEMPORAL_STORE_NODES = 10


def _stored(kind: Scalar, lanes: int = 0) -> Reg:
    return Reg("i8" if kind == BOOL else element_of(kind), lanes, "")


def _interleave(pointer: Leaf, size: int) -> int:
    """How many scalars lie from one lane to the next, if one wide access can cover them."""
    if not isinstance(pointer, Strided) or pointer.stride % size:
        return 0
    return pointer.stride // size if 0 < pointer.stride <= _MAX_INTERLEAVE * size else 0


class Access:
    def __init__(self, cx: Context, places: Places) -> None:
        self._cx = cx
        self._b = cx.b
        self._places = places

    def _cases(self, location: Location, size: int) -> Iterator[Location]:
        """The location, after a contiguous form of it for when its lanes prove consecutive."""
        cx, b = self._cx, self._b
        indexed = location.indexed
        if not (indexed and location.may_count and cx.unit.may_duplicate(_CONSECUTIVE_TEST_NODES)):
            yield location
            return
        base, index, scale = indexed
        firsts = tuple(b.extract(index, i32(n)) for n in range(0, index.lanes, cx.layout.length))
        expected = cx.lanes.vector(Strided(firsts, size // scale))
        for consecutive in b.either(b.all(b.compare("eq", index, expected))):
            starts = tuple(b.offset(base, first, f"[{scale} x i8]") for first in firsts)
            yield location._replace(pointer=Strided(starts, size)) if consecutive else location

    def load(self, location: Location, kind: Type, element_size: int) -> Value:
        pointer = location.pointer
        if location.prefetched and isinstance(pointer, Strided) and pointer.stride == element_size:
            prefetch.before_load(self._cx, pointer, location.prefetched)
        if not location.may_count:
            mask = None if location.readable else self._cx.mask
            with self._cx.under(mask), self._b.tagging(location.tag):
                return self._load(location, kind, element_size)
        result = Cell(self._b, self._cx.lanes, kind, LOADED)
        for case in self._cases(location, element_size):
            with self._b.tagging(location.tag):
                result.write(self._load(case, kind, element_size))
        return result.read()

    def _load(self, location: Location, kind: Type, element_size: int) -> Value:
        value: Value = []
        for offset, scalar in leaves(kind):
            pointer = self._places.leaf_pointer(location, offset, scalar.size)
            step = _interleave(pointer, scalar.size)
            if step > 1 and step * scalar.size == element_size:
                # Whole elements are in bounds, and the fields can share one load of them.
                assert isinstance(location.pointer, Strided)
                field = (location.offset + offset) // scalar.size
                leaf: Leaf = self._load_vectors(location.pointer, scalar, step, field)
            elif isinstance(pointer, Strided) and step:
                leaf = self._load_vectors(pointer, scalar, step, None)
            elif self._gathers_words(location, scalar, element_size):
                leaf = self._load_from_words(location.indexed, scalar)
            else:
                leaf = self._load_apart(pointer, scalar)
            if scalar == BOOL:
                parts = leaf.bases if isinstance(leaf, Strided) else (leaf,)
                truths = tuple(self._b.compare("ne", part, 0) for part in parts)
                leaf = Strided(truths) if isinstance(leaf, Strided) else truths[0]
            value.append(leaf)
        return value

    def _gathers_words(self, location: Location, kind: Scalar, element_size: int) -> bool:
        """x86 gathers nothing narrower than a word, and the word round an element is readable."""
        is_narrow = kind.size == element_size < _WORD and self._cx.unit.target.has("avx2")
        return (
            is_narrow
            and location.is_hosted
            and isinstance(location.pointer, Reg)
            and bool(location.indexed)
        )

    def _load_from_words(self, indexed: Any, kind: Scalar) -> Reg:
        cx, b, (base, indices, scale) = self._cx, self._b, indexed
        skew = b.op("and", b.convert("ptrtoint", base, "i64"), _WORD - 1)
        start = b.offset(base, b.op("sub", skew.like(0), skew))
        if not cx.unit.is_compact:
            indices = b.resize(indices, "i64", signed=True)
        at = b.op(
            "add", b.op("mul", indices, scale), cx.lanes.vector(b.resize(skew, indices.element))
        )
        pointers = b.offset(start, b.op("and", at, -_WORD))
        words = b.gather(pointers, cx.active, constant("i32", 0, at.lanes))
        shift = b.op("shl", b.op("and", b.resize(at, "i32"), _WORD - 1), 3)
        return b.resize(b.op("lshr", words, shift), _stored(kind).element)

    def _wide_mask(self, segment: int, step: int, whole: bool) -> Reg | None:
        """The mask of a segment's interleaved scalars: all of each active lane's, or its first."""
        cx, length = self._cx, self._cx.layout.length
        if cx.mask is None and (whole or step == 1):
            return None
        own = cx.lanes.segment(cx.active, segment)
        picks = [n // step if whole or n % step == 0 else length for n in range(length * step)]
        return self._b.shuffle(own, picks, own.like(0))

    def _load_vectors(self, pointer: Strided, kind: Scalar, step: int, field: int | None) -> Reg:
        b = self._b
        like = _stored(kind, self._cx.layout.length * step)
        parts = []
        for segment, base in enumerate(pointer.bases):
            if self._cx.mask and field is None and self._in_thirds(pointer, kind):
                third = _stored(kind, self._cx.layout.length)
                pieces = [
                    b.load_lanes(third, b.offset(base, places.start * kind.size), mask)
                    for places, mask in self._thirds(segment)
                ]
                wide = b.concatenate([*pieces, pieces[0]])
            else:
                wide = b.load_lanes(like, base, self._wide_mask(segment, step, field is not None))
            parts.append(b.shuffle(wide, range(field or 0, like.lanes, step)))
        return b.concatenate(parts)

    def _strided(self, pointer: Leaf) -> list[Reg]:
        """Each lane's address, if all are on and a constant apart: that beats a gather."""
        cx = self._cx
        if (
            not isinstance(pointer, Strided)
            or cx.mask
            or not cx.unit.may_duplicate(cx.layout.lanes)
        ):
            return []
        steps = [pointer.stride * lane for lane in range(cx.layout.length)]
        return [self._b.offset(base, step) for base in pointer.bases for step in steps]

    def _load_apart(self, pointer: Leaf, kind: Scalar) -> Leaf:
        cx, b = self._cx, self._b
        if isinstance(pointer, Reg) and not pointer.lanes:
            return b.load(_stored(kind), pointer, kind.size)
        if isinstance(pointer, Strided) and not pointer.stride:
            values = []
            for segment, base in enumerate(pointer.bases):
                if cx.mask:  # an idle segment's address is unchecked
                    base = b.select(b.any(cx.lanes.segment(cx.mask, segment)), base, FRAME)
                values.append(b.load(_stored(kind), base, kind.size))
            return Strided(tuple(values))
        like = _stored(kind, cx.layout.lanes)
        if places := self._strided(pointer):
            result = like.like(0)
            for lane, place in enumerate(places):
                result = b.insert(result, b.load(_stored(kind), place, kind.size), lane)
            return result
        return b.gather(cx.lanes.vector(pointer), cx.active, like.like(0))

    def store(self, location: Location, kind: Type, value: Value, element_size: int) -> None:
        with self._b.tagging(location.tag):
            self._store_value(location, kind, value, element_size)

    def _store_value(self, location: Location, kind: Type, value: Value, element_size: int) -> None:
        scalars = [scalar for _, scalar in leaves(kind)]
        stored: Value = []
        for leaf, scalar in zip(value, scalars, strict=True):
            leaf = self._cx.lanes.vector(leaf) if isinstance(leaf, Strided) else leaf
            stored.append(self._b.resize(leaf, "i8") if scalar == BOOL else leaf)
        for case in self._cases(location, element_size):
            first = self._places.leaf_pointer(case, 0, scalars[0].size)
            packed = len(set(scalars)) == 1 and _interleave(first, scalars[0].size) == len(scalars)
            if packed and isinstance(first, Strided):
                self._store_vectors(first, scalars[0], stored, case.nontemporal)
                continue
            for (offset, scalar), leaf in zip(leaves(kind), stored, strict=True):
                self._store(self._places.leaf_pointer(case, offset, scalar.size), scalar, leaf)

    def _store(self, pointer: Leaf, kind: Scalar, leaf: Leaf) -> None:
        cx, b = self._cx, self._b
        if isinstance(pointer, Reg) and not pointer.lanes:
            assert isinstance(leaf, Reg)
            b.store(
                leaf if is_uniform(leaf) else b.extract(leaf, cx.first_active()), pointer, kind.size
            )
        elif isinstance(pointer, Strided) and _interleave(pointer, kind.size):
            if self._in_thirds(pointer, kind):
                self._store_thirds(pointer, kind, cx.lanes.vector(leaf))
            else:
                self._store_vectors(pointer, kind, [leaf], None)
        else:
            values, pointers = cx.lanes.vector(leaf), cx.lanes.vector(pointer)
            name = f"llvm.masked.scatter.{values.mangled}.{pointers.mangled}"
            b.call(name, None, values, pointers, cx.active)

    def _in_thirds(self, pointer: Strided, kind: Scalar) -> bool:
        """Whether to cover it by three vectors, as LLVM builds one so long lane by lane."""
        is_long = self._cx.layout.length * kind.size >= _LEAST_PIECE
        return is_long and _interleave(pointer, kind.size) == 3

    def _thirds(self, segment: int) -> Iterator[tuple[range, Reg]]:
        """The scalars of each of the three vectors, and its mask for every third scalar."""
        cx, b, length = self._cx, self._b, self._cx.layout.length
        for first in range(0, 3 * length, length):
            places = range(first, first + length)
            mask = b.shuffle(cx.lanes.segment(cx.active, segment), [n // 3 for n in places])
            yield places, b.op("and", mask, constants("i1", [n % 3 == 0 for n in places]))

    def _store_thirds(self, pointer: Strided, kind: Scalar, vector: Reg) -> None:
        b = self._b
        for segment, base in enumerate(pointer.bases):
            for places, mask in self._thirds(segment):
                piece = b.shuffle(self._cx.lanes.segment(vector, segment), [n // 3 for n in places])
                b.store_lanes(piece, b.offset(base, places.start * kind.size), mask)

    def _store_vectors(
        self, pointer: Strided, kind: Scalar, fields: Value, large: Reg | None
    ) -> None:
        cx, b, length = self._cx, self._b, self._cx.layout.length
        step = _interleave(pointer, kind.size)
        vectors = [cx.lanes.vector(field) for field in fields]
        vectors += vectors[:1] * (len(vectors) == 3)
        for segment, base in enumerate(pointer.bases):
            joined = b.concatenate([cx.lanes.segment(vector, segment) for vector in vectors])
            picks = [n % step % len(fields) * length + n // step for n in range(length * step)]
            mask = self._wide_mask(segment, step, len(fields) == step)
            wide = b.shuffle(joined, picks)
            # LLVM would cut three interleaved fields up lane by lane, even for a small array.
            bypasses = not mask and len(fields) != 3
            if large and bypasses and cx.unit.may_duplicate(_NONTEMPORAL_STORE_NODES):
                nontemporal.store(b, wide, base, large)
            else:
                b.store_lanes(wide, base, mask)

    def clear(self, start: Reg, size: int) -> None:
        self._b.call(
            "llvm.memset.p0.i64", None, start, constant("i8", 0), i64(size), constant("i1", 0)
        )
