"""Parts of a vector or a matrix: elements, rows, slices and transposes, to read or to assign.

An index that is known only at run time chooses among the constant ones, so the elements can stay
in registers.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product
from math import prod
from typing import Any, NamedTuple

from clcuda.lang.analysis.updates import Place
from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.syntax.forms import Form, List, head_of, is_nil, is_symbol
from clcuda.lang.frontend.typecheck.compounds import Static
from clcuda.lang.frontend.typecheck.context import Context, a
from clcuda.lang.frontend.typecheck.conversions import convert, require_writable
from clcuda.lang.frontend.typecheck.declarations import constant_integer
from clcuda.lang.frontend.typecheck.matrices.elements import (
    Elements,
    broadcast,
    held,
    is_place,
    pack,
    read_as,
    shape_of,
    unpack,
)
from clcuda.lang.frontend.typecheck.matrices.table import is_array, scalar, spliced
from clcuda.lang.frontend.typecheck.view_values import axes_of, distance
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import TRUE, all_of, any_of, field, op, select
from clcuda.lang.ir.types import BOOL, LONG, UINT, ULONG, Vector, is_integer, promoted
from clcuda.lang.ir.walk import children, map_children, replace, variable_of, walk
from clcuda.lang.source import Span

Positions = Elements[int]
_Choice = tuple[ir.Expr, Positions]  # a test, and the fields that are meant if it holds


class _Moving(NamedTuple):
    """A slice such as `i : i + 3`."""

    start: ir.Expr
    width: int


class Part(NamedTuple):
    """Some fields of `whole`. Exactly one of the choices holds."""

    whole: ir.Expr
    choices: list[_Choice]

    def read(self, cx: Context, span: Span) -> ir.Expr:
        items, (*others, (_, last)) = unpack(cx, self.whole).items, self.choices
        if others and not is_place(self.whole):
            items = [held(cx, item) for item in items]
        result = last.map(items.__getitem__)
        for test, positions in others[::-1]:
            pairs = zip(positions.items, result.items, strict=True)
            result.items = [select(test, items[at], rest, span) for at, rest in pairs]
        value = replace(pack(cx, result, span), span=span)
        if is_place(self.whole):
            cx.unit.parts[value] = self
        elif result.shape:
            cx.unit.views[value] = self.whole
        return value

    def store(self, cx: Context, place: ir.Expr, value: ir.Expr, span: Span) -> None:
        """Assigns the part, which reads as `place`, after all of `value` is evaluated."""
        require_writable(cx, self.whole, "assign", span)
        assert isinstance(self.whole.type, Vector)
        names, var = [name for name, _ in self.whole.type.fields], variable_of(self.whole)
        is_local = var is not None and var.space == "local"
        news = unpack(cx, value).items
        olds = [Place(old, cx.out) for old in unpack(cx, place).items]
        if not isinstance(place, ir.Field):
            pairs = zip(news, olds, strict=True)
            news = [cx.held(new) if is_local else _hoisted(cx, new, old) for new, old in pairs]
        for test, positions in self.choices:
            with cx.block(span) as stores:
                for at, old, new in zip(positions.items, olds, news, strict=True):
                    target = field(self.whole, names[at], span)
                    new = select(test, new, target) if is_local else old.replaced(new, target)
                    cx.assign(target, new, span)
                    cx.unit.in_place.add(stores[-1])
            cx.out += stores if is_local or test is TRUE else [ir.If(test, (*stores,), (), span)]


def _hoisted(cx: Context, value: ir.Expr, old: Place) -> ir.Expr:
    """`value` with all but `old` evaluated now, so that it still shows as an update of that."""
    if old.is_at(value):
        return value
    if not (isinstance(value, ir.Op | ir.Cast) and old.is_in(value)):
        return cx.held(value)
    return map_children(value, lambda child: _hoisted(cx, child, old))


def _part_of(cx: Context, value: ir.Expr) -> Part:
    cx.unit.uses_numpy = True
    if found := cx.unit.parts.get(value):
        assert isinstance(found, Part)
        return found
    shape = shape_of(value)
    value = _settled(cx, value if isinstance(value.type, Vector) else _as_vector(cx, value))
    assert isinstance(value.type, Vector)
    return Part(value, [(TRUE, Elements(shape, list(range(value.type.count))))])


def _as_vector(cx: Context, value: ir.Expr) -> ir.Expr:
    items = unpack(cx, value).items
    return pack(cx, Elements((len(items),), items), value.span)


def _settled(cx: Context, place: ir.Expr) -> ir.Expr:
    """The same place, whatever is stored later in the memory that its indices read."""
    if isinstance(place, ir.Field):
        return replace(place, value=_settled(cx, place.value))
    if not isinstance(place, ir.Index):
        return place
    reads = [any(isinstance(x, ir.Index | ir.Call) for x in walk(i)) for i in place.indices]
    indices = [cx.share(i) if read else i for i, read in zip(place.indices, reads, strict=True)]
    return cx.share_place(replace(place, indices=tuple(indices)))


def rearranged(
    cx: Context, value: ir.Expr, change: Callable[[Positions], Positions], span: Span
) -> ir.Expr:
    """What NumPy would give as a view of `value`."""
    whole, choices = _part_of(cx, value)
    return Part(whole, [(test, change(at)) for test, at in choices]).read(cx, span)


def subscript(cx: Context, value: ir.Expr, forms: Sequence[Form], span: Span) -> ir.Expr:
    mark = cx.mark()
    given = iter(cx.values([form for form in forms if _is_value(form)]))
    indices: list[Any] = []
    for form in forms:
        index = next(given) if _is_value(form) else _constant_index(cx, form)
        indices += spliced(cx, index) if isinstance(index, ir.Expr) else [index]
    if cx.keep(value, mark) is not value and is_place(value):  # an index had an effect
        value = cx.keep_place(value, mark)
    return indexed(cx, value, indices, span)


def _is_value(form: Form) -> bool:
    return head_of(form) not in ("slice", "%slice") and not is_symbol(form, ":newaxis", ":ellipsis")


def _constant_index(cx: Context, form: Form) -> Any:
    if not isinstance(form, List):
        return None if is_symbol(form, ":newaxis") else ...
    if moving := _moving(cx, form):
        return moving
    what = "a bound of a slice of a vector or a matrix"
    bounds = [
        None if is_nil(x) or is_symbol(x, ":none") else constant_integer(cx, x, what, -(2**31))
        for x in form[1:]
    ]
    if len(bounds) not in (2, 3) or bounds[2:] == [0]:
        raise CompileError("a slice has a start, a stop, and a step that is not zero", form.span)
    return slice(*bounds)


def _moving(cx: Context, form: List) -> _Moving | None:
    is_given = [not (is_nil(x) or is_symbol(x, ":none")) for x in form.items[1:]]
    if is_given not in ([True, True], [True, True, False]):
        return None
    with cx.block(form.span) as statements:
        start, stop = cx.values(form.items[1:3])
    width = distance(start, stop) if is_integer(start.type) and not statements else None
    return _Moving(cx.share(start), width) if width and not isinstance(start, ir.Const) else None


def _runs(cx: Context, index: _Moving, size: int, span: Span) -> list[tuple[ir.Expr, range]]:
    """The positions that a slice may mean, each with its test."""
    if not (starts := range(size - index.width + 1)):
        raise CompileError(f"this slice is longer than its axis, of size {size}", span)
    start = convert(cx, index.start, LONG)
    inside = all_of(op(">=", start, 0), op("<", start, len(starts)))
    cx.emit(ir.Assert(inside, f"the slice must lie within an axis of size {size}", span))
    return [(op("=", start, n), range(n, n + index.width)) for n in starts]


def indexed(cx: Context, value: ir.Expr, indices: list[Any], span: Span) -> ir.Expr:
    """Each index is an expression, a slice, None or an ellipsis."""
    shape = shape_of(value)
    if any(map(_is_vector, indices)):
        return gathered(cx, pack(cx, unpack(cx, value, True), span), indices, span)
    missing = len(shape) - sum(index is not None and index is not ... for index in indices)
    if missing < 0 or indices.count(...) > 1:
        raise CompileError(f"these indices are too many for {a(value.type)}", span)
    at = indices.index(...) if ... in indices else len(indices)
    indices = [*indices[:at], *[slice(None)] * missing, *indices[at + 1 :]]
    sizes, axes, result = iter(shape), list[list[tuple[ir.Expr, Any]]](), list[int]()
    for index in indices:
        if index is None:
            result.append(1)
        elif isinstance(index, slice):
            axes.append([(TRUE, range(next(sizes))[index])])
            result.append(len(axes[-1][0][1]))
        elif isinstance(index, _Moving):
            axes.append([*_runs(cx, index, next(sizes), span)])
            result.append(index.width)
        else:
            axes.append([(test, [n]) for test, n in _alternatives(cx, index, next(sizes), span)])
    whole, choices = _part_of(cx, value)
    chosen = []
    for (before, positions), *picked in product(choices, *axes):
        tests = [test for test in (before, *[test for test, _ in picked]) if test is not TRUE]
        items = [positions.at(*index) for index in product(*[run for _, run in picked])]
        chosen.append((all_of(*tests) if tests else TRUE, Elements(tuple(result), items)))
    return Part(whole, chosen).read(cx, span)


def _alternatives(cx: Context, index: ir.Expr, size: int, span: Span) -> list[tuple[ir.Expr, int]]:
    """The positions that an index may mean, each with its test."""
    if not is_integer(index.type):
        raise CompileError(f"an index must be an integer, not {a(index.type)}", index.span)
    is_unsigned = index.type in (UINT, ULONG)
    least = -size if cx.is_python and not is_unsigned else 0
    if isinstance(index, ir.Const) and index not in cx.guesses:
        if not least <= index.value < size:
            message = f"index {index.value} is out of bounds for an axis of size {size}"
            raise CompileError(message, span)
        return [(TRUE, int(index.value) % size)]
    index = convert(cx, index, LONG if index in cx.guesses else promoted(index.type))
    index = cx.temporary(index, "index") if children(index) else index
    inside = all_of(op(">=", index, least), op("<", index, size))
    message = f"the index is out of bounds for an axis of size {size}"
    cx.emit(ir.Assert(inside, message, span, (convert(cx, index, LONG),)))
    spellings = [(n, n - size) if least else (n,) for n in range(size)]
    return [(any_of(*[op("=", index, n) for n in same]), same[0]) for same in spellings]


def gathered(cx: Context, base: ir.Expr, indices: Sequence[Any], span: Span) -> ir.Expr:
    """NumPy's indexing by vectors of integers, which gives a copy of each item that they name."""
    rank, vectors = getattr(base.type, "rank", 1), [x for x in indices if _is_vector(x)]
    is_spread = not cx.is_python and len(indices) == 1 and not isinstance(base.type, Vector)
    if is_spread and shape_of(vectors[0]) == (rank,):
        return scalar(cx, "aref", [base, *unpack(cx, vectors[0]).items], span)
    if any(x.type.element == BOOL for x in vectors):
        raise CompileError("a kernel cannot index by a vector of bools", span, "use np.where")
    if any(x in (None, ...) or isinstance(getattr(x, "type", None), Static) for x in indices):
        raise CompileError("in a kernel, a vector of positions cannot go with None or ...", span)
    shape = broadcast([shape_of(x) for x in vectors], span)
    spread = {x: unpack(cx, x, True).spread(shape).items for x in vectors}
    indices = [cx.share(x) if isinstance(x, ir.Expr) and x not in spread else x for x in indices]
    parts = []
    for n in range(prod(shape)):
        at = [spread[x][n] if _is_vector(x) else x for x in indices]
        parts.append(_item(cx, base, at, span))
    found = Elements(shape + parts[0].shape, [item for part in parts for item in part.items])
    is_slice_first = not (_is_vector(indices[0]) or is_integer(getattr(indices[0], "type", BOOL)))
    return pack(cx, found.transposed() if is_slice_first else found, span)


def _is_vector(index: Any) -> bool:
    return isinstance(getattr(index, "type", None), Vector)


def _item(cx: Context, base: ir.Expr, indices: list[Any], span: Span) -> Elements[ir.Expr]:
    if isinstance(base.type, Vector):
        return unpack(cx, indexed(cx, base, indices, span))
    if not is_array(item := scalar(cx, "aref", [base, *indices], span)):
        return unpack(cx, item)
    if not all(shape := tuple([axis.length or 0 for axis in axes_of(item)])):
        message = (
            "NumPy would take this vector for a list of positions, with an axis of unknown size"
        )
        hint = "give that a length, as in a[index, :3]; or for one element, write a[tuple(index)]"
        raise CompileError(message, span, hint if cx.is_python else "")
    return read_as(cx, item, shape, span)
