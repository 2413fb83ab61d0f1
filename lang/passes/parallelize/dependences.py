"""Decides with isl whether two passes of a loop can touch the same element.

The answer is exact where bounds, tests and subscripts are affine. Any other value is left
unconstrained, which can only add dependences.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cache, lru_cache
from typing import Any

from clcuda.lang.analysis.variables import (
    variables_addressed,
    variables_assigned,
    variables_declared,
)
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import BOOL, INT, LONG, Scalar
from clcuda.lang.passes.parallelize.accesses import Access, Accesses, Guard
from clcuda.lang.passes.parallelize.counted import Counted

Dependence = tuple[Access, Access]  # the earlier access, and the later
_COMPARISONS = {"<": "<", ">": ">", "<=": "<=", ">=": ">=", "=": "=", "/=": "!="}


@cache
def require_isl() -> Any:
    try:
        import islpy
    except ImportError:
        message = 'parallelize needs islpy: run pip install ".[parallelize]" in a clone of clcuda'
        raise ModuleNotFoundError(message, name="islpy") from None
    return islpy


@lru_cache(maxsize=4096)
def _is_empty(text: str) -> bool:
    return bool(require_isl().Set(text).is_empty())


class Dependences:
    """Among the passes of `loop`, within one pass of each of the loops `around` it."""

    def __init__(self, accesses: Accesses, loop: Counted, around: Sequence[Guard]) -> None:
        self._accesses = accesses
        self._loop = loop
        self._around = around
        self._own = variables_declared(loop)
        self._varying = self._own | variables_assigned(loop) | variables_addressed(loop)

    def shared(self, body: Sequence[ir.Node]) -> list[Access]:
        """The accesses of part of the loop's body to what is not private to a pass."""
        found = self._accesses.of(body, (self._loop,))
        return [access for access in found if access.storage not in self._own]

    def first(self, earlier: list[Access], later: list[Access], order: str) -> Dependence | None:
        """A dependence between passes whose numbers compare as `order`, "<" or "<="."""
        pairs = ((a, b) for a in earlier for b in later if a.may_meet(b))
        return next((pair for pair in pairs if self._meet(*pair, order)), None)

    def _meet(self, earlier: Access, later: Access, order: str) -> bool:
        system = _System(self._varying)
        system.enter(self._around)
        places = []
        for access in (earlier, later):
            system.indices = {}
            system.enter(access.guards, own=True)
            number = system.indices[self._loop.index]
            places.append((number, [system.value(index) for index in access.indices]))
        (first, lefts), (second, rights) = places
        system.constraints.append(f"{first} {order} {second}")
        system.constraints += [f"{x} = {y}" for x, y in zip(lefts, rights, strict=False)]
        return not _is_empty(str(system))


class _System:
    """Integer constraints in isl's notation."""

    def __init__(self, varying: set[ir.Var]) -> None:
        self.constraints: list[str] = []
        self.indices: dict[ir.Var, str] = {}  # of the access that is being described
        self._varying = varying
        self._names: dict[Hashable, str] = {}

    def __str__(self) -> str:
        return f"{{ [{', '.join(self._names.values())}] : {' and '.join(self.constraints)} }}"

    def _name(self, key: Hashable = None) -> str:
        """With no key, a new unknown."""
        return self._names.setdefault(object() if key is None else key, f"v{len(self._names)}")

    def enter(self, guards: Sequence[Guard], own: bool = False) -> None:
        for guard in guards:
            if isinstance(guard, Counted):
                count, index = self.value(guard.count), self._name(None if own else guard.index)
                if own:
                    self.indices[guard.index] = index
                self.constraints.append(f"0 <= {index} < {count}")
            else:
                self.constraints.append(f"{'' if guard[1] else 'not '}{self._test(guard[0])}")

    def value(self, value: ir.Expr) -> str:
        """One name, so that every formula stays flat."""
        if value.type not in (INT, LONG) and not isinstance(value, ir.Const | ir.Ref):
            return self._name()  # unsigned arithmetic wraps
        match value:
            case ir.Const():
                return self._defined(str(int(value.value)))
            case ir.Ref(var=var) if var.space == "local" and var not in self._varying:
                return self.indices.get(var) or self._name(var)
            case ir.Dimension(array=ir.Ref(var=var)):
                self.constraints.append(f"{self._name((var, value.axis))} >= 0")
                return self._name((var, value.axis))
            case ir.Cast(value=inner) if _widens(inner, value):
                return self.value(inner)
            case ir.Select():
                test = self._test(value.test)
                return self._chosen(test, self.value(value.then), self.value(value.otherwise))
            case ir.Op(name="%negate"):
                return self._defined(f"-{self.value(value.args[0])}")
            case ir.Op(name="abs"):
                x = self.value(value.args[0])
                return self._chosen(f"({x} < 0)", f"-{x}", x)
            case ir.Op(args=(left, right)) if left.type == value.type:
                return self._binary(value.name, left, right)
        return self._name()

    def _binary(self, name: str, left: ir.Expr, right: ir.Expr) -> str:
        if name == "*" and isinstance(left, ir.Const):
            left, right = right, left
        x = self.value(left)
        if name in ("+", "-"):
            return self._defined(f"{x} {name} {self.value(right)}")
        if name in ("min", "max"):
            y = self.value(right)
            return self._chosen(f"({x} {'<' if name == 'min' else '>'} {y})", x, y)
        if not isinstance(right, ir.Const):
            return self._name()
        factor = int(right.value)
        if name == "*":
            return self._defined(f"{factor}*{x}")
        if factor <= 0 or name not in ("%floor-divide", "mod", "/", "rem"):
            return self._name()
        quotient = self._defined(f"floor({x}/{factor})")
        if name in ("/", "rem"):
            quotient = self._chosen(f"({x} >= 0)", quotient, f"ceil({x}/{factor})")
        return self._defined(f"{x} - {factor}*{quotient}") if name in ("mod", "rem") else quotient

    def _defined(self, formula: str) -> str:
        self.constraints.append(f"{(name := self._name())} = {formula}")
        return name

    def _chosen(self, test: str, then: str, otherwise: str) -> str:
        name = self._name()
        either = f"({test} and {name} = {then}) or ((not {test}) and {name} = {otherwise})"
        self.constraints.append(f"({either})")
        return name

    def _test(self, test: ir.Expr) -> str:
        match test:
            case ir.Const():
                return "(0 = 0)" if test.value else "(0 = 1)"
            case ir.Ref():
                return f"({self.value(test)} > 0)"
            case ir.Op(name="not"):
                return f"(not {self._test(test.args[0])})"
            case ir.Select():
                choice, then, otherwise = map(self._test, (test.test, test.then, test.otherwise))
                return f"(({choice} and {then}) or ((not {choice}) and {otherwise}))"
            case ir.Op(args=(x, y)) if test.name in _COMPARISONS and x.type in (INT, LONG):
                return f"({self.value(x)} {_COMPARISONS[test.name]} {self.value(y)})"
        return f"({self._name()} > 0)"


def _widens(inner: ir.Expr, cast: ir.Expr) -> bool:
    assert isinstance(inner.type, Scalar) and isinstance(cast.type, Scalar)
    return inner.type != BOOL and inner.type.is_integer and inner.type.size < cast.type.size
