"""Structured control flow under a mask. The same rules serve a gang's lanes and a block's gangs.

Uniform branches and jumps stay branches. A divergent `Exit` instead switches its threads off and
parks them in its label's slot until the construct ends. Code runs only while some thread is on.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from clcuda.lang.analysis.variance import Level
from clcuda.lang.codegen.llvm.analysis.nodes import Unpolled, Versioned
from clcuda.lang.codegen.llvm.analysis.waiting import awaited
from clcuda.lang.codegen.llvm.builder import Reg
from clcuda.lang.codegen.llvm.emit.expressions import Expressions
from clcuda.lang.codegen.llvm.emit.watchdog import Watchdog
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.inlined import Exit, Label, Repeat, Scope

_MAX_NESTED_GUARDS = 4
_ALIGNED = '!"llvm.loop.align", i32 32'


@dataclass
class Destination:
    """`direct` is the basic block to jump to, unless threads leave one by one."""

    direct: str | None
    parked: Reg | None


def _is_tail(test: ir.Expr) -> bool:
    """Whether it picks the lanes for a loop's last passes, which are never all of them."""
    return isinstance(test, ir.Op) and test.name == "<" and isinstance(test.args[0], ir.Coordinate)


class Flow(ABC):
    uniform: Level  # the highest level at which all threads under this flow's mask agree
    gangs = 1  # about how many run each statement

    def __init__(self, expressions: Expressions) -> None:
        self.expressions = expressions
        self.cx = expressions.cx
        self.b = expressions.b
        self.destinations: dict[Label, Destination] = {}

    @property
    @abstractmethod
    def mask(self) -> Reg | None:
        """The threads that are on; None when all are."""

    @mask.setter
    @abstractmethod
    def mask(self, mask: Reg | None) -> None: ...

    @property
    @abstractmethod
    def everyone(self) -> Reg: ...

    @abstractmethod
    def condition(self, test: ir.Expr) -> Reg:
        """The threads for which `test` holds; any value for those that are off."""

    @abstractmethod
    def guarded(self, mask: Reg, body: ir.Body) -> Iterator[None]:
        """Gives one or more turns to write `body` under `mask`, which may be empty."""

    @abstractmethod
    def simple(self, node: Any) -> None: ...

    def if_coherent(self, test: ir.Expr, value: bool, body: ir.Body) -> Iterator[bool]:
        """Gives True if `body` deserves a copy for when all threads find `value`; then False."""
        yield False

    def arranged(self, body: ir.Body) -> ir.Body:
        return body

    @property
    def active(self) -> Reg:
        return self.mask or self.everyone

    def may_deactivate(self, *code: ir.Node) -> bool:
        """Whether threads that enter `code` may be switched off when it ends."""
        exits = self.cx.usage.of_body(code).exits
        return any(self.destinations[label].direct is None for label in exits)

    def new_slot(self) -> Reg:
        self.b.store(self.everyone.like(0), slot := self.b.slot(self.everyone))
        return slot

    def _park(self, slot: Reg | None) -> None:
        if slot:
            self.b.store(self.b.op("or", self.b.load(self.everyone, slot), self.active), slot)

    def resume(self, slot: Reg | None, entered: Reg | None) -> None:
        self.mask = self.b.load(self.everyone, slot) if slot else entered

    def body(
        self, body: ir.Body, end: Reg | None = None, again: tuple[str, Reg] | None = None
    ) -> None:
        """Write `body`, and park the threads that reach its end in `end`.

        With `again`, a loop's first block and mask slot, those threads go round instead.
        """
        after = self.b.label("rest")
        self._run(self.arranged(body), end, again, after, depth=0)
        self.b.begin(after)

    def _run(
        self, body: ir.Body, end: Reg | None, again: tuple[str, Reg] | None, after: str, depth: int
    ) -> None:
        b = self.b
        for position, node in enumerate(body):
            self._statement(node)
            if isinstance(node, Exit):
                return
            if not self.may_deactivate(node):
                continue
            rest = body[position + 1 :]
            if rest and depth < _MAX_NESTED_GUARDS:
                for _ in self.guarded(self.active, rest):
                    self._run(rest, end, again, after, depth + 1)
                return
            if rest:
                b.jump_unless(b.any(self.active), after)
        self._park(end)
        if again:
            if self.mask:  # a cheap body runs even when no thread is left
                b.jump_unless(b.any(self.active), after)
            b.store(self.active, again[1])
            b.jump(again[0])

    def _statement(self, node: Any) -> None:
        if isinstance(node, ir.If):
            self._branch(node)
        elif isinstance(node, Scope | Repeat):
            self._labelled(node)
        elif isinstance(node, Exit):
            destination = self.destinations[node.label]
            self._park(destination.parked)
            if destination.direct:
                self.b.jump(destination.direct)
        else:
            self.simple(node)

    def _branch(self, node: ir.If) -> None:
        b, entered = self.b, self.mask
        end = self.new_slot() if self.may_deactivate(node) else None
        if self.cx.variances.of(node.test).level <= self.uniform:
            is_versioned = isinstance(node, Versioned)
            for chosen in b.either(self.expressions.scalar(node.test), is_versioned or None):
                self.mask = entered
                with self.cx.as_fallback(is_versioned and not chosen):
                    self.body(node.then if chosen else node.otherwise, end)
        elif self.cx.unit.is_one_gang and _is_tail(node.test):
            with self.cx.as_fallback(True):
                self._diverge(node, end)
        else:
            is_loop_test = len(node.then) == 1 and isinstance(node.then[0], Exit)
            note = (
                "threads leave here at different times" if is_loop_test else "this branch diverges"
            )
            self.cx.unit.notes[node.span, note] = None
            for coherent in self.if_coherent(node.test, True, node.then):
                self.mask = entered
                if coherent:
                    self.body(node.then, end)
                else:
                    self._diverge(node, end)
        self.resume(end, entered)

    def _diverge(self, node: ir.If, end: Reg | None) -> None:
        b, entered, test = self.b, self.mask, self.condition(node.test)
        for arm, taken in ((node.then, test), (node.otherwise, b.invert(test))):
            mask = b.op("and", entered, taken) if entered else taken
            if arm or end:
                for _ in self.guarded(mask, arm):
                    self.body(arm, end)

    def repeat(self, node: Repeat) -> None:
        b, entered = self.b, self.mask
        fuel = self.cx.usage.of(node).size * self.gangs
        watched = filter(self.cx.usage.is_load, awaited(node, self.cx.usage))
        load: Any = next(watched, None)
        watchdog = load and Watchdog(self.cx, load.span)
        b.store(self.active, slot := b.slot(self.everyone))

        def begin_passes() -> str:
            """Gives the way round. The code outside pays for the first pass, so LLVM can rotate."""
            b.jump(top := b.label("repeat"))
            b.begin(again := b.label("again"))
            if not isinstance(node, Unpolled):
                self.cx.burn(fuel)
            if self.cx.layout.lanes == 1:  # a loop of a few instructions is bound by their fetching
                b.end(f"br label %{top}{b.loop_hint(_ALIGNED)}")
            b.begin(top)
            return again

        again = begin_passes()
        # While the loop's test is the only way to lose a thread, and loses none, nothing is masked.
        turns: Iterable[bool] = [False]
        match node.body:
            case (ir.If(test, (Exit(),), ()) as first, *rest) if self.may_deactivate(first):
                if not entered and not self.may_deactivate(*rest):
                    turns = self.if_coherent(test, False, node.body[1:])
        for coherent in turns:
            if not coherent:
                again = begin_passes()
            self.resume(slot if self.may_deactivate(*node.body) and not coherent else None, entered)
            if watchdog:
                watchdog.count_pass()
            self.body(node.body[coherent:], None, (again, slot))

    def _labelled(self, node: Scope | Repeat) -> None:
        b, entered = self.b, self.mask
        after = b.label("exit")
        direct = self.cx.variances.labels[node.label] <= self.uniform
        parked = self.new_slot() if self.may_deactivate(node) else None
        self.destinations[node.label] = Destination(after if direct else None, parked)
        if isinstance(node, Scope):
            self.body(node.body, parked)
        else:
            self.repeat(node)
        b.begin(after)
        self.resume(parked, entered)
