"""Numbers that a tape follows through the host's arithmetic and into launches."""

from __future__ import annotations

import numbers
import operator
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from clcuda.api.autodiff.recording.steps import Arithmetic, Step
from clcuda.api.autodiff.storage.layouts import NUMBERS, Layout
from clcuda.api.launch.launcher import Observer, observer
from clcuda.api.launch.scalars import Sourced
from clcuda.api.memory.block import MemoryBlock

# The partial derivatives, from the result and the operands.
_RULES: dict[Any, Callable[..., tuple[Any, ...]]] = {
    np.add: lambda r, a, b: (1, 1),
    np.subtract: lambda r, a, b: (1, -1),
    np.multiply: lambda r, a, b: (b, a),
    np.divide: lambda r, a, b: (1 / b, -r / b),
    np.power: lambda r, a, b: (b and b * a ** (b - 1), r and r * np.log(a)),
    np.negative: lambda r, a: (-1,),
    np.positive: lambda r, a: (1,),
    np.absolute: lambda r, a: (np.sign(a),),
    np.square: lambda r, a: (2 * a,),
    np.sqrt: lambda r, a: (0.5 / r,),
    np.exp: lambda r, a: (r,),
    np.log: lambda r, a: (1 / a,),
    np.sin: lambda r, a: (np.cos(a),),
    np.cos: lambda r, a: (-np.sin(a),),
    np.tanh: lambda r, a: (np.cosh(a) ** -2,),
    np.hypot: lambda r, a, b: (r and a / r, r and b / r),
}
_ON_COMPLEX = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul,
    "divide": operator.truediv,
}  # fmt: skip


class NumberRecorder(Observer):
    """A tape's steps, to which arithmetic on its numbers adds."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.values: dict[Layout, float] = {}  # of each number
        self.is_open = True  # until the tape's `with` block ends
        self.lock = threading.RLock()  # other threads may add steps too

    def number(
        self, value: float, terms: Sequence[tuple[Layout, float]] = (), *origin: Any
    ) -> TracedNumber:
        """A new traced number, with its partial derivatives, and the rest of its `Arithmetic`."""
        with self.lock:
            layout = Layout(NUMBERS, 8 * (len(self.steps) + 1), (), (), np.dtype(np.float64))
            self.steps.append(Arithmetic(layout, tuple(terms), *origin))
            self.values[layout] = float(value)
        return TracedNumber(float(value), layout, self)

    def complex_number(self, real: Any, imag: Any) -> TracedComplex:
        """From traced or plain parts. Its own two lie side by side, as in an array."""
        with self.lock:
            terms = [[(x.layout, 1.0)] if _is_live(x) else [] for x in (real, imag)]
            return TracedComplex(*map(self.number, map(_plain, (real, imag)), terms))


def _operator(function: Any, reflected: bool = False) -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        if isinstance(operands[-1], complex) and function.__name__ in _ON_COMPLEX:
            own = operands[0].recorder.complex_number(operands[0], 0.0)
            pair = (operands[1], own) if reflected else (own, operands[1])
            return _ON_COMPLEX[function.__name__](*pair)
        if not all(isinstance(x, numbers.Real | np.ndarray) for x in operands):
            return NotImplemented
        return _apply(function, operands[::-1] if reflected else operands)

    return method


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda self, other: compare(self.value, _plain(other))


@numbers.Real.register
class TracedNumber:
    """A float with a derivative. `value` is the plain float; once the tape ends, so is this."""

    def __init__(self, value: float, layout: Layout, recorder: NumberRecorder) -> None:
        self.value = value
        self.layout = layout
        self.recorder = recorder
        self._stands_for: Any = value  # whose type decides what `real` is

    def __float__(self) -> float:
        if self.recorder.is_open:
            raise TypeError(_refusal("making it a plain float"))
        return self.value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(float(self), dtype)

    def __array_ufunc__(self, function: Any, method: str, *operands: Any, **options: Any) -> Any:
        if method == "__call__" and not options:
            return _apply(function, operands)
        plain = [float(x) if isinstance(x, TracedNumber) else x for x in operands]
        return getattr(function, method)(*plain, **options)

    __add__, __radd__ = _operator(np.add), _operator(np.add, True)
    __sub__, __rsub__ = _operator(np.subtract), _operator(np.subtract, True)
    __mul__, __rmul__ = _operator(np.multiply), _operator(np.multiply, True)
    __truediv__, __rtruediv__ = _operator(np.divide), _operator(np.divide, True)
    __pow__, __rpow__ = _operator(np.power), _operator(np.power, True)
    __neg__, __pos__, __abs__ = map(_operator, (np.negative, np.positive, np.absolute))
    __lt__, __le__, __gt__, __ge__, __eq__ = map(
        _comparison, (operator.lt, operator.le, operator.gt, operator.ge, operator.eq)
    )

    def __hash__(self) -> int:
        return hash(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __format__(self, spec: str) -> str:
        return format(self.value, spec)

    def __repr__(self) -> str:
        return repr(self.value)

    def _packed(self, pack: Callable[[float], bytes]) -> bytes:
        """The bytes of a kernel's argument."""
        if self.recorder.is_open and observer.get() in (self.recorder, None):
            return Sourced(pack(self.value), {0: self})
        return pack(float(self))


