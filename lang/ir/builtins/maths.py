"""CUDA's maths library."""

from clcuda.lang.ir.builtins.row import FLAT, NO_RULE, Builtin, Signatures, alike
from clcuda.lang.ir.types import BOOL, FLOAT, INT, REALS


def _library(name: str, *partials: str, cuda: str = "") -> Builtin:
    return Builtin(name, alike(REALS, len(partials)), (cuda or name) + "{f}", "library", partials)


def _rounding(name: str, cuda: str) -> Builtin:
    return Builtin(name, alike(REALS, 1), cuda + "{f}", "native:round", FLAT)


def _fast(name: str, cuda: str, *partials: str) -> Builtin:
    return Builtin(name, alike((FLOAT,), len(partials)), cuda, "library", partials)


_SCALINGS: Signatures = {(t, INT): t for t in REALS}
_POWER_PARTIALS = ("(if (= b 0) 0 (* b (expt a (- b 1))))", "(if (= r 0) 0 (* r (log a)))")

ROWS = (
    _rounding("ffloor", "floor"),
    _rounding("fceiling", "ceil"),
    _rounding("ftruncate", "trunc"),
    _rounding("fround", "rint"),  # halves go to even, as in Lisp and Python
    Builtin("sqrt", alike(REALS, 1), "sqrt{f}", "native:sqrt", ("(/ 0.5 r)",)),
    Builtin("rsqrt", alike(REALS, 1), "rsqrt{f}", "native:rsqrt", ("(* -0.5 r r r)",)),
    Builtin(
        "copysign", alike(REALS, 2), "copysign{f}", "native:copysign", ("(signum (* a r))", "0")
    ),
    Builtin("isnan", alike(REALS, 1, BOOL), "isnan", "native:classify", FLAT),
    Builtin("isinf", alike(REALS, 1, BOOL), "isinf", "native:classify", FLAT),
    Builtin("isfinite", alike(REALS, 1, BOOL), "isfinite", "native:classify", FLAT),
    Builtin("ldexp", _SCALINGS, "ldexp{f}", "library", ("(ldexp (+ 1 (* 0 a)) b)", "0")),
    _library("exp", "r"),
    _library("exp2", "(* r 0.6931471805599453d0)"),
    _library("exp10", "(* r 2.302585092994046d0)"),
    _library("expm1", "(exp a)"),
    _library("log", "(/ 1 a)"),
    _library("log2", "(/ 1.4426950408889634d0 a)"),
    _library("log10", "(/ 0.4342944819032518d0 a)"),
    _library("log1p", "(/ 1 (+ 1 a))"),
    _library("expt", *_POWER_PARTIALS, cuda="pow"),
    _library("cbrt", "(/ 1 (* 3 r r))"),
    _library("hypot", "(/ a r)", "(/ b r)"),
    _library("sin", "(cos a)"),
    _library("cos", "(- (sin a))"),
    _library("tan", "(+ 1 (* r r))"),
    _library("asin", "(rsqrt (* (- 1 a) (+ 1 a)))"),
    _library("acos", "(- (rsqrt (* (- 1 a) (+ 1 a))))"),
    _library("atan", "(/ 1 (+ 1 (* a a)))"),
    _library("atan2", "(/ b (+ (* a a) (* b b)))", "(/ (- a) (+ (* a a) (* b b)))"),
    _library("sinh", "(cosh a)"),
    _library("cosh", "(sinh a)"),
    _library("tanh", "(/ 1 (* (cosh a) (cosh a)))"),
    _library("asinh", "(/ 1 (hypot a 1))"),
    _library("acosh", "(* (rsqrt (- a 1)) (rsqrt (+ a 1)))"),
    _library("atanh", "(/ 1 (* (- 1 a) (+ 1 a)))"),
    _library("erf", "(* 1.1283791670955126d0 (exp (- (* a a))))"),
    _library("erfc", "(* -1.1283791670955126d0 (exp (- (* a a))))"),
    _library("erfinv", "(* 0.886226925452758d0 (exp (* r r)))"),
    Builtin("lgamma", alike(REALS, 1), "lgamma{f}", "library", NO_RULE),
    Builtin("tgamma", alike(REALS, 1), "tgamma{f}", "library", NO_RULE),
    _fast("__exp", "__expf", "r"),
    _fast("__divide", "__fdividef", "(/ 1 b)", "(- (/ r b))"),
)
