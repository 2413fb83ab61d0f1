"""Arithmetic, comparison and bit operations."""

from typing import Any

from clcuda.lang.ir.builtins.row import FLAT, NO_RULE, STRUCTURAL, Builtin, Signatures, alike
from clcuda.lang.ir.types import (
    BOOL,
    DOUBLE,
    FLOAT,
    INT,
    INTEGERS,
    LONG,
    NUMBERS,
    REALS,
    UINT,
    VECTORS,
    Type,
    Vector,
)


class _Fieldwise(dict[tuple[Type, ...], Type]):
    """Signatures on numbers, and on vectors of any shape, of which only CUDA's are listed.

    Each pattern has a letter for each operand: v for the vector, and e for its element.
    """

    def __init__(self, *patterns: str) -> None:
        super().__init__(alike(NUMBERS, len(patterns[0])))
        self._patterns = patterns
        self.update({types: kind for kind in VECTORS for types in self._on(kind)})

    def _on(self, kind: Vector) -> list[tuple[Type, ...]]:
        return [tuple(kind if x == "v" else kind.element for x in p) for p in self._patterns]

    def __missing__(self, types: tuple[Type, ...]) -> Type:
        for kind in types:
            if isinstance(kind, Vector) and kind.element in NUMBERS and types in self._on(kind):
                return kind
        raise KeyError(types)

    def get(self, types: Any, default: Any = None) -> Any:
        try:
            return self[types]
        except KeyError:
            return default

    def __contains__(self, types: object) -> bool:
        return self.get(types) is not None


_SHIFTS: Signatures = {(value, count): value for value in INTEGERS for count in INTEGERS}
_EQUALITIES = alike((*NUMBERS, BOOL), 2, BOOL)
_ORDERINGS = alike(NUMBERS, 2, BOOL)
_DOTS: Signatures = {(v, v): v.element for v in VECTORS}
_CHOICE_PARTIALS = ("(if (= r a) 1 0)", "(if (= r a) 0 1)")

ROWS = (
    Builtin("+", _Fieldwise("vv"), "native:add", STRUCTURAL),
    Builtin("-", _Fieldwise("vv"), "native:subtract", STRUCTURAL),
    Builtin("*", _Fieldwise("vv", "ve", "ev"), "native:multiply", STRUCTURAL),
    Builtin("/", _Fieldwise("vv", "ve"), "native:divide", STRUCTURAL),
    Builtin("%negate", _Fieldwise("v"), "native:negate", STRUCTURAL),
    Builtin("dot", _DOTS, "native:dot", STRUCTURAL),
    Builtin("%floor-divide", alike(INTEGERS, 2), "native:floor_divide", FLAT),
    # On floats, mod and rem are the library's %mod-float, %rem-double and so on.
    Builtin("mod", alike(NUMBERS, 2), "native:mod", ("1", "(fround (/ (- r a) b))")),
    Builtin("rem", alike(NUMBERS, 2), "native:rem", ("1", "(fround (/ (- r a) b))")),
    Builtin("abs", alike(NUMBERS, 1), "native:abs", ("(signum a)",)),
    # As in CUDA, a NaN operand loses to a number.
    Builtin("min", alike(NUMBERS, 2), "native:min", _CHOICE_PARTIALS),
    Builtin("max", alike(NUMBERS, 2), "native:max", _CHOICE_PARTIALS),
    # As in NumPy, a NaN wins. Reductions use these.
    Builtin("%minimum", alike(REALS, 2), "native:extreme_or_nan", _CHOICE_PARTIALS),
    Builtin("%maximum", alike(REALS, 2), "native:extreme_or_nan", _CHOICE_PARTIALS),
    Builtin("fma", alike(REALS, 3), "native:fma", ("b", "a", "1")),
    Builtin("=", _EQUALITIES, "native:compare", FLAT),
    Builtin("/=", _EQUALITIES, "native:compare", FLAT),
    *(Builtin(sign, _ORDERINGS, "native:compare", FLAT) for sign in ("<", ">", "<=", ">=")),
    Builtin("not", alike((BOOL,), 1), "native:invert", FLAT),
    Builtin("lognot", alike(INTEGERS, 1), "native:invert", FLAT),
    Builtin("logand", alike((*INTEGERS, BOOL), 2), "native:bitwise", FLAT),
    Builtin("logior", alike((*INTEGERS, BOOL), 2), "native:bitwise", FLAT),
    Builtin("xor", alike((*INTEGERS, BOOL), 2), "native:bitwise", FLAT),
    Builtin("shl", _SHIFTS, "native:shift", FLAT),
    Builtin("shr", _SHIFTS, "native:shift", FLAT),
    Builtin("popc", alike(INTEGERS, 1, INT), "native:popc", FLAT),
    Builtin("clz", alike(INTEGERS, 1, INT), "native:clz", FLAT),
    Builtin("ffs", alike(INTEGERS, 1, INT), "native:ffs", FLAT),
    Builtin("brev", alike(INTEGERS, 1), "native:brev", FLAT),
    Builtin("mul-hi", alike(INTEGERS, 2), "native:mul_hi", FLAT),
    Builtin("float-as-int", {(FLOAT,): INT}, "native:bitcast", NO_RULE),
    Builtin("float-as-uint", {(FLOAT,): UINT}, "native:bitcast", NO_RULE),
    Builtin("int-as-float", {(INT,): FLOAT}, "native:bitcast", FLAT),
    Builtin("uint-as-float", {(UINT,): FLOAT}, "native:bitcast", FLAT),
    Builtin("double-as-long", {(DOUBLE,): LONG}, "native:bitcast", NO_RULE),
    Builtin("long-as-double", {(LONG,): DOUBLE}, "native:bitcast", FLAT),
)
