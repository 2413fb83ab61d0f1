"""Taking forms apart, with an error that shows the right shape when one is malformed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.syntax.forms import Form, List, String, Symbol, head_of, is_nil
from clcuda.lang.frontend.syntax.printer import brief


def parts(form: Form, usage: str, least: int = 0, most: int | None = None) -> tuple[Form, ...]:
    """The items of a proper list of `least` to `most` items that should look like `usage`."""
    if is_nil(form) or (isinstance(form, List) and form.tail is None):
        items = form.items if isinstance(form, List) else ()
        if len(items) >= least and (most is None or len(items) <= most):
            return items
    raise CompileError(f"expected {usage}, found {brief(form)}", form.span)


def arguments(form: List, usage: str, least: int, most: int | None = None) -> tuple[Form, ...]:
    """What follows the head of `form`, which should look like `usage`."""
    count = len(form.items) - 1
    if count < least or (most is not None and count > most):
        problem = "few" if count < least else "many"
        hint = f"write ({' '.join(filter(None, (brief(form[0]), usage)))})"
        raise CompileError(f"too {problem} arguments for {brief(form[0])}", form.span, hint)
    return form.items[1:]


def name_of(form: Form, what: str = "a variable") -> Symbol:
    """`form` as a symbol that may be bound or defined."""
    if not isinstance(form, Symbol) or form.is_keyword or form.key in ("t", "nil"):
        raise CompileError(f"{brief(form)} cannot name {what}", form.span)
    return form


def distinct(names: Iterable[Symbol]) -> None:
    seen = set()
    for name in names:
        if name.key in seen:
            raise CompileError(f"{brief(name)} is named twice", name.span)
        seen.add(name.key)


def split_body(body: Sequence[Form]) -> tuple[list[Form], Sequence[Form]]:
    """The items of the `declare` forms that open a body, and the rest without its docstring."""
    declarations: list[Form] = []
    for position, form in enumerate(body):
        if head_of(form) == "declare":
            declarations += parts(form, "(declare (name item...)...)")[1:]
        elif not isinstance(form, String) or position == len(body) - 1:
            return declarations, body[position:]
    return declarations, ()


def suggestion(name: str, known: Iterable[str]) -> str:
    """A hint that offers the known name nearest to a mistaken one, or ""."""
    from difflib import get_close_matches

    public = sorted({word for word in known if not word.startswith(("%", "#"))})
    close = get_close_matches(name[:80].replace("_", "-"), public, 1, 0.7)
    return f"did you mean {close[0]}?" if close else ""
