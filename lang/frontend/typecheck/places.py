"""Rules for arrays, pointers and assignment."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from clcuda.lang import limits
from clcuda.lang.analysis.alias import root_of
from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.syntax.forms import Form, List, Symbol, head_of, is_symbol
from clcuda.lang.frontend.syntax.matching import arguments, distinct
from clcuda.lang.frontend.syntax.printer import brief
from clcuda.lang.frontend.typecheck import compounds
from clcuda.lang.frontend.typecheck import view_rules as views
from clcuda.lang.frontend.typecheck.context import Context, Evaluated, a, rule
from clcuda.lang.frontend.typecheck.conversions import (
    address,
    coerce,
    convert,
    converts,
    decay,
    literal,
    promote,
    require_writable,
)
from clcuda.lang.frontend.typecheck.declarations import constant_integer
from clcuda.lang.frontend.typecheck.matrices.table import scalar, spliced
from clcuda.lang.frontend.typecheck.operations import apply
from clcuda.lang.frontend.typecheck.type_syntax import parse_storable
from clcuda.lang.frontend.typecheck.view_values import is_array, is_view
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import (
    INT,
    LONG,
    Array,
    Complex,
    FixedArray,
    Pointer,
    Scalar,
    Storable,
    Vector,
    is_integer,
    promoted,
)
from clcuda.lang.source import Span

# These rewrite a place, and the two sides of an assignment, where an object's elements are in them.
PLACES: list[Callable[[Context, Form], Form]] = []
ASSIGNMENTS: list[Callable[[Context, Form, Form], tuple[Form, Form]]] = []


def _index(cx: Context, value: ir.Expr) -> ir.Expr:
    if not is_integer(value.type):
        hint = "write (floor ...) or (int ...)" if isinstance(value.type, Scalar) else ""
        raise CompileError(f"an index must be an integer, not {a(value.type)}", value.span, hint)
    return promote(cx, value)


def flattened(cx: Context, operands: Sequence[Form]) -> Sequence[Form]:
    """`(aref (aref a i) j)` is `(aref a i j)` when `a` has several axes."""
    merged = operands
    while isinstance(inner := merged[0], List) and head_of(inner) == "aref" and len(inner) > 2:
        merged = (*inner.items[1:], *merged[1:])
    var = cx.variables.find(merged[0]) if isinstance(merged[0], Symbol) else None
    if any(head_of(x) in ("slice", "%slice") or views.index_form(x) is not x for x in merged):
        return operands
    whole = var and isinstance(var.type, Array | FixedArray) and len(merged) <= var.type.rank + 1
    if not (var and whole and merged is not operands and isinstance(inner := operands[0], List)):
        return operands
    # Only numbers join. A tuple is several indices, and a vector picks items to be indexed in turn.
    array, *given = flattened(cx, inner.items[1:])
    if not isinstance(array, Symbol):
        return List((inner[0], array, *given), inner.span), *operands[1:]
    values = [x for index in cx.values(given) for x in spliced(cx, index)]
    first, rank = (array, *map(Evaluated, values)), getattr(var.type, "rank", 1)
    if all(isinstance(x.type, Scalar) for x in values) and len(values) < rank:
        return *first, *operands[1:]
    return Evaluated(cx.value(List((inner[0], *first), inner.span))), *operands[1:]


@rule("aref")
def _aref(cx: Context, form: List, wanted: bool) -> ir.Expr:
    operands, span = flattened(cx, arguments(form, "array index...", 2)), form.span
    base, *indices = cx.values([*map(views.index_form, operands)])
    indices = [x for index in indices for x in spliced(cx, index)]
    if any(isinstance(index.type, Vector) for index in indices):
        return indexed_by_vector(cx, base, indices, span)
    if (view := views.subscript(cx, base, indices, span)) is not None:
        return view
    indices = [_index(cx, index) for index in indices]
    whole, given = base.type, len(indices)
    while indices:
        array = base.type
        if not isinstance(array, Pointer | Array | FixedArray):
            if array is whole:
                raise CompileError(f"aref needs an array or a pointer, not {a(whole)}", span)
            raise CompileError(f"{given} indices are too many for {a(whole)}", span)
        rank = 1 if isinstance(array, Pointer) else array.rank
        if isinstance(array, FixedArray) and len(indices) == rank - 1:
            row = (*indices, ir.Const(INT, 0, span))
            return address(cx, ir.Index(array.element, base, row, span), span)
        if len(indices) < rank:
            raise CompileError(f"{a(array)} takes {rank} indices, not {len(indices)}", span)
        base, indices = ir.Index(array.element, base, tuple(indices[:rank]), span), indices[rank:]
    return base


def indexed_by_vector(
    cx: Context, base: ir.Expr, indices: Sequence[ir.Expr], span: Span
) -> ir.Expr:
    from clcuda.lang.frontend.typecheck.matrices.indexing import gathered  # slow to import

    return gathered(cx, base, indices, span)


@rule("length array-dimension")
def _dimension(cx: Context, form: List, wanted: bool) -> ir.Expr:
    name = head_of(form)
    count = 1 if name == "length" else 2
    operands = arguments(form, "array" if count == 1 else "array axis", count, count)
    array = cx.value(operands[0])
    type_ = array.type
    if is_view(array):
        extents = views.extents_of(cx, array)
        last = len(extents) - 1
        return extents[constant_integer(cx, operands[1], "the axis", 0, last) if count == 2 else 0]
    if not (isinstance(type_, Array) or (isinstance(type_, FixedArray) and type_.shape)):
        hint = f"take an (array {type_.element} 1) instead" if isinstance(type_, Pointer) else ""
        raise CompileError(f"{a(type_)} does not know its length", form.span, hint)
    axis = constant_integer(cx, operands[1], "the axis", 0, type_.rank - 1) if count == 2 else 0
    if isinstance(type_, FixedArray):
        return literal(cx, type_.shape[axis], form.span)
    return ir.Dimension(LONG, array, axis, form.span)


def may_be_field(form: List) -> bool:
    """Whether `form` has the shape of an accessor, whose last item is the struct."""
    return len(form) == 2 or head_of(form) == "%field"


def _place(cx: Context, form: Form) -> ir.Expr:
    for rewrite in PLACES:
        form = rewrite(cx, form)
    # Unlike `cx.value`, this never moves a deep expression into a temporary.
    place = inner = cx.unit.check(cx, form, True)
    if place is not None and (place in cx.unit.parts or is_array(place)):
        return place
    match place:
        case ir.Address(_, ir.Index(_, array, (*row, _))) if head_of(form) == "aref":
            return views.subscript(cx, array, [*row, compounds.static("...", form.span)], form.span)  # type: ignore[return-value]
    named = form
    while isinstance(inner, ir.Field) and isinstance(named, List) and may_be_field(named):
        inner, named = inner.value, named[-1]
    match inner:
        case ir.Field(_, ir.Index(Complex(), in_bounds=True) as element):
            inner = element  # of a view such as z.real
    if isinstance(inner, ir.Ref):
        is_place = isinstance(named, Symbol) or inner.var in cx.cells
    else:
        is_place = isinstance(inner, ir.Index) and not isinstance(inner.base, ir.Table)
        is_place = is_place and (head_of(named) == "aref" or isinstance(named, Symbol | Evaluated))
    if place is None or not is_place:
        hint = "a place is a variable, (aref array index...), or a field of a place"
        raise CompileError(f"{brief(form)} is not a place", form.span, hint)
    return place


def sides(cx: Context, place: Form, value: Form) -> tuple[Form, Form]:
    for rewrite in ASSIGNMENTS:
        place, value = rewrite(cx, place, value)
    return place, value


def assignable(cx: Context, form: Form, is_update: bool = False) -> ir.Expr:
    """A place, or an array whose elements are all to be assigned."""
    place = _place(cx, form)
    if is_array(place) and (is_update or (is_view(place) and head_of(form) != "%field")):
        return place
    if compounds.is_compound(place):
        raise CompileError(f"{a(place.type)} cannot be assigned", form.span)
    if isinstance(place.type, Array | FixedArray):
        hint = f"assign its elements: (set (aref {brief(form)} index...) value)"
        raise CompileError(f"the array {brief(form)} cannot be assigned whole", form.span, hint)
    require_writable(cx, place, "assign", form.span)
    return place


@rule("pointer")
def _pointer(cx: Context, form: List, wanted: bool) -> ir.Expr:
    place = _place(cx, arguments(form, "place", 1, 1)[0])
    if isinstance(place.type, FixedArray):
        return decay(cx, place)
    if place in cx.unit.parts and not isinstance(root_of(place), ir.Index):
        raise CompileError("pointer takes an element in memory, by constant indices", form.span)
    if is_array(place):
        raise CompileError("pointer takes an element, not a whole array", form.span)
    return address(cx, place, form.span)


def _store(
    cx: Context, target: Form, place: ir.Expr, value: ir.Expr, wanted: bool, span: Span
) -> ir.Expr | None:
    try:
        value = coerce(cx, value, place.type, f"a value for {brief(target, 40)}", span)
    except CompileError as error:
        if not isinstance(place, ir.Ref) or converts(cx, value, place.type):
            raise
        origin = f"{place.var.name} got its type at {place.var.span}"
        raise CompileError(error.message, span, f"{error.hint}\n{origin}".strip()) from None
    if wanted and not isinstance(value, ir.Const):
        value = cx.temporary(value)
    cx.assign(place, value, span)
    return value if wanted else None


@rule("set setf setq")
def _set(cx: Context, form: List, wanted: bool) -> ir.Expr | None:
    operands = arguments(form, "place value", 2)
    if len(operands) % 2:
        raise CompileError(f"{head_of(form)} takes places and values in pairs", form.span)
    result = None
    for position in range(0, len(operands), 2):
        target, source = sides(cx, operands[position], operands[position + 1])
        place, mark = assignable(cx, target), cx.mark()
        value = cx.value(source)
        if is_view(place):
            views.assign(cx, cx.keep(place, mark), value, form.span)
            result = None
            continue
        place, last = cx.keep_place(place, mark), position + 2 == len(operands)
        result = _store(cx, operands[position], place, value, wanted and last, form.span)
    return result


@rule("incf decf")
def _increment(cx: Context, form: List, wanted: bool) -> ir.Expr | None:
    target, *given = arguments(form, "place [amount]", 1, 2)
    place, mark = cx.share_place(assignable(cx, target, is_update=True)), cx.mark()
    amount = cx.value(given[0]) if given else literal(cx, 1, form.span)
    old, sign = cx.keep(place, mark), "+" if head_of(form) == "incf" else "-"
    if is_array(place):
        views.assign(cx, old, amount, form.span, sign)
        return None
    place = cx.keep_place(place, mark)
    value = (scalar if isinstance(old.type, Vector) else apply)(cx, sign, (old, amount), form.span)
    if value.type != place.type and value.type == promoted(place.type):
        value = convert(cx, value, place.type)
    return _store(cx, target, place, value, wanted, form.span)


@rule("with-shared-memory with-local-memory")
def _with_memory(cx: Context, form: List, wanted: bool) -> ir.Expr | None:
    shared = head_of(form) == "with-shared-memory"
    distinct([row[0] for row in form[1]])
    variables = [_storage(cx, row, shared) for row in form[1]]
    with cx.variables:
        for row, var in zip(form[1], variables, strict=True):
            cx.emit(ir.Let(var, None, row.span))
            cx.bind(row[0], var)
            if shared:
                cx.shared_names.add(var.name)
        return cx.body(form.items[2:], wanted)


def storable_type(cx: Context, form: Form) -> Storable:
    """A type by its name, or the one that a variable or `(%value form)` has as its value."""
    if head_of(form) != "%value" and not (
        isinstance(form, Symbol) and cx.variables.find(form) in cx.bound
    ):
        return parse_storable(form, cx.home, cx.real)
    value = cx.value(form[1] if isinstance(form, List) else form)
    if not isinstance(type_ := compounds.static_value(value), Storable):
        raise CompileError(f"expected a type, not {a(value.type)}", form.span)
    return type_


def _storage(cx: Context, row: List, shared: bool) -> ir.Var:
    name, element_form, *sizes = row.items
    assert isinstance(name, Symbol)
    element = storable_type(cx, element_form)
    if not sizes:
        return ir.Var(name.name, element, "shared", row.span)
    if len(sizes) > limits.ARRAY_RANK:
        raise CompileError(f"an array has at most {limits.ARRAY_RANK} axes", row.span)
    if any([is_symbol(size, "*") for size in sizes]):
        if not shared or len(sizes) > 1:
            raise CompileError("only one-dimensional shared memory is sized at launch", row.span)
        sizes = []
    array = FixedArray(element, tuple([constant_integer(cx, n, "a size", 1) for n in sizes]))
    limit = limits.SHARED_BYTES if shared else limits.LOCAL_BYTES
    if array.size > limit:
        message = f"{name.name} takes {array.size:,} bytes, over the limit of {limit:,}"
        raise CompileError(message, row.span)
    return ir.Var(name.name, array, "shared" if shared else "local", row.span)


@rule("%table")
def _table(cx: Context, form: List, wanted: bool) -> ir.Expr:
    element_form, *entries = arguments(form, "type value...", 2)
    element = parse_storable(element_form, cx.home, cx.real)
    values = []
    for entry in entries:
        value = coerce(cx, cx.value(entry), element, "an entry")
        if not isinstance(value, ir.Const):
            raise CompileError("an entry of a table must be a constant number", entry.span)
        values.append(value.value)
    return ir.Table(FixedArray(element, (len(values),)), tuple(values), form.span)
