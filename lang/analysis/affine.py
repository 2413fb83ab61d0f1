"""Integer expressions as affine forms: a constant, plus whole multiples of terms.

What counts as a term is up to the user of `Linearizer`: a variable, a thread's coordinate, the
number of a loop's pass, or a value that nothing is known about.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from itertools import product
from typing import Any

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.constants import evaluate, integer
from clcuda.lang.ir.types import Scalar, Type, is_integer
from clcuda.lang.ir.walk import children


class Unknown:
    """A term that equals no other: what `value` was, the one time that it was evaluated."""

    def __init__(self, value: ir.Expr) -> None:
        self.value = value


class Affine:
    """`terms` gives each term's coefficient, which is never zero. A form is not changed."""

    __slots__ = ("constant", "terms")

    def __init__(self, terms: Mapping[Any, int], constant: int = 0) -> None:
        self.terms: dict[Any, int] = {term: n for term, n in terms.items() if n}
        self.constant = constant

    @staticmethod
    def of_term(term: Hashable) -> Affine:
        return Affine({term: 1})

    @property
    def value(self) -> int | None:
        """The constant, if that is all there is."""
        return None if self.terms else self.constant

    def __add__(self, other: Affine | int) -> Affine:
        if isinstance(other, int):
            return Affine(self.terms, self.constant + other)
        ours, theirs = self.terms, other.terms
        terms = {term: ours.get(term, 0) + theirs.get(term, 0) for term in ours | theirs}
        return Affine(terms, self.constant + other.constant)

    def __sub__(self, other: Affine | int) -> Affine:
        return self + other * -1

    def __mul__(self, factor: int) -> Affine:
        return Affine({term: n * factor for term, n in self.terms.items()}, self.constant * factor)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Affine):
            return NotImplemented
        return self.terms == other.terms and self.constant == other.constant

    def __hash__(self) -> int:
        return hash((frozenset(self.terms.items()), self.constant))

    def __repr__(self) -> str:
        return f"Affine({self.terms}, {self.constant})"


def multiplied(left: Affine, right: Affine) -> Affine:
    """The product of two polynomials: forms in which each term is a sorted tuple of factors."""
    result = left * right.constant + Affine(right.terms) * left.constant
    for (ours, m), (theirs, n) in product(left.terms.items(), right.terms.items()):
        result += Affine({tuple(sorted(ours + theirs, key=id)): m * n})
    return result


def weights(node: ir.Op, constants: Sequence[int | None]) -> tuple[int, ...] | None:
    """What an integer operation multiplies each operand by before it adds them, if that is all.

    `constants` has the value of each operand that is known.
    """
    match node.name, *constants:
        case "+", _, _:
            return 1, 1
        case "-", _, _:
            return 1, -1
        case "%negate", _:
            return (-1,)
        case "*", _, int(factor):
            return factor, 0
        case "*", int(factor), _:
            return 0, factor
        case "shl", _, int(count) if isinstance(node.type, Scalar) and 0 <= count < node.type.bits:
            return 1 << count, 0
    return None


def slope(node: ir.Op, slopes: Sequence[int]) -> int | None:
    """How far `node` moves, wrapping aside, when its operands move by `slopes`."""
    found = weights(node, [integer(arg) for arg in node.args])
    return None if found is None else sum(n * each for n, each in zip(found, slopes, strict=True))


def is_word(type_: Type) -> bool:
    """Whether a type is an integer that has arithmetic: int, uint, long or ulong."""
    return isinstance(type_, Scalar) and type_.is_integer and type_.size >= 4


def is_lossless(cast: ir.Cast) -> bool:
    """Whether a cast is between integers, and keeps every value."""
    source, to = cast.value.type, cast.type
    assert isinstance(source, Scalar) and isinstance(to, Scalar)
    if not (source.is_integer and to.is_integer):
        return False
    return to.limits[0] <= source.limits[0] and source.limits[1] <= to.limits[1]


class Linearizer:
    """Finds forms. A subclass says what its terms are, and may know better what can wrap."""

    def form(self, value: ir.Expr) -> Affine:
        """A form that equals `value` exactly."""
        if (number := integer(value)) is not None:
            return Affine({}, number)
        if not (isinstance(value, ir.Op | ir.Cast) and is_integer(value.type)):
            return self.opaque(value, [])
        parts: list[Any] = children(value)
        if not parts or not all(is_integer(part.type) for part in parts):
            return self.opaque(value, [])
        operands = [self.form(part) for part in parts]
        found = operands[0] if isinstance(value, ir.Cast) else applied(value, operands)
        if found is None or not self.is_exact(value, found):
            return self.opaque(value, operands)
        return found

    def opaque(self, value: ir.Expr, operands: list[Affine]) -> Affine:
        """The form of what is no sum of its `operands`, which are given if all are integers."""
        return Affine.of_term(Unknown(value))

    def is_exact(self, value: ir.Op | ir.Cast, form: Affine) -> bool:
        """Whether `value` cannot have wrapped. Signed arithmetic is trusted not to overflow."""
        assert isinstance(value.type, Scalar)
        if form.value is not None:
            return value.type.wrap(form.value) == form.value
        if isinstance(value, ir.Cast):
            return is_lossless(value)
        return value.type.kind == "signed" and value.name != "shl"


def applied(node: ir.Op, operands: list[Affine]) -> Affine | None:
    """The form of an operation's exact result, if it has one."""
    constants = [operand.value for operand in operands]
    if found := weights(node, constants):
        return sum((x * n for x, n in zip(operands, found, strict=True)), Affine({}))
    known = [constant for constant in constants if constant is not None]
    if len(known) < len(operands) or node.name in ("shl", "shr"):  # a count may be oversized
        return None
    result = evaluate(node.name, known)
    return None if result is None else Affine({}, int(result))
