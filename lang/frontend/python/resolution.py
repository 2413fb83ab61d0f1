"""What the Python objects that a kernel names stand for in the kernel language."""

from __future__ import annotations

import ast
import cmath
import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import product
from typing import Any, Protocol

from clcuda.lang.frontend.syntax.forms import Form, List, Number, Symbol
from clcuda.lang.frontend.syntax.prelude import PRELUDE
from clcuda.lang.ir.types import NAMED
from clcuda.lang.pickles import stored
from clcuda.lang.source import Span

_VECTOR_NAME = r"(int|float|double|real)[234]|(vector|matrix)-\w+(-[0-9]+)+"


@stored
@dataclass(frozen=True)
class TypeName:
    """A type as the language spells it. With a rank, it is a shaped array of that type."""

    name: str
    rank: int = 0
    is_object: bool = False  # a struct that is generic, or refers to arrays

    @property
    def is_vector(self) -> bool:
        return not self.rank and bool(re.fullmatch(_VECTOR_NAME, self.name))

    @property
    def is_struct(self) -> bool:
        """Whether it is one of the user's structs."""
        is_other = self.name in (*NAMED, "real") or self.name.endswith("*")
        return not (self.rank or self.is_vector or is_other)

    def form(self, span: Span) -> Form:
        name = Symbol(self.name, span)
        return call(span, "array", name, self.rank) if self.rank else name


@dataclass(frozen=True)
class Named:
    """A function, macro or variable of the language, or of the kernel's own namespace."""

    name: str
    is_built_in: bool = False

    def form(self, span: Span) -> Symbol:
        return Symbol(self.name, span, home=PRELUDE if self.is_built_in else None)


@dataclass(frozen=True)
class Typed:
    """A number, a tuple for a table, or a list for a vector or a matrix, of a known type."""

    type: str
    value: Any


@dataclass(frozen=True)
class ArrayFunction:
    """A function of the type checker's table, such as `np.sum`."""

    name: str


class Resolver(Protocol):
    """The Python objects around a function. Each method raises LookupError or TypeError."""

    spells_vectors: bool  # whether it has met `cu.Vector[T, 3]` where `cu.float3` would have done

    def find(self, name: str, called: bool) -> object:
        """The object that a free name has."""

    def attribute(self, owner: object, name: str) -> object: ...

    def item(self, owner: object, key: object) -> object: ...

    def note(self, node: ast.expr) -> None:
        """The kernel depends on the present value of `node`: a name, or a part of one."""

    def meaning(self, value: object) -> object:
        """A `Named`, `TypeName` or `Typed` for `value`, or a Python equivalent, or itself."""

    def function(self, value: object) -> Named | None:
        """The translation of a plain Python function; None for any other object."""

    def is_function(self, named: Named) -> bool:
        """Whether `named` is sure not to be a macro."""

    def parameter_type(self, name: str) -> TypeName | None:
        """The type that annotates a parameter, or "return"."""

    def default(self, name: str) -> object:
        """The default value of a parameter that has one."""

    def type_of(self, expression: str) -> TypeName:
        """The type that a Python expression gives."""


def prange(*bounds: Any) -> Any:
    """Like `range`, but in a kernel the passes of the loop run in parallel.

    Given a shape, it runs over tuples of indices, as `np.ndindex` does.
    """
    if len(bounds) == 1 and hasattr(bounds[0], "__prange__"):
        return bounds[0].__prange__()
    if len(bounds) == 1 and isinstance(bounds[0], Iterable):
        return product(*map(range, bounds[0]))
    return range(*bounds)


def lisp_name(name: str) -> str:
    """Distinct Python names stay distinct."""
    return name if name.startswith("_") else name.replace("_", "-")


def call(span: Span, head: str, *operands: Form | str | int | float) -> List:
    """A built-in form, whatever the user has defined under its name. A `str` is a symbol."""
    items = [
        x if isinstance(x, Form) else Symbol(x, span) if isinstance(x, str) else Number(x, span)
        for x in operands
    ]
    return List((Symbol(head, span, home=PRELUDE), *items), span)


_SAME_NAME = """
    sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan2 sinh cosh tanh asinh
    acosh atanh erf erfc lgamma hypot copysign ldexp isnan isinf isfinite fma"""
_Lowering = Callable[..., Form]


def _renamed(head: str, *first: str) -> _Lowering:
    return lambda span, *operands: call(span, head, *first, *operands)


def _on_reals(head: str, *first: float) -> _Lowering:
    """For the forms that would take a complex number, which the function of `math` does not."""
    return lambda span, *given: call(span, head, *first, *[call(span, "%real", x) for x in given])


def _on_floats(head: str) -> _Lowering:
    return lambda span, *given: call(span, head, *[_on_reals("*", 1.0)(span, x) for x in given])


def _on_complex(head: str) -> _Lowering:
    return lambda span, *operands: call(span, head, *[call(span, "complex", x) for x in operands])


_IN_CMATH = """
    sqrt exp log log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh phase isnan isinf
    isfinite"""
FUNCTIONS: dict[object, _Lowering] = {
    **{getattr(math, name): _on_reals(name) for name in _SAME_NAME.split() if hasattr(math, name)},
    **{getattr(cmath, name): _on_complex(name) for name in _IN_CMATH.split()},
    cmath.rect: _renamed("%rect"),
    cmath.polar: _renamed("%polar"),
    math.atan: _on_reals("atan"),
    math.gamma: _renamed("tgamma"),
    math.fabs: _on_floats("abs"),
    math.fmod: _on_floats("rem"),
    math.pow: _on_floats("expt"),
    math.degrees: _on_reals("*", 180 / math.pi),
    math.radians: _on_reals("*", math.pi / 180),
    math.floor: _renamed("%whole", ":floor"),
    math.ceil: _renamed("%whole", ":ceiling"),
    math.trunc: _renamed("%whole", ":truncate"),
    round: _renamed("%whole", ":round"),
    abs: _renamed("abs"),
    len: _renamed("length"),
    pow: _renamed("%power"),
    min: _renamed("%least"),
    max: _renamed("%greatest"),
}
