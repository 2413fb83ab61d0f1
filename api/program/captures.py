"""The values that a Python kernel takes from outside itself, and how it follows their changes.

They are compiled in as constants. Each launch tests that they are still the same, and a function
whose values have changed is lowered again.
"""

from __future__ import annotations

import ast
import dis
from collections.abc import Callable, Iterable
from contextlib import suppress
from types import CodeType, FrameType
from typing import NamedTuple
from weakref import WeakKeyDictionary, WeakSet, WeakValueDictionary

from clcuda.api.launch.changes import ChangeTest
from clcuda.api.locks import ProcessLock
from clcuda.api.program.code import macros_read
from clcuda.api.program.definitions import Addition
from clcuda.api.program.linking import BaseModule
from clcuda.api.program.reads import Read, same
from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.python.source import FunctionSource
from clcuda.lang.ir import nodes as ir
from clcuda.lang.source import Source

_JUMPS = frozenset(dis.hasjrel)


class Lowering(NamedTuple):
    """What a function adds to its module, and the reads that went into it, by their code."""

    additions: list[Addition]
    reads: dict[str, Read]


class Captures:
    """Keeps the module of one Python function in step with what the function reads."""

    def __init__(
        self,
        module: BaseModule,
        lower: Callable[[], Lowering],
        source: FunctionSource,
        definer: FrameType | None,
    ) -> None:
        self._module, self._lower, self._source = module, lower, source
        # A plain function has none: as in Python, it reads whatever a variable holds now.
        self._definer = definer and (definer.f_code, definer.f_lasti)
        self._lock = ProcessLock()
        self._use(lower())
        self._first = self.lowering.reads
        self._told_apart: set[str] = set()  # the reads that a later run of the `def` found changed
        if self._first:
            module._captures = _LIVE[source.text] = self
        self._peers = [self._meet_earlier(code) for code in self._first if definer]

    def _meet_earlier(self, code: str) -> WeakSet[Captures]:
        """Join the kernels of the same `def` that made a read, and tell those that differ."""
        text = self._source.text
        peers = _PEERS.setdefault((text.name, text.first_line, code), WeakSet())
        for earlier in list(peers):
            if not same(self._first[code].value, earlier._first[code].value):
                earlier._told_apart.add(code)
                peers.discard(earlier)
        peers.add(self)
        return peers

    def _use(self, lowering: Lowering) -> None:
        for addition in lowering.additions:
            self._module._add(addition)
        self.lowering = lowering

    def follow(self) -> None:
        """Lower the function again if a value has changed."""
        with self._lock:
            changed = [read for read in self.lowering.reads.values() if read.has_changed()]
            if changed:
                lowering = self._lower()
                if lowering.additions != self.lowering.additions:
                    self._refuse_loop_variables(changed)
                self._use(lowering)

    def _refuse_loop_variables(self, changed: Iterable[Read]) -> None:
        """Python would give every kernel the last value, where each is meant to have its own."""
        assigned = _assigned_in_loops(*self._definer) if self._definer else set()
        for read in changed:
            names = {getattr(x, "id", getattr(x, "attr", "")) for x in ast.walk(read.node)}
            if names & assigned:
                where = "is assigned in the loop that defined this kernel"
            elif read.code in self._told_apart:
                where = "had another value when this kernel's def ran again"
            else:
                continue
            raise CompileError(
                f"{ast.unparse(read.node)} {where}, so it is unclear which value is meant",
                self._source.span(read.node),
                "to keep the value, define the kernel in a function that takes it as a parameter; "
                "to vary it, make it a parameter of the kernel",
            )


# A typed function is traced to its `Captures` through the source of its span.
_LIVE: WeakValueDictionary[Source, Captures] = WeakValueDictionary()
# What the Python macros read while a program was made.
_READ_BY_MACROS: WeakKeyDictionary[ir.Program, dict[str, Read]] = WeakKeyDictionary()
# The kernels of one `def` that have found the same value in one place.
_PEERS: WeakValueDictionary[tuple[str, int, str], WeakSet[Captures]] = WeakValueDictionary()


def _assigned_in_loops(code: CodeType, offset: int) -> set[str]:
    """The variables and attributes that are assigned in the loops round an instruction."""
    steps = list(dis.get_instructions(code))
    loops = [(x.argval, x.offset) for x in steps if x.opcode in _JUMPS and x.argval <= offset]
    return {
        step.argval
        for step in steps
        if step.opname in ("STORE_NAME", "STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR")
        and any(start <= step.offset <= end and offset <= end for start, end in loops)
    }


def follow(module: BaseModule, program: Callable[[], ir.Program]) -> dict[str, Read]:
    """Bring a kernel of `module`, and all that it calls, up to date, and give what they read."""
    followed: list[Captures] = []
    by_macros: dict[str, Read] = {}
    pending = [module._captures] if module._captures else []
    has_retried = False
    while True:
        for captures in pending:
            captures.follow()
        followed += pending
        try:
            made, by_macros = _expanded(module, program)
        except CompileError:
            if has_retried or not _LIVE:
                break  # the caller meets the error when it asks for the program
            # The fault may lie in an old value, and with no program there is no telling whose.
            for captures in list(_LIVE.values()):
                with suppress(CompileError):
                    captures.follow()
            has_retried, pending = True, []
            continue
        spans = [*(each.span for each in made.functions.values()), *made.inlined]
        reached = dict.fromkeys(_LIVE.get(span.source) for span in spans)
        if not (pending := [each for each in reached if each and each not in followed]):
            break
    return by_macros | {code: x for each in followed for code, x in each.lowering.reads.items()}


def _expanded(
    module: BaseModule, program: Callable[[], ir.Program]
) -> tuple[ir.Program, dict[str, Read]]:
    """The program, made again if what its Python macros read has changed."""
    with macros_read() as reads:
        made = program()
        if any(read.has_changed() for read in _READ_BY_MACROS.get(made, {}).values()):
            module._code.namespace.changed()
            made = program()
    if reads:
        _READ_BY_MACROS[made] = reads
    return made, _READ_BY_MACROS.get(made, {})


def change_test(reads: dict[str, Read]) -> ChangeTest | None:
    """None if there are no values."""
    homes = {name: home for read in reads.values() for name, home in read.homes.items()}
    values = {code: read.value for code, read in reads.items()}
    return ChangeTest(values, homes, same) if reads else None
