"""Assignment to what is no place in the IR: a tuple of targets, or a part of the user's struct."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.syntax.forms import Form, List, Symbol, head_of
from clcuda.lang.frontend.typecheck import compounds
from clcuda.lang.frontend.typecheck.context import Evaluated, a
from clcuda.lang.frontend.typecheck.conversions import require_writable
from clcuda.lang.frontend.typecheck.generic import elements, objects
from clcuda.lang.frontend.typecheck.generic.functions import (
    call_definition,
    is_struct_place,
    method,
    unpacked,
)
from clcuda.lang.frontend.typecheck.python.variables import Variables
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import Array, FixedArray, Pointer, Struct
from clcuda.lang.ir.walk import variable_of
from clcuda.lang.source import Span


def _owner(cx: Variables, target: Form) -> ir.Expr | None:
    """The struct that `target` is a part of, if its code or the checker must do the assigning.

    It is only looked at: nothing is emitted.
    """
    if not isinstance(target, List) or head_of(target) not in ("%field", "aref"):
        return None
    form = _owner_form(target)
    var = cx.variables.find(form) if isinstance(form, Symbol) else None
    if var is not None and isinstance(var.type, Array | FixedArray | Pointer):
        return None
    loops = list(cx.loops)
    try:
        with cx.block(target.span):
            owner = cx.value(form)
    except CompileError:  # the ordinary assignment explains it
        cx.loops = loops
        return None
    if isinstance(owner.type, compounds.Tuple):
        raise unchangeable(owner, target.span)
    if head_of(target) == "aref":
        names = ["__setitem__", "__element__", "__getitem__"]
    elif isinstance(owner.type, compounds.Object):
        part = _part(owner, target)
        return None if part is not None and hasattr(part.type, "rank") else owner
    else:
        names = [f"%{verb}-{target[1].key[1:]}" for verb in ("set", "get")]
    return owner if any(method(cx, owner, name) for name in names) else None


def unchangeable(value: ir.Expr, span: Span) -> CompileError:
    if compounds.is_list(value):
        return CompileError("a kernel cannot change a list", span, "make it with np.array")
    return CompileError("a tuple cannot be changed", span, "make a new one")


def _owner_form(target: List) -> Form:
    form: Form = target[1 if head_of(target) == "aref" else 2]
    return form


def _part(owner: ir.Expr, target: List) -> ir.Expr | None:
    position = objects.position_of(owner, target[1].key[1:])
    is_object = isinstance(owner.type, compounds.Object)
    return compounds.parts_of(owner)[position] if is_object and position is not None else None


def evaluated(cx: Variables, target: Form) -> Form:
    """`target`, with the user's struct in it and any key evaluated, so that it can be used twice.

    An element that `__element__` names is an ordinary place.
    """
    if _owner(cx, target) is None:
        return target
    assert isinstance(target, List)
    owner = cx.value(_owner_form(target))
    owner = cx.fixed_place(owner) if is_struct_place(owner) else cx.held(owner)
    if head_of(target) == "%field":
        return List((target[0], target[1], Evaluated(owner)), target.span)
    key = cx.held(objects.key_of(cx, target.items[2:], target.span))
    if method(cx, owner, "__element__") is None:
        if cx.in_parallel:
            message = f"passes may share this item, and {a(owner.type)} cannot update it atomically"
            hint = "give it a method __element__(self, key) that returns the element of its array"
            raise CompileError(message, target.span, hint)
        return List((target[0], Evaluated(owner), Evaluated(key)), target.span)
    return elements.element(cx, owner, key, target.span)


def is_special(cx: Variables, target: Form) -> bool:
    return _owner(cx, target) is not None


def store(
    cx: Variables,
    target: Form,
    value: ir.Expr,
    first_read: int,
    span: Span,
    ordinary: Callable[[Any, Form, ir.Expr, int, Span], None],
) -> bool:
    """Assigns `target`, if it is of these kinds. `ordinary` assigns any target."""
    if isinstance(target, List) and head_of(target) == "tuple":
        items = [cx.held(x) for x in unpacked(cx, value, len(target) - 1, span)]
        for pair in zip(target.items[1:], items, strict=True):
            ordinary(cx, *pair, first_read, span)
        return True
    if (seen := _owner(cx, target)) is None:
        return False
    assert isinstance(target, List)
    name = target[1].key[1:] if head_of(target) == "%field" else ""
    if name and objects.initialise(cx, target[2], name, value, span):
        return True
    mark = cx.mark()
    if not name and (found := method(cx, seen, "__setitem__")):
        owner = cx.value(target[1])
        given = [owner, objects.key_of(cx, target.items[2:], span), cx.keep(value, mark)]
        call_definition(cx, found, given, {}, False, span)
    elif not name and method(cx, seen, "__element__"):
        place = evaluated(cx, target)
        ordinary(cx, place, cx.keep(value, mark), first_read, span)
    elif not name:
        raise CompileError(f"{a(seen.type)} has no __setitem__", target.span)
    else:
        owner = cx.value(target[2])
        _store_field(cx, owner, target, cx.keep(value, mark), first_read, span)
    return True


def _store_field(
    cx: Variables, owner: ir.Expr, target: List, value: ir.Expr, first_read: int, span: Span
) -> None:
    name = target[1].key[1:]
    if (setter := method(cx, owner, f"%set-{name}")) is not None:
        call_definition(cx, setter, [owner, value], {}, False, span)
        return
    part = _part(owner, target)
    if part is None:
        kind = "struct" if isinstance(owner.type, Struct) else "object"
        raise CompileError(f"{name} is no field of this {kind}, and has no setter", target.span)
    variables = [x for x in compounds.leaves_of(part) if not compounds.is_fixed(x)]
    if not all(isinstance(x, ir.Ref) and x.var in cx.cells for x in variables):
        hint = "the host would not see it; keep what changes in an array"
        raise CompileError(f"a kernel cannot assign {name} of its argument", target.span, hint)
    if compounds.is_compound(part) and compounds.is_fixed(part):
        raise CompileError(f"the field {name} holds an object, so cannot be assigned", target.span)
    for each in variables:
        if variable_of(each) in cx.copied:
            require_writable(cx, each, "assign", target.span)
    cx.overwrite(name, part, value, first_read, span)
