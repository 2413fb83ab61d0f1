"""Facts about a whole program that are needed before any of it is written."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import TypeVar

from clcuda.lang import limits
from clcuda.lang.analysis.alias import racing_places, root_of
from clcuda.lang.analysis.effects import accesses
from clcuda.lang.errors import CompileError
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.types import Array, FixedArray, Scalar, Struct, round_up
from clcuda.lang.ir.walk import variable_of, walk

T = TypeVar("T")

_PARAMETER_BYTES = 32764


def through_calls(own: Mapping[str, set[T]], calls: Mapping[str, list[str]]) -> dict[str, set[T]]:
    """Each function's own items, with those of every function that it reaches."""
    reached = {name: set(items) for name, items in own.items()}
    size = -1
    while size != (size := sum(map(len, reached.values()))):
        for name, callees in calls.items():
            reached[name].update(*(reached[callee] for callee in callees))
    return reached


def callees(function: ir.Function) -> list[str]:
    found = (node.function for node in walk(function.body) if isinstance(node, ir.Call))
    return list(dict.fromkeys(found))


def _holder(place: ir.Expr) -> ir.Expr:
    """The variable's `Ref` that holds a place, or else the element that a pointer leads to."""
    while True:
        if isinstance(place, ir.Field):
            place = place.value
        elif isinstance(place, ir.Index) and isinstance(place.base.type, FixedArray):
            place = place.base
        else:
            return place


def _is_local(holder: ir.Expr) -> bool:
    return isinstance(holder, ir.Ref) and holder.var.space == "local"


class Survey:
    def __init__(self, program: ir.Program) -> None:
        self.uses: Counter[ir.Var] = Counter()
        self.changed: set[ir.Var | None] = set()  # assigned, or pointed to
        self._entry = program.entry
        self._points_to_locals = False
        self._effects: set[str] = set()  # the built-ins by which threads meet
        self._racing = racing_places(program)
        self._declared: dict[ir.Var, ir.Let] = {}
        self.calls = {name: callees(function) for name, function in program.functions.items()}
        mentioned = {name: self._read(function) for name, function in program.functions.items()}
        self.changed.update(map(variable_of, self._racing))  # by another launch, if not by this
        self.restricted = self._restricted(program)
        self.constants = {
            item.var
            for item in program.globals
            if "constant" in item.qualifiers and item.var not in self.changed
        }
        self.pointed = [
            item.var
            for item in program.globals
            if item.var.space == "global" and item.var not in self.constants
        ]
        # The globals that each function takes a pointer to, after its own parameters.
        self.passed = {
            name: [var for var in self.pointed if var in reached]
            for name, reached in through_calls(mentioned, self.calls).items()
        }
        self._check_sizes(program)

    def racing_type(self, place: ir.Expr) -> Scalar | Struct | None:
        """The type of a place that other threads may use meanwhile; None for any other node."""
        if root_of(place) in self._racing and isinstance(place.type, Scalar | Struct):
            return place.type
        return None

    def _restricted(self, program: ir.Program) -> set[ir.Var]:
        """The parameters declared `restrict` that can be so in C.

        There the word also promises that no other thread changes the memory, so a load may be kept
        across a barrier. Where threads meet, that holds only of what the launch never writes; and
        with a fence or a flag, even that may be another launch's to write.
        """
        functions = program.functions.values()
        declared = {var for f in functions for var in f.declarations.get("restrict", ())}
        if self._racing or self._effects & {"threadfence", "atomic-load"}:
            return set()
        if declared and self._effects:
            return declared.intersection(program.entry.params) - accesses(program).written
        return declared

    def may_be_local(self, pointer: ir.Expr) -> bool:
        if not self._points_to_locals:
            return False
        if isinstance(pointer, ir.Address):
            holder = _holder(pointer.place)
            if not isinstance(holder, ir.Index):
                return _is_local(holder)
            return not isinstance(holder.base.type, Array) and self.may_be_local(holder.base)
        var = variable_of(pointer)
        return var not in self._entry.params or var in self.changed

    def _read(self, function: ir.Function) -> set[ir.Var]:
        mentioned = set()
        for node in walk(function.body):
            if isinstance(node, ir.Ref):
                self.uses[node.var] += 1
                if node.var.space == "global":
                    mentioned.add(node.var)
            elif isinstance(node, ir.Op) and BUILTINS[node.name].effect:
                self._effects.add(node.name)
            elif isinstance(node, ir.Let):
                self._declared[node.var] = node
            elif isinstance(node, ir.Assign | ir.Address):
                self.changed.add(variable_of(node.place))
                if isinstance(node, ir.Address) and _is_local(_holder(node.place)):
                    self._points_to_locals = True
        return mentioned

    def _check_sizes(self, program: ir.Program) -> None:
        variables = [*(item.var for item in program.globals), *self._declared]
        self._check_total(
            [var for var in variables if var.space == "shared"],
            limits.SHARED_BYTES,
            "shared memory of fixed size",
            "make the arrays smaller",
        )
        self._check_total(
            list(self._entry.params), _PARAMETER_BYTES, "parameters", "pass a pointer instead"
        )

    def _check_total(self, variables: list[ir.Var], limit: int, what: str, hint: str) -> None:
        total = 0
        for var in variables:
            if isinstance(var.type, Array):
                total = round_up(total, 8) + 8 + 16 * var.type.rank
            else:
                total = round_up(total, getattr(var.type, "align", 1))
                total += getattr(var.type, "size", 0)
            if total > limit:
                span = self._declared[var].span if var in self._declared else var.span
                message = f"{var.name} brings the {what} to {total} bytes; CUDA allows {limit}"
                raise CompileError(message, span, hint)
