"""The values that a Python kernel takes from outside itself, and how it follows their changes.

They are compiled in as constants. Each launch tests that they are still the same, and a function
whose values have changed is lowered again.
"""

from __future__ import annotations

import ast
import copy
import dis
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from types import CellType, CodeType, FrameType
from typing import Any, NamedTuple
from weakref import WeakSet, WeakValueDictionary

import numpy as np

from clcuda.api.locks import ProcessLock
from clcuda.api.program.definitions import Addition
from clcuda.api.program.linking import BaseModule
from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.python.source import FunctionSource
from clcuda.lang.ir import nodes as ir
from clcuda.lang.source import Source

_COMPARED_BY_VALUE = (int, float, str, bytes, np.generic, np.dtype)
_JUMPS = frozenset(dis.hasjrel)

_TEST = """
        if (now := {code}) is not v{n}:
            if not same(now, v{n}):
                return True
            v{n} = now"""
_HAS_CHANGED = """
def has_changed():
    global {names}
    try:{tests}
    except Exception:
        return True
    return False
"""


class Read(NamedTuple):
    """An expression such as `config.step`, and the value that it had.

    `code` evaluates it anywhere, given `homes`: the cells and the dicts that hold its variables.
    """

    node: ast.expr
    code: str
    homes: dict[str, object]
    value: Any

    @classmethod
    def of(
        cls, node: ast.expr, cells: Mapping[str, CellType], globals_: Mapping[str, Any]
    ) -> Read | None:
        """None if `node` names what is neither a global nor a variable of an outer function."""
        homes: dict[str, object] = {}

        class Qualifier(ast.NodeTransformer):
            def visit_Name(self, name: ast.Name) -> ast.Name:
                home = cells.get(name.id, globals_)
                homes[holder := f"home{id(home)}"] = home
                return ast.Name(
                    holder + (f"[{name.id!r}]" if home is globals_ else ".cell_contents")
                )

        code = ast.unparse(Qualifier().visit(copy.deepcopy(node)))
        try:
            return cls(node, code, homes, eval(code, {}, homes))
        except (LookupError, ValueError):
            return None

    def has_changed(self) -> bool:
        try:
            return not _same(eval(self.code, {}, self.homes), self.value)
        except Exception:  # lowering again explains it
            return True


def _same(new: Any, old: Any) -> bool:
    """Whether the two give a kernel the same constant."""
    if new is old or type(new) is not type(old):
        return new is old
    if isinstance(old, tuple):
        return len(new) == len(old) and all(map(_same, new, old))
    if isinstance(old, float | np.floating) and (old == 0 or old != old):
        return float(new).hex() == float(old).hex()
    if isinstance(old, np.ndarray):  # its bytes have a `Read` of their own
        return bool(new.dtype == old.dtype and new.shape == old.shape)
    return isinstance(old, _COMPARED_BY_VALUE) and bool(new == old)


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
        definer: FrameType,
    ) -> None:
        self._module, self._lower, self._source = module, lower, source
        self._definer = definer.f_code, definer.f_lasti
        self._lock = ProcessLock()
        self._use(lower())
        self._first = self.lowering.reads
        self._told_apart: set[str] = set()  # the reads that a later run of the `def` found changed
        if self._first:
            module._captures = _LIVE[source.text] = self
        self._peers = [self._meet_earlier(code) for code in self._first]

    def _meet_earlier(self, code: str) -> WeakSet[Captures]:
        """Join the kernels of the same `def` that made a read, and tell those that differ."""
        text = self._source.text
        peers = _PEERS.setdefault((text.name, text.first_line, code), WeakSet())
        for earlier in list(peers):
            if not _same(self._first[code].value, earlier._first[code].value):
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
        assigned = _assigned_in_loops(*self._definer)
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


def follow(module: BaseModule, program: Callable[[], ir.Program]) -> list[Captures]:
    """Bring a kernel of `module`, and all that it calls, up to date, and give their captures."""
    followed: list[Captures] = []
    pending = [module._captures] if module._captures else []
    has_retried = False
    while _LIVE:
        for captures in pending:
            captures.follow()
        followed += pending
        try:
            functions = program().functions.values()
        except CompileError:
            if has_retried:
                break  # the caller meets the error when it asks for the program
            # The fault may lie in an old value, and with no program there is no telling whose.
            for captures in list(_LIVE.values()):
                with suppress(CompileError):
                    captures.follow()
            has_retried, pending = True, []
            continue
        reached = dict.fromkeys(_LIVE.get(function.span.source) for function in functions)
        if not (pending := [each for each in reached if each and each not in followed]):
            break
    return followed


def change_test(followed: Iterable[Captures]) -> Callable[[], bool] | None:
    """A quick function that says whether any value has changed; None if there are no values."""
    reads = {code: read for each in followed for code, read in each.lowering.reads.items()}
    if not reads:
        return None
    scope: dict[str, Any] = {"same": _same}
    for n, read in enumerate(reads.values()):
        scope |= {f"v{n}": read.value, **read.homes}
    source = _HAS_CHANGED.format(
        names=", ".join(f"v{n}" for n in range(len(reads))),
        tests="".join(_TEST.format(code=code, n=n) for n, code in enumerate(reads)),
    )
    exec(compile(source, "<captured values>", "exec"), scope)
    has_changed: Callable[[], bool] = scope["has_changed"]
    return has_changed
