"""What a dialect of C tells the printer: a table of built-ins, and how it spells the rest."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence

from clcuda.lang.codegen.c.code import Code, call
from clcuda.lang.codegen.c.names import words
from clcuda.lang.codegen.c.unit import Unit
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import FLOAT, Scalar, Type

# A function's name; or one for each type of the first operand, by the type's name; or the lines of
# a helper function of `a`, `b` and `c`. `{f}` stands for f on floats, `{ll}` for ll on 64 bits,
# and `{T}` and `{bits}` for the first operand's type and width.
Spelling = str | dict[str, str] | tuple[str, ...]

_SAME_NAMES = """
    sqrt rsqrt cbrt hypot copysign fma ldexp exp exp2 exp10 expm1 log log2 log10 log1p sin cos tan
    asin acos atan atan2 sinh cosh tanh asinh acosh atanh erf erfc lgamma tgamma
"""
# The built-ins on floats that every dialect's library has, with their names for doubles.
MATHS = {name: name for name in _SAME_NAMES.split()} | {
    "ffloor": "floor", "fceiling": "ceil", "ftruncate": "trunc", "fround": "rint", "expt": "pow",
    "rem": "fmod",
}  # fmt: skip


class Dialect(Unit):
    """One object writes one translation unit."""

    builtins: Mapping[str, Spelling]  # all but C's operators and what is written with them
    zeros: str  # the initialiser that clears a struct or an array
    parameter_bytes: int  # the most that a kernel's parameters may take
    pointer_bytes = 8  # what each pointer takes of that
    function_suffix = ""  # keeps the program's functions apart from the dialect's own
    has_operators = False  # whether operators can be defined on structs

    def builtin(self, name: str, result: Type, types: Sequence[Type], args: Sequence[Code]) -> Code:
        """The built-in `name` by its row in the table, on operands of `types`."""
        spelling, facts = self.builtins[name], {}
        if types and isinstance(kind := types[0], Scalar):
            facts = {"f": "f" * (kind == FLOAT), "ll": "ll" * (kind.bits == 64)}
            facts |= {"T": self.spell(kind), "bits": str(kind.bits)}
            spelling = (
                kind.spelling(spelling, self.name) if isinstance(spelling, dict) else spelling
            )
        if isinstance(spelling, str):
            return call(spelling.format(**facts), *args)
        params = dict(zip("abc", types, strict=False))
        body = (line.format(**facts) for line in spelling)
        return call(self.helper(result, "_".join(words(name)), params, *body), *args)

    def type_of(self, value: ir.Expr) -> Type:
        """The type to declare for `value`; a dialect with address spaces adds them here."""
        return value.type

    def loaded(self, node: ir.Expr, code: Code) -> Code:
        """The value of `node`, for a dialect in which memory holds it in another form."""
        return code

    def quicker(self, name: str, lines: Sequence[str]) -> Sequence[str]:
        """The body of a helper on floats: `lines`, or one with the hardware's own instruction."""
        return lines

    def rounding(self, node: ir.Op, target: Scalar) -> str | None:
        """The function, if any, that does both a built-in such as `ffloor` and a cast after it."""
        return None

    def fail(self, node: ir.Assert, function: str) -> Code:
        """The call for a failed assertion, in a dialect that leaves any in its programs."""
        raise NotImplementedError

    @abstractmethod
    def coordinate(self, node: ir.Coordinate) -> Code: ...

    @abstractmethod
    def array_element(self, array: Code, kind: Type, indices: Sequence[Code]) -> Code:
        """The place in a shaped array, whose elements are of type `kind`."""

    @abstractmethod
    def convert(self, value: Code, source: Scalar, target: Scalar) -> Code:
        """What a cast cannot do: a float to an integer, a float to a half, a half to a float."""

    @abstractmethod
    def cooperate(self, node: ir.Op, args: Sequence[Code]) -> Code:
        """An atomic update, a fence, a barrier or a warp operation."""

    @abstractmethod
    def shared(self, kind: Type, name: str) -> str:
        """The declaration of a variable in shared memory."""

    @abstractmethod
    def dynamic_shared(self) -> Code:
        """The start of the shared memory that a launch sizes."""

    @abstractmethod
    def kernel_head(self, name: str, entry: ir.Function, parameters: Sequence[str]) -> str: ...

    def receive(self, kind: Type, name: str, is_restricted: bool) -> tuple[list[str], list[str]]:
        """The kernel's parameters for one argument, and the statements that make `name` of them."""
        return [self.declare(kind, "__restrict__ " * is_restricted + name)], []
