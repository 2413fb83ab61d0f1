"""Decides with isl whether two passes of a loop can touch the same element.

The answer is exact where bounds, tests and subscripts are affine. Any other value is left
unconstrained, which can only add dependences.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cache, lru_cache
from typing import Any

from clcuda.lang.analysis.affine import Affine, Linearizer
from clcuda.lang.analysis.variables import (
    variables_changed,
    variables_declared,
)
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import OPPOSITE
from clcuda.lang.ir.types import INT, LONG
from clcuda.lang.passes.parallelize.accesses import Access, Accesses, Guard
from clcuda.lang.passes.parallelize.counted import Counted

Dependence = tuple[Access, Access]  # the earlier access, and the later
_ZERO = Affine({})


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
        self._varying = self._own | variables_changed(loop)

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
            places.append((system.indices[self._loop.index], [*map(system.form, access.indices)]))
        (first, lefts), (second, rights) = places
        system.constraints.append(_relation(first, order, second))
        system.constraints += [_relation(x, "=", y) for x, y in zip(lefts, rights, strict=False)]
        return not _is_empty(str(system))


def _relation(left: Affine, name: str, right: Affine = _ZERO) -> str:
    gap = left - right
    terms = "".join(f" {'+' if n > 0 else '-'} {abs(n)}*{term}" for term, n in gap.terms.items())
    return f"({gap.constant}{terms} {'!=' if name == '/=' else name} 0)"


def _either(test: str, then: str, otherwise: str) -> str:
    return f"(({test} and {then}) or ((not {test}) and {otherwise}))"


class _System(Linearizer):
    """Integer constraints in isl's notation. Each term is the name of one of its unknowns."""

    def __init__(self, varying: set[ir.Var]) -> None:
        self.constraints: list[str] = []
        self.indices: dict[ir.Var, Affine] = {}  # of the access that is being described
        self._varying = varying
        self._names: dict[Hashable, str] = {}

    def __str__(self) -> str:
        return f"{{ [{', '.join(self._names.values())}] : {' and '.join(self.constraints)} }}"

    def enter(self, guards: Sequence[Guard], own: bool = False) -> None:
        for guard in guards:
            if isinstance(guard, Counted):
                count, index = self.form(guard.count), self._unknown(None if own else guard.index)
                if own:
                    self.indices[guard.index] = index
                self.constraints += _relation(index, ">="), _relation(index, "<", count)
            else:
                self.constraints.append(f"{'' if guard[1] else 'not '}{self._test(guard[0])}")

    def opaque(self, value: ir.Expr, operands: list[Affine]) -> Affine:
        """A new unknown, with the constraints that define it where isl can state them."""
        match value, *operands:
            case (ir.Ref(_, var),) if var.space == "local" and var not in self._varying:
                return self.indices.get(var) or self._unknown(var)
            case (ir.Dimension(_, ir.Ref(_, var), axis),):
                self.constraints.append(_relation(extent := self._unknown((var, axis)), ">="))
                return extent
            case _ if value.type not in (INT, LONG):
                pass  # unsigned arithmetic wraps
            case (ir.Select(_, test, then, otherwise),):
                return self._chosen(self._test(test), self.form(then), self.form(otherwise))
            case ir.Op(_, "abs"), Affine() as x:
                return self._chosen(_relation(x, "<"), x * -1, x)
            case ir.Op(_, "min" | "max" as name), Affine() as x, Affine() as y:
                return self._chosen(_relation(x, "<" if name == "min" else ">", y), x, y)
            case ir.Op(_, name), Affine() as x, Affine(value=int(divisor)) if divisor > 0:
                if name in ("%floor-divide", "/", "mod", "rem"):
                    quotient = self._floor(x, divisor)
                    if name in ("/", "rem"):  # these round towards zero
                        upward = self._floor(x + (divisor - 1), divisor)
                        quotient = self._chosen(_relation(x, ">="), quotient, upward)
                    return x - quotient * divisor if name in ("mod", "rem") else quotient
        return self._unknown()

    def _unknown(self, key: Hashable = None) -> Affine:
        """With no key, a new one."""
        key = object() if key is None else key
        return Affine.of_term(self._names.setdefault(key, f"v{len(self._names)}"))

    def _floor(self, dividend: Affine, divisor: int) -> Affine:
        quotient = self._unknown()
        rest = dividend - quotient * divisor
        self.constraints += _relation(rest, ">="), _relation(rest - divisor, "<")
        return quotient

    def _chosen(self, test: str, then: Affine, otherwise: Affine) -> Affine:
        result = self._unknown()
        arms = _relation(result, "=", then), _relation(result, "=", otherwise)
        self.constraints.append(_either(test, *arms))
        return result

    def _test(self, test: ir.Expr) -> str:
        match test:
            case ir.Op(name="not"):
                return f"(not {self._test(test.args[0])})"
            case ir.Select():
                return _either(*map(self._test, (test.test, test.then, test.otherwise)))
            case ir.Op(args=(x, y)) if test.name in OPPOSITE and x.type in (INT, LONG):
                return _relation(self.form(x), test.name, self.form(y))
        return _relation(self.form(test), ">")
