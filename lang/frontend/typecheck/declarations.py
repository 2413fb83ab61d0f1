"""`(declare ...)` at the head of a function or of a loop's body."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.syntax.forms import Form, List, head_of, is_symbol
from clcuda.lang.frontend.syntax.matching import arguments, name_of, parts, suggestion
from clcuda.lang.frontend.syntax.printer import brief
from clcuda.lang.frontend.typecheck.compounds import leaves_of
from clcuda.lang.frontend.typecheck.context import Context, rule
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import ref
from clcuda.lang.ir.types import Array, Pointer, is_integer
from clcuda.lang.limits import BLOCK_THREADS

_MOST_UNROLLED = 1024


def constant_integer(cx: Context, form: Form, what: str, least: int, most: int = 2**31 - 1) -> int:
    with cx.block(form.span) as statements:
        value = cx.value(form)
    if statements or not isinstance(value, ir.Const) or not is_integer(value.type):
        hint = "use literals, macros and arithmetic on them, not variables"
        raise CompileError(f"{what} must be a constant integer", form.span, hint)
    if not least <= value.value <= most:
        raise CompileError(f"{what} must be from {least} to {most}, not {value.value}", form.span)
    return int(value.value)


def _flag(cx: Context, item: List) -> Sequence[Any]:
    return arguments(item, "", 0, 0)


def _device(cx: Context, item: List) -> Sequence[Any]:
    (name,) = arguments(item, "cpu", 1, 1)
    if not is_symbol(name, "cpu", ":cpu"):
        raise CompileError("a kernel can be pinned only to the cpu", name.span)
    return ("cpu",)


def _block_dim(cx: Context, item: List) -> Sequence[Any]:
    given = zip(arguments(item, "x [y [z]]", 1, 3), (1024, 1024, 64), strict=False)
    sizes = [constant_integer(cx, form, "a block's size", 1, most) for form, most in given]
    if prod(sizes) > BLOCK_THREADS:
        message = f"a block of {prod(sizes)} threads is over the limit of {BLOCK_THREADS}"
        raise CompileError(message, item.span)
    return sizes


def _launch_bounds(cx: Context, item: List) -> Sequence[Any]:
    given = zip(arguments(item, "threads [blocks]", 1, 2), (BLOCK_THREADS, 32), strict=False)
    return [constant_integer(cx, form, "a launch bound", 1, most) for form, most in given]


def _arrays(cx: Context, var: ir.Var | None) -> list[ir.Var]:
    """The array that `var` is, or those in the object that it is."""
    parts = leaves_of(cx.bound.get(var, ref(var))) if var else ()
    return [x.var for x in parts if isinstance(x, ir.Ref) and isinstance(x.type, Pointer | Array)]


def _restrict(cx: Context, item: List) -> Sequence[Any]:
    variables = []
    for form in arguments(item, "parameter...", 1):
        var = cx.variables.find(name_of(form))
        if not (arrays := _arrays(cx, var)):
            raise CompileError(f"{brief(form)} is not a pointer or array parameter", form.span)
        variables += arrays
    return variables


def _allow_races(cx: Context, item: List) -> Sequence[Any]:
    """A parameter is given as its variable; a global or a shared array, by its name."""
    items: list[Any] = []
    for form in arguments(item, "array...", 1):
        name = name_of(form)
        var, found = cx.variables.find(name), cx.home.resolve("variable", name)
        if arrays := _arrays(cx, var):
            items += arrays
        elif name.name in cx.shared_names:
            items.append(name.name)
        elif found is not None and found.kind == "global":
            items.append(found.name)
        else:
            message = f"{brief(form)} is not an array parameter, a global or a shared array"
            raise CompileError(message, form.span)
    return items


def _derivative(cx: Context, item: List) -> Sequence[Any]:
    name = name_of(arguments(item, "function", 1, 1)[0], "a function")
    found = cx.home.resolve("function", name)
    if found is None or found.kind != "kernel":
        raise CompileError(f"{brief(name)} is not a kernel function", name.span)
    return (cx.unit.instance(found, cx.real, name.span).key,)


def _ignore(cx: Context, item: List) -> Sequence[Any]:
    return [name_of(form).name for form in item.items[1:]]


# Each validates one declaration, after the body is checked, and gives its items for the IR.
DECLARATIONS: dict[str, Callable[[Context, List], Sequence[Any]]] = {
    "device": _device,
    "block-dim": _block_dim,
    "launch-bounds": _launch_bounds,
    "restrict": _restrict,
    "fast-math": _flag,
    "tf32": _flag,
    ir.UNCHECKED: _flag,
    "parallelize": _flag,
    "allow-races": _allow_races,
    "derivative": _derivative,
    "ignore": _ignore,
    "ignorable": _ignore,
}
_CUMULATIVE = ("restrict", "allow-races", "ignore", "ignorable")


def function_declarations(cx: Context, items: Sequence[Form]) -> dict[str, tuple[Any, ...]]:
    result: dict[str, tuple[Any, ...]] = {}
    for item in items:
        listed = List(parts(item, "a declaration such as (fast-math)", 1), item.span)
        head = head_of(listed)
        if head not in DECLARATIONS:
            hint = suggestion(head, DECLARATIONS) or f"there are {', '.join(DECLARATIONS)}"
            raise CompileError(f"unknown declaration {brief(listed[0])}", item.span, hint)
        if head in result and head not in _CUMULATIVE:
            raise CompileError(f"{head} is declared twice", item.span)
        result[head] = (*result.get(head, ()), *DECLARATIONS[head](cx, listed))
    return result


def unroll_count(cx: Context, items: Sequence[Form]) -> int | None:
    """None if nothing is declared, and 0 to unroll the whole loop."""
    count = None
    for item in items:
        if isinstance(item, List) and head_of(item) == "unroll":
            given = arguments(item, "[count]", 0, 1)
            count = 0
            if given:
                count = constant_integer(cx, given[0], "the unroll count", 1, _MOST_UNROLLED)
        elif head_of(item) not in ("ignore", "ignorable"):
            raise CompileError("a loop can declare only (unroll [count])", item.span)
    return count


@rule("declare")
def _misplaced(cx: Context, form: List, wanted: bool) -> None:
    raise CompileError("declare must open the body of a function or a loop", form.span)
