"""`cu.Random`, its methods, and `cu.noise`. The prelude has their arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.syntax.forms import Symbol
from clcuda.lang.frontend.syntax.prelude import PRELUDE
from clcuda.lang.frontend.typecheck import compounds
from clcuda.lang.frontend.typecheck.calls import call_prelude
from clcuda.lang.frontend.typecheck.context import Context, a
from clcuda.lang.frontend.typecheck.conversions import (
    are_weak,
    common_type,
    convert,
    literal,
    require_writable,
    weakened,
)
from clcuda.lang.frontend.typecheck.generic import objects
from clcuda.lang.frontend.typecheck.matrices import table
from clcuda.lang.frontend.typecheck.matrices.elements import (
    Elements,
    broadcast,
    pack,
    read_as,
    require_small,
    shape_of,
    unpack,
)
from clcuda.lang.frontend.typecheck.matrices.table import Call, function
from clcuda.lang.frontend.typecheck.matrices.ufuncs import do
from clcuda.lang.frontend.typecheck.names import LIBRARY
from clcuda.lang.frontend.typecheck.numpy_rules import function_form
from clcuda.lang.frontend.typecheck.type_syntax import object_type
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import negation, op
from clcuda.lang.ir.types import DOUBLE, FLOAT, LONG, REALS, ULONG, Scalar, is_integer, is_number
from clcuda.lang.ir.walk import variable_of
from clcuda.lang.source import Span

_GENERATOR = object_type(Symbol("random-state"), PRELUDE)
_SHARED = "the passes of a parallel loop cannot share a random number generator"


def _word(call: Call, name: str) -> ir.Expr:
    """An integer argument that is 0 unless given, modulo 2**64."""
    value = call.given.get(name, ir.Const(ULONG, 0, call.span))
    if isinstance(written := call.cx.literals.get(value), int):
        return ir.Const(ULONG, ULONG.wrap(written), call.span)
    if not is_integer(value.type):
        raise CompileError(f"the {name} must be an integer, not {a(value.type)}", value.span)
    return convert(call.cx, value, ULONG)


@function("random-stream", "seed stream= counter=")
def _generator(call: Call) -> ir.Expr:
    assert _GENERATOR is not None
    state = call_prelude(call.cx, "%philox-start", [_word(call, "counter")], call.span)
    fields = [_word(call, "seed"), _word(call, "stream"), state]
    return objects.make(call.cx, _GENERATOR, fields, {}, call.span)


def _draw(call: Call, step: str, reading: str, *operands: ir.Expr) -> ir.Expr:
    """Advances the generator with one function of the prelude, and reads the draw with another."""
    cx, span = call.cx, call.span
    *constants, state = map(cx.current, compounds.parts_of(call.given["self"]))
    if variable_of(state) in cx.outside:
        made = "cu.Random(seed, i)" if cx.is_python else "(random-stream seed i)"
        raise CompileError(_SHARED, span, f"make one in each pass, as in {made}")
    require_writable(cx, state, "advance", span)
    cx.assign(
        state, call_prelude(cx, f"%philox-{step}", [*constants, state, *operands], span), span
    )
    return cx.temporary(call_prelude(cx, f"%drawn-{reading}", [state], span), "drawn")


def _require(call: Call, test: ir.Expr, message: str) -> None:
    if not (isinstance(test, ir.Const) and test.value):
        call.cx.emit(ir.Assert(test, message, call.span))


def _each(call: Call, parameters: Sequence[ir.Expr], draw: Callable[..., ir.Expr]) -> ir.Expr:
    """One draw for each element of the `size`, or else of the parameters."""
    cx, span = call.cx, call.span
    size = call.constant("size", broadcast([shape_of(x) for x in parameters], span))
    shape = size if isinstance(size, tuple) else (size,)
    if not all(type(n) is int for n in shape):
        raise call.error("needs a size of integers")
    require_small(shape, span)
    columns = [read_as(cx, value, shape, span) for value in parameters]
    draws = Elements.of(shape, lambda *index: draw(*[column.at(*index) for column in columns]))
    return pack(cx, draws, span)


def _floats(call: Call, draw: Callable[..., ir.Expr], **defaults: float) -> ir.Expr:
    """`draw` takes the type and then the parameters. As in NumPy, a float64 is a Python float."""
    cx, real = call.cx, call.dtype() or DOUBLE
    if real not in REALS:
        raise call.error(f"draws a float32 or a float64, not {a(real)}")

    def one(*parameters: ir.Expr) -> ir.Expr:
        return draw(real, *[cx.share(convert(cx, x, real)) for x in parameters])

    given = [call.given.get(name) or literal(cx, x, call.span) for name, x in defaults.items()]
    result = _each(call, given, one)
    return weakened(cx, result) if cx.is_python and result.type == DOUBLE else result


def _from_bits(call: Call, reading: str, real: Scalar) -> ir.Expr:
    return _draw(call, "32" if real == FLOAT else "64", f"{reading}-{real}")


def _scale(call: Call, scale: ir.Expr) -> ir.Expr:
    _require(call, negation(do(call, "<", scale, 0)), "scale must not be negative")
    return scale


@function("Random.random", "size= dtype=")
def _random(call: Call) -> ir.Expr:
    return _floats(call, lambda real: _from_bits(call, "uniform", real))


@function("Random.uniform", "low= high= size= dtype=")
def _uniform(call: Call) -> ir.Expr:
    def draw(real: Scalar, low: ir.Expr, high: ir.Expr) -> ir.Expr:
        _require(call, negation(do(call, "<", high, low)), "high must not be less than low")
        width = do(call, "-", high, low)
        return do(call, "+", low, do(call, "*", width, _from_bits(call, "uniform", real)))

    return _floats(call, draw, low=0.0, high=1.0)


@function("Random.standard_normal", "size= dtype=")
@function("Random.normal", "loc= scale= size= dtype=")
def _normal(call: Call) -> ir.Expr:
    def draw(real: Scalar, loc: ir.Expr, scale: ir.Expr) -> ir.Expr:
        normal = _draw(call, f"normal-{real}", f"normal-{real}")
        spread = do(call, "*", _scale(call, scale), normal)
        return do(call, "+", loc, spread) if "loc" in call.given else spread

    return _floats(call, draw, loc=0.0, scale=1.0)


@function("Random.standard_exponential", "size= dtype=")
@function("Random.exponential", "scale= size= dtype=")
def _exponential(call: Call) -> ir.Expr:
    def draw(real: Scalar, scale: ir.Expr) -> ir.Expr:
        return do(call, "*", _scale(call, scale), _from_bits(call, "exponential", real))

    return _floats(call, draw, scale=1.0)


@function("Random.integers", "low high= size= dtype= endpoint=")
def _integers(call: Call) -> ir.Expr:
    cx, whole, beyond = call.cx, call.dtype() or LONG, int(not call.constant("endpoint"))
    if not (isinstance(whole, Scalar) and whole.is_integer):
        raise call.error(f"draws integers, not {a(whole)}")
    given = [call.given[name] for name in ("low", "high") if name in call.given]
    low, high = [literal(cx, 0, call.span), *given][-2:]
    if isinstance(written := cx.literals.get(high), int) and high not in cx.guesses:
        high, beyond = literal(cx, written - beyond, call.span), 0  # 64 bits then hold 2**64

    def draw(*bounds: ir.Expr) -> ir.Expr:
        first, end = [cx.share(bound) for bound in bounds]
        for bound, sign, limit in (
            (first, ">=", whole.limits[0]),
            (end, "<=", whole.limits[1] + beyond),
        ):
            if not (isinstance(bound.type, Scalar) and bound.type.is_integer):
                raise call.error(f"takes integers as its bounds, not {a(bound.type)}")
            if not whole.holds(bound.type) and limit <= ULONG.limits[1]:
                message = f"these bounds are out of range for {whole.dtype}"
                _require(call, do(call, sign, bound, limit), message)
        is_ordered = do(call, "<" if beyond else "<=", first, end)
        _require(call, is_ordered, "there is no integer between these bounds")
        first, end = [convert(cx, bound, ULONG) for bound in (first, end)]
        last = op("-", op("-", end, first), beyond)
        return convert(cx, op("+", first, _draw(call, "integer", "ulong", last)), whole)

    return _each(call, [low, high], draw)


def _method(
    cx: Context, name: str, values: Sequence[ir.Expr], keywords: Mapping[str, ir.Expr], span: Span
) -> ir.Expr | None:
    if values[0].type != _GENERATOR:
        return None
    name = f"Random.{name.replace('-', '_')}"
    if name not in table.FUNCTIONS:
        known = [x.removeprefix("Random.") for x in table.FUNCTIONS if x.startswith("Random.")]
        raise CompileError(f"a kernel cannot call {name}", span, f"it has {', '.join(known)}")
    row = table.FUNCTIONS[name]
    given = table.by_name(name, row, values[1:], keywords, span)
    return row.apply(Call(cx, name, given | {"self": values[0]}, span))


@function("noise", "x y= z= w= * seed=")
def _noise(call: Call) -> ir.Expr:
    cx, point = call.cx, [call.given[name] for name in "xyzw" if name in call.given]
    if len(point) == len(shape_of(point[0])) == 1:
        point = unpack(cx, point[0]).items
    if len(point) > 4 or not all(is_number(x.type) for x in point):
        raise call.error("takes 1 to 4 numbers, or one vector of as many")
    real = common_type(cx, point)
    real = (DOUBLE if cx.is_python else cx.real) if real.is_integer else real
    operands = [_word(call, "seed"), *[convert(cx, x, real) for x in point]]
    result = call_prelude(cx, f"%noise-{len(point)}", operands, call.span)
    return weakened(cx, result) if cx.is_python and are_weak(cx, point) else result


compounds.METHODS.insert(0, _method)
LIBRARY.update(dict.fromkeys(["random-stream", "noise"], function_form))