class PromisedNumber(TracedNumber):
    """A kernel's result inside a capture. Each replay leaves it in `block`."""

    def __init__(self, number: TracedNumber, block: MemoryBlock) -> None:
        self.layout, self.recorder, self.block = number.layout, number.recorder, block
        self._stands_for = number.value

    @property
    def value(self) -> float:  # type: ignore[override]
        raise RuntimeError(
            "a capture runs no kernel, so this result has no value yet. It can only be "
            "differentiated: do any arithmetic on it in the kernel"
        )

    def __repr__(self) -> str:
        return "<a result in a capture>"


def _by_parts(formula: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    """A method of `TracedComplex`, from a formula that takes and gives real and imaginary parts."""

    def method(self: TracedComplex, *others: Any) -> Any:
        if not all(isinstance(x, numbers.Complex) for x in others):
            return NotImplemented
        operands = (*others, self) if reflected else (self, *others)
        pairs = [(x, 0.0) if isinstance(x, numbers.Real) else (x.real, x.imag) for x in operands]
        real, imag = formula(*[part for pair in pairs for part in pair])
        recorder = self.real.recorder
        return recorder.complex_number(real, imag) if recorder.is_open else complex(real, imag)

    return method


def _sum(a: Any, b: Any, c: Any, d: Any) -> Any:
    return a + c, b + d


def _difference(a: Any, b: Any, c: Any, d: Any) -> Any:
    return a - c, b - d


def _product(a: Any, b: Any, c: Any, d: Any) -> Any:
    return a * c - b * d, a * d + b * c


def _quotient(a: Any, b: Any, c: Any, d: Any) -> Any:
    size = np.hypot(c, d)
    return [part / size for part in _product(a, b, c / size, -d / size)]


@numbers.Complex.register
class TracedComplex:
    """A complex number whose parts have derivatives."""

    __array_ufunc__ = None  # so NumPy's numbers leave arithmetic with it to the methods below

    def __init__(self, real: TracedNumber, imag: TracedNumber) -> None:
        self.real, self.imag, self.recorder = real, imag, real.recorder
        self.value = self._stands_for = complex(real.value, imag.value)
        self.layout = real.layout._replace(dtype=np.dtype(np.complex128))

    __add__, __radd__ = _by_parts(_sum), _by_parts(_sum, True)
    __sub__, __rsub__ = _by_parts(_difference), _by_parts(_difference, True)
    __mul__, __rmul__ = _by_parts(_product), _by_parts(_product, True)
    __truediv__, __rtruediv__ = _by_parts(_quotient), _by_parts(_quotient, True)
    __neg__, conjugate = _by_parts(lambda a, b: (-a, -b)), _by_parts(lambda a, b: (a, -b))

    def __abs__(self) -> Any:
        return np.hypot(self.real, self.imag)

    def __eq__(self, other: object) -> bool:
        return bool(self.value == getattr(other, "value", other))

    def __hash__(self) -> int:
        return hash(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __complex__(self) -> complex:
        return complex(float(self.real), float(self.imag))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(complex(self), dtype)

    def __repr__(self) -> str:
        return repr(self.value)


Traced = TracedNumber | TracedComplex


def _apply(function: Any, operands: tuple[Any, ...]) -> Any:
    live = [x for x in operands if _is_live(x)]
    result = function(*map(_plain, operands))
    if not live or np.result_type(result).kind == "b":
        return result
    if function not in _RULES or np.ndim(result) or np.iscomplexobj(result):
        raise TypeError(_refusal(f"NumPy's {function.__name__} here"))
    recorder = live[0].recorder
    if any(x.recorder is not recorder for x in live):
        raise TypeError("these numbers belong to two tapes that are both recording")
    with np.errstate(all="ignore"):
        slopes = _RULES[function](result, *[np.float64(_plain(x)) for x in operands])
    pairs = zip(operands, slopes, strict=True)
    terms = [(x.layout, float(k)) for x, k in pairs if _is_live(x)]
    given = [(float(_plain(x)), x.layout if _is_live(x) else None) for x in operands]
    return recorder.number(result, terms, function.__name__, given)


def _is_live(operand: Any) -> bool:
    return isinstance(operand, TracedNumber) and operand.recorder.is_open


def _plain(operand: Any) -> Any:
    return operand.value if isinstance(operand, TracedNumber) else operand


def _refusal(action: str) -> str:
    names = ", ".join(f"np.{function.__name__}" for function in list(_RULES)[8:])
    return (
        f"a tape is following this number, and {action} would lose its derivative. Pass it to a "
        f"kernel; or use + - * / ** abs, {names}; or take .value to leave the derivative behind"
    )
