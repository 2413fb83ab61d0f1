"""CUDA's maths library."""

from clcuda.lang.ir.builtins.row import FLAT, NO_RULE, Builtin, Signatures, alike
from clcuda.lang.ir.types import BOOL, FLOAT, INT, REALS


def _library(name: str, *partials: str) -> Builtin:
    return Builtin(name, alike(REALS, len(partials)), "library", partials)


def _rounding(name: str) -> Builtin:
    return Builtin(name, alike(REALS, 1), "native:round", FLAT)


def _fast(name: str, *partials: str) -> Builtin:
    return Builtin(name, alike((FLOAT,), len(partials)), "library", partials)


_SCALINGS: Signatures = {(t, INT): t for t in REALS}
_POWER_PARTIALS = (
    # Where b is 0 this is 0, but it must still vary with b.
    "(let ((p (expt a (- b 1)))) (if (and (= b 0) (not (isfinite p))) 0 (* b p)))",
    "(if (= r 0) 0 (* r (log a)))",
)

ROWS = (
    _rounding("ffloor"),
    _rounding("fceiling"),
    _rounding("ftruncate"),
    _rounding("fround"),  # halves go to even, as in Lisp and Python
    Builtin("sqrt", alike(REALS, 1), "native:sqrt", ("(/ 0.5 r)",)),
    Builtin("rsqrt", alike(REALS, 1), "native:rsqrt", ("(* -0.5 r r r)",)),
    Builtin("copysign", alike(REALS, 2), "native:copysign", ("(signum (* a r))", "0")),
    Builtin("isnan", alike(REALS, 1, BOOL), "native:classify", FLAT),
    Builtin("isinf", alike(REALS, 1, BOOL), "native:classify", FLAT),
    Builtin("isfinite", alike(REALS, 1, BOOL), "native:classify", FLAT),
    Builtin("ldexp", _SCALINGS, "library", ("(ldexp (+ 1 (* 0 a)) b)", "0")),
    _library("exp", "r"),
    _library("exp2", "(* r 0.6931471805599453d0)"),
    _library("exp10", "(* r 2.302585092994046d0)"),
    _library("expm1", "(exp a)"),
    _library("log", "(/ 1 a)"),
    _library("log2", "(/ 1.4426950408889634d0 a)"),
    _library("log10", "(/ 0.4342944819032518d0 a)"),
    _library("log1p", "(/ 1 (+ 1 a))"),
    _library("expt", *_POWER_PARTIALS),
    _library("cbrt", "(/ 1 (* 3 r r))"),
    _library("hypot", "(if (= r 0) 0 (/ a r))", "(if (= r 0) 0 (/ b r))"),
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
    Builtin("lgamma", alike(REALS, 1), "library", NO_RULE),
    Builtin("tgamma", alike(REALS, 1), "library", NO_RULE),
    _fast("__exp", "r"),
    _fast("__divide", "(/ 1 b)", "(- (/ r b))"),
)
