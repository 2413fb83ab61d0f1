"""A module's code: its namespace, how it was made, and what has been compiled from it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any

from clcuda.api.devices.interface import Options
from clcuda.api.launch.routine import Routine
from clcuda.api.locks import ProcessLock
from clcuda.api.program.definitions import Addition, Defined, PythonMacro
from clcuda.api.program.macro_reads import reads_of
from clcuda.api.program.reads import Read
from clcuda.lang.frontend.namespace import Namespace
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.fingerprint import fingerprint
from clcuda.lang.ir.types import Scalar

# For each Python macro that has run, what it would read as it started.
_before: ContextVar[dict[Any, dict[str, Read]] | None] = ContextVar("macros", default=None)


@contextmanager
def macros_read() -> Iterator[dict[str, Read]]:
    """Gives a dict that, at the end, has what the Python macros that ran meanwhile have read."""
    reads: dict[str, Read] = {}
    before: dict[Any, dict[str, Read]] = {}
    token = _before.set(before)
    try:
        yield reads
    finally:
        _before.reset(token)
    # What a macro changes itself, such as a count of its calls, is no input to it.
    reads |= {
        code: x for each in before.values() for code, x in each.items() if not x.has_changed()
    }


class ModuleCode:
    """All of a module but the values of its globals, so that copies of a module can share it."""

    def __init__(self, additions: Iterable[Addition] = ()) -> None:
        self.namespace = Namespace()
        self.is_shared = False
        self._lock = ProcessLock()
        self._history: list[tuple[Addition, set[Defined]]] = []
        self._called: set[Addition] = set()
        self._needed: set[Addition] = set()  # the Python macros that made definitions
        self._routines: dict[tuple[str, Scalar, Options], Routine] = {}
        for addition in additions:
            self.add(addition)

    @property
    def additions(self) -> tuple[Addition, ...]:
        return tuple(addition for addition, _ in self._history)

    def add(self, addition: Addition) -> list[Defined]:
        with self._lock:
            self._called.clear()
            made = self._noted(addition).apply(self.namespace)
            self._needed |= self._called
            history = [(old, live - self._replaced(old, made)) for old, live in self._history]
            self._history = [*(entry for entry in history if entry[1]), (addition, set(made))]
        return made

    def _noted(self, addition: Addition) -> Addition:
        if not isinstance(addition, PythonMacro):
            return addition
        called = self._called

        @wraps(addition.function)
        def expand(*forms: Any, **named: Any) -> Any:
            called.add(addition)
            if (before := _before.get()) is not None and addition not in before:
                before[addition] = reads_of(addition.function)
            return addition.function(*forms, **named)

        return addition._replace(function=expand)

    def _replaced(self, old: Addition, made: list[Defined]) -> set[Defined]:
        """A macro stays if a definition may have come from it. Old Python ones cannot pickle."""
        is_spare = isinstance(old, PythonMacro) and old not in self._needed
        return {definition for definition in made if definition.kind != "macro" or is_spare}

    def routine(self, program: ir.Program, real: Scalar, options: Options, name: str) -> Routine:
        """The routine for `program`. What a redefinition left as it was is not compiled again.

        One routine is kept for each key, so stale code is freed as soon as it is replaced.
        """
        with self._lock:
            old = self._routines.get((name, real, options))
            if old and (
                old.original is program or fingerprint(old.original) == fingerprint(program)
            ):
                return old
            new = self._routines[name, real, options] = Routine(program, options)
            return new
