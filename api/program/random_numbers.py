"""`cu.Random` in plain Python. Kernels get the same values from lang/prelude/philox.lisp."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

_WORD, _LONG = (1 << 32) - 1, (1 << 64) - 1


class Random:
    """A random number generator with NumPy's methods, which costs nothing to make.

    Each `seed` has 2**64 streams, and each `stream` has 2**64 blocks of four 32-bit words.
    `counter` is the block to start at. All three are taken modulo 2**64.
    """

    def __init__(self, seed: int, stream: int = 0, counter: int = 0) -> None:
        self._seed, self._stream, self._counter = (
            operator.index(number) & _LONG for number in (seed, stream, counter)
        )
        self._words: list[int] = []
        self._spare: tuple[type, Any] | None = None  # the second of two normal numbers

    def random(self, size: Any = None, dtype: Any = np.float64) -> Any:
        """A float from 0 and below 1."""
        return _drawn(self._uniform, size, dtype)

    def uniform(
        self, low: Any = 0.0, high: Any = 1.0, size: Any = None, dtype: Any = np.float64
    ) -> Any:
        """A float from `low` to `high`."""
        low, high = _as(low, dtype), _as(high, dtype)
        if np.any(high < low):
            raise ValueError("high must not be less than low")
        return low + (high - low) * self.random(_size(size, low, high), dtype)

    def standard_normal(self, size: Any = None, dtype: Any = np.float64) -> Any:
        """A normal number of mean 0 and variance 1."""
        return _drawn(self._normal, size, dtype)

    def normal(
        self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None, dtype: Any = np.float64
    ) -> Any:
        """A normal number of mean `loc` and standard deviation `scale`."""
        loc, scale = _as(loc, dtype), _scale(scale, dtype)
        return loc + scale * self.standard_normal(_size(size, loc, scale), dtype)

    def standard_exponential(self, size: Any = None, dtype: Any = np.float64) -> Any:
        """An exponential number of mean 1."""
        return _drawn(self._exponential, size, dtype)

    def exponential(self, scale: Any = 1.0, size: Any = None, dtype: Any = np.float64) -> Any:
        """An exponential number of mean `scale`."""
        scale = _scale(scale, dtype)
        return scale * self.standard_exponential(_size(size, scale), dtype)

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = np.int64,
        endpoint: bool = False,
    ) -> Any:
        """An integer from `low` and below `high`, or from 0 and below `low`, each as likely.

        With `endpoint`, the upper bound is among them.
        """
        low, high = (0, low) if high is None else (low, high)
        shape, limits = _size(size, low, high), np.iinfo(dtype)
        result = np.empty(() if shape is None else shape, dtype)
        lows, highs = (np.broadcast_to(np.array(x, object), result.shape) for x in (low, high))
        for at in np.ndindex(result.shape):
            first, last = operator.index(lows[at]), operator.index(highs[at]) - (not endpoint)
            if first > last:
                raise ValueError("there is no integer between these bounds")
            if first < limits.min or last > limits.max:
                raise ValueError(f"these bounds are out of range for {result.dtype}")
            result[at] = first + self._below(last - first + 1)
        return result[()]

    def _take(self, count: int) -> list[int]:
        """Some words of one block."""
        if len(self._words) < count:
            (b, a), (d, c) = divmod(self._counter, 1 << 32), divmod(self._stream, 1 << 32)
            for turn in range(10):
                first, second = (a & _WORD) * 0xD2511F53, (c & _WORD) * 0xCD9E8D57
                a = second >> 32 ^ b ^ (self._seed + turn * 0x9E3779B9)
                c = first >> 32 ^ d ^ ((self._seed >> 32) + turn * 0xBB67AE85)
                b, d = second, first
            self._words = [word & _WORD for word in (a, b, c, d)]
            self._counter = (self._counter + 1) & _LONG
        taken, self._words = self._words[:count], self._words[count:]
        return taken

    def _below(self, count: int) -> int:
        words = 1 if count <= 1 << 32 else 2
        while True:
            bits = sum(word << 32 * place for place, word in enumerate(self._take(words)))
            result, rest = divmod(bits * count, 1 << 32 * words)
            if rest >= (1 << 32 * words) % count:
                return result

    def _uniform(self, real: type) -> Any:
        return _uniform(self._take(_words(real)))

    def _exponential(self, real: type) -> Any:
        return _exponential(self._take(_words(real)))

    def _normal(self, real: type) -> Any:
        spare, self._spare = self._spare, None
        if spare and spare[0] is real:
            return spare[1]
        words = self._take(2 * (count := _words(real)))
        radius = np.sqrt(2 * _exponential(words[:count]))
        angle = 2 * math.pi * _uniform(words[count:])
        self._spare = real, radius * np.sin(angle)
        return radius * np.cos(angle)


def _words(real: type) -> int:
    return 1 if real is np.float32 else 2


def _uniform(words: list[int]) -> Any:
    """A float32 from one word, or a float from two."""
    if len(words) == 1:
        return np.float32((words[0] >> 8) / 2**24)
    return (words[1] >> 5) / 2**27 + (words[0] >> 6) / 2**53


def _exponential(words: list[int]) -> Any:
    if len(words) == 1:
        return abs(np.log((np.float32(words[0] >> 1) + 0.5) / 2**31))
    return abs(math.log(1 - _uniform(words)))


def _real(dtype: Any) -> type:
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise TypeError(f"dtype must be float32 or float64, not {np.dtype(dtype)}")
    return np.float32 if np.dtype(dtype) == np.float32 else float


def _as(value: Any, dtype: Any) -> Any:
    return np.asarray(value, _real(dtype)) if np.ndim(value) else _real(dtype)(value)


def _scale(value: Any, dtype: Any) -> Any:
    if np.any(np.less(value, 0)):
        raise ValueError("scale must not be negative")
    return _as(value, dtype)


def _size(size: Any, *parameters: Any) -> Any:
    """With no size, there is a draw for each element of the parameters."""
    return size if size is not None else np.broadcast_shapes(*map(np.shape, parameters)) or None


def _drawn(draw: Callable[[type], Any], size: Any, dtype: Any) -> Any:
    real = _real(dtype)
    if size is None:
        return real(draw(real))
    result = np.empty(size, dtype)
    result.flat[:] = [draw(real) for _ in range(result.size)]
    return result
