"""Parts of a vector or a matrix: elements, rows, slices and transposes, to read or to assign.

An index that is known only at run time chooses among the constant ones, so the elements can stay
in registers.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, NamedTuple

from clcuda.lang.analysis.updates import Place
from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.syntax.forms import Form, List, head_of, is_nil, is_symbol
from clcuda.lang.frontend.typecheck import compounds
from clcuda.lang.frontend.typecheck.context import Context, a
from clcuda.lang.frontend.typecheck.conversions import convert, require_writable
from clcuda.lang.frontend.typecheck.declarations import constant_integer
from clcuda.lang.frontend.typecheck.matrices.elements import (
    Elements,
    held,
    is_place,
    pack,
    shape_of,
    unpack,
)
from clcuda.lang.frontend.typecheck.matrices.table import scalar
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import TRUE, all_of, any_of, field, op, select
from clcuda.lang.ir.types import BOOL, LONG, UINT, ULONG, Vector, is_integer, promoted
from clcuda.lang.ir.walk import children, map_children, replace, variable_of, walk
from clcuda.lang.source import Span

Positions = Elements[int]
_Choice = tuple[ir.Expr, Positions]  # a test, and the fields that are meant if it holds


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
        indices += (isinstance(index, ir.Make) and compounds.items(index)) or [index]
    if cx.keep(value, mark) is not value and is_place(value):  # an index had an effect
        value = cx.keep_place(value, mark)
    return indexed(cx, value, indices, span)


def _is_value(form: Form) -> bool:
    return head_of(form) not in ("slice", "%slice") and not is_symbol(form, ":newaxis", ":ellipsis")


def _constant_index(cx: Context, form: Form) -> Any:
    if not isinstance(form, List):
        return None if is_symbol(form, ":newaxis") else ...
    what = "a bound of a slice of a vector or a matrix"
    bounds = [
        None if is_nil(x) or is_symbol(x, ":none") else constant_integer(cx, x, what, -(2**31))
        for x in form[1:]
    ]
    if len(bounds) not in (2, 3) or bounds[2:] == [0]:
        raise CompileError("a slice has a start, a stop, and a step that is not zero", form.span)
    return slice(*bounds)


def indexed(cx: Context, value: ir.Expr, indices: list[Any], span: Span) -> ir.Expr:
    """Each index is an expression, a slice, None or an ellipsis."""
    shape = shape_of(value)
    if any(isinstance(getattr(index, "type", None), Vector) for index in indices):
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
    """NumPy's indexing by a vector of integers, which gives a copy of each item that it names."""
    index, rank = indices[0], getattr(base.type, "rank", 1)
    is_spread = not cx.is_python and len(indices) == 1 and not isinstance(base.type, Vector)
    if is_spread and shape_of(index) == (rank,):
        return scalar(cx, "aref", [base, *unpack(cx, index).items], span)
    if len(indices) > 1 or rank > 1:
        hint = "to give one index to each axis, write a[tuple(index)]"
        message = "NumPy would take this vector for a list of positions along one axis"
        raise CompileError(message, span, hint if cx.is_python else "")
    if index.type.element == BOOL:
        raise CompileError("a kernel cannot index by a vector of bools", span, "use np.where")
    positions = unpack(cx, index)
    parts = [unpack(cx, scalar(cx, "aref", [base, at], span)) for at in positions.items]
    items = [item for part in parts for item in part.items]
    return pack(cx, Elements(positions.shape + parts[0].shape, items), span)
