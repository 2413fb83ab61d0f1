"""The error for a fault in kernel source, and the layout that all positioned messages share."""

from __future__ import annotations

from typing import Any, Self

from clcuda.lang.source import NOWHERE, Span

_EXPANSIONS_SHOWN = 8


def describe(message: str, span: Span, hint: str = "") -> str:
    """A message with its position, carets, chain of macro expansions and hint."""
    lines = [message] if span is NOWHERE else [f"{span}: {message}", span.excerpt()]
    chain = [f"  in the expansion of {link.macro} at {link.call}" for link in span.expansions()]
    if len(chain) > _EXPANSIONS_SHOWN:
        half = _EXPANSIONS_SHOWN // 2
        chain[half:-half] = [f"  ... {len(chain) - 2 * half} more expansions"]
    lines += chain
    lines += [f"  {line}" for line in hint.splitlines()]
    return "\n".join(lines)


class CompileError(Exception):
    """A fault in kernel source, or a stated limit that the source passes."""

    def __init__(self, message: str, span: Span = NOWHERE, hint: str = "") -> None:
        super().__init__(describe(message, span, hint))
        self.message = message
        self.span = span
        self.hint = hint
        known = span is not NOWHERE
        self.filename = span.source.name if known else None
        self.line = span.line if known else None
        self.column = span.column if known else None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.message, self.span), {"hint": self.hint, "args": self.args}

    def __copy__(self) -> Self:
        """Without its frames, which `copy` would otherwise keep once Dask has been imported."""
        fresh = type(self).__new__(type(self), *self.args)
        vars(fresh).update(vars(self))
        return fresh


class CompilerBug(Exception):
    """A pass broke a rule of the IR: never the user's fault."""
