"""The elements that an object's `__element__` names, where a kernel assigns or updates them.

The object may also have a `__getitem__` that gives a copy, which must not be what is changed.
"""

from __future__ import annotations

from clcuda.lang.analysis.effects import effect_of
from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.syntax.forms import Form, List, Symbol, head_of
from clcuda.lang.frontend.syntax.matching import arguments
from clcuda.lang.frontend.typecheck import compounds, places
from clcuda.lang.frontend.typecheck.context import Context, Evaluated, rule
from clcuda.lang.frontend.typecheck.generic import objects
from clcuda.lang.frontend.typecheck.generic.code import symbols
from clcuda.lang.frontend.typecheck.generic.functions import call_definition, method
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.walk import walk
from clcuda.lang.source import Span


def element(cx: Context, owner: ir.Expr, key: ir.Expr, span: Span) -> Form:
    found = method(cx, owner, "__element__")
    assert found is not None
    place = call_definition(cx, found, [owner, key], {}, True, span)
    if place is None or not compounds.is_element(place):
        message = f"{found.name} must end with its only return, of an element of an array"
        raise CompileError(message, found.form.span)
    return Evaluated(cx.fixed_place(place))


def _has_elements(cx: Context, form: Form) -> bool:
    """Whether `form` is a variable, or a field of one, that holds an object with `__element__`."""
    root = form
    while isinstance(root, List) and places.may_be_field(root):
        root = root[-1]
    var = cx.variables.find(root) if isinstance(root, Symbol) else None
    if var is None or not isinstance(var.type, compounds.Object):
        return False
    with cx.block(form.span):
        return method(cx, cx.value(form), "__element__") is not None


def _subscript_in(cx: Context, place: Form) -> List | None:
    """The subscript of such an object that `place` is, or is a part of."""
    while isinstance(place, List) and len(place) > 1:
        if head_of(place) == "aref" and _has_elements(cx, place[1]):
            return place
        if head_of(place) != "aref" and not places.may_be_field(place):
            break
        place = place[1 if head_of(place) == "aref" else -1]
    return None


def _evaluated(cx: Context, subscript: List) -> Form:
    owner = cx.held(cx.value(subscript[1]))
    key = cx.held(objects.key_of(cx, subscript.items[2:], subscript.span))
    return element(cx, owner, key, subscript.span)


def _replaced(form: Form, old: Form, new: Form) -> Form:
    """`form` itself if `old` is not in it."""
    if not isinstance(form, List):
        return form
    if form == old:
        return new
    items = [_replaced(item, old, new) for item in form]
    return form if all(x is y for x, y in zip(items, form, strict=True)) else List(items, form.span)


def _with_element(cx: Context, place: Form) -> Form:
    subscript = _subscript_in(cx, place)
    return _replaced(place, subscript, _evaluated(cx, subscript)) if subscript else place


class _Target(Form):
    """An element that is being assigned, and the variables that its subscript names."""

    def __init__(self, element: Form, variables: dict[Symbol, ir.Var | None]) -> None:
        self.element, self.variables, self.span = element, variables, element.span

    def _identity(self) -> object:
        return id(self)


def _with_one_element(cx: Context, place: Form, value: Form) -> tuple[Form, Form]:
    """In `a[k] = a[k] + x`, both become one element, so that a parallel loop sees the update."""
    subscript = _subscript_in(cx, place) if cx.in_parallel else None
    if subscript is None or _replaced(value, subscript, Symbol("")) is value:
        return place, value
    with cx.block(place.span) as code:
        owner = cx.value(subscript[1])
        objects.key_of(cx, subscript.items[2:], place.span)
    declared = {node.var for node in walk(code) if isinstance(node, ir.Let)}
    assigned = [node.place for node in walk(code) if isinstance(node, ir.Assign)]
    is_pure = all(getattr(x, "var", None) in declared for x in assigned)
    if method(cx, owner, "__setitem__") or not is_pure or any(map(effect_of, walk(code))):
        return place, value
    variables = {name: cx.variables.find(name) for name in symbols([subscript])}
    target = _Target(_evaluated(cx, subscript), variables)
    again = List((Symbol("%target"), target, subscript), subscript.span)
    return _replaced(place, subscript, target.element), _replaced(value, subscript, again)


@rule("%target")
def _target(cx: Context, form: List, wanted: bool) -> ir.Expr:
    target, subscript = arguments(form, "element subscript", 2, 2)
    if not isinstance(target, _Target):
        raise CompileError("only the compiler can write %target", form.span)
    is_same = all(cx.variables.find(name) is var for name, var in target.variables.items())
    return cx.value(target.element if is_same else subscript)


places.PLACES.append(_with_element)
places.ASSIGNMENTS.append(_with_one_element)
