"""Makes a kernel of `array_statements`, and compares it with the plain function."""

import re
import runpy
import tempfile
import textwrap
import traceback
import warnings
from collections import Counter
from pathlib import Path
from random import Random

import numpy as np

import clcuda.api as cu
from tests.differential import legs
from tests.differential.array_expressions import REJECTIONS, SIDE, exact
from tests.differential.array_statements import HELPERS, START, Statements

_PASSES, _ROWS = 12, 400
_HEADERS = [
    "for i in cu.prange(len(P)):",
    "for j, k in cu.prange((3, 4)):\n    i = j * 4 + k",
    "for i in cu.prange(len(P) - 1):",
    "for i in range(one, 3):",
    "if one:\n    i = 2",  # where operations on whole views are parallel
]
_ELEMENTS = {"V": (3,), "M": (4, 4), "C": (4, 4), "W": (2, 3), "T": (3,)}


class Kernel:
    """A statement that NumPy or the compiler refuses is left out, and the latter are counted."""

    def __init__(self, seed, programs):
        self._seed, self._header = seed, _HEADERS[seed % len(_HEADERS)]
        self._block = 32 if seed % 2 and "prange" in self._header else None  # spares the tuner
        self._is_double = seed % 3 == 0
        self._names = {"TABLE": np.array([[1, -2, 0, 3], [4, 1, -1, 2]])}
        self._names["TABLE"].flags.writeable = False
        self.kinds, self.refusals = Counter(), []
        names = self._names | self._arguments() | {"_": exact, "i": 3}
        exec(HELPERS, names)
        writer = Statements(Random(seed), names)
        given = len(writer.variables)
        with warnings.catch_warnings(action="error"):
            self.programs = [writer.statement() for _ in range(programs)]
            self.programs += [writer.recorded(f"_({x.text})") for x in writer.variables[given:]]
        self._rounded = sorted(writer.rounded)

    def _arguments(self):
        random = np.random.default_rng(self._seed)
        integer, real, complex_, short = (
            (np.int64, np.float64, np.complex128, np.float64)
            if self._is_double
            else (
                np.int32,
                np.float32,
                np.complex64,
                (np.float16, cu.bfloat16)[self._seed % 4 // 2],
            )
        )
        types = {"P": np.int64, "Q": real, "Z": complex_, "H": short}
        types |= {"V": np.float64, "M": integer, "C": complex_, "W": real}
        found = {}
        for name, dtype in types.items():
            x, y = random.integers(-4, 5, (2, _PASSES, *_ELEMENTS.get(name, (SIDE, SIDE))))
            found[name] = (x + 1j * y if dtype is complex_ else x).astype(dtype)
            found[name].flags.writeable = name not in "VMC"
        found |= {"T": np.zeros((2, 3)), "S": np.zeros((2, 4)), "one": 1}
        shape = _PASSES, _ROWS, SIDE, SIDE
        return found | {"out": np.zeros(shape), "cout": np.zeros(shape, complex)}

    def source(self):
        parameters = [_parameter(name, value) for name, value in self._arguments().items()]
        lines = [f"{x}  # {n}" for n, text in enumerate(self.programs) for x in text.splitlines()]
        body = textwrap.indent("\n".join([START, *lines]), "    ")
        body = textwrap.indent(f"{self._header}\n{body}", "    ")
        return f"{HELPERS}\ndef run({', '.join(parameters)}):\n{body}\n"

    def _drop(self, source, numbers):
        """Leaves out the statement that is on one of these lines."""
        lines = source.splitlines()
        found = [x for n in numbers if (x := re.search(r"# (\d+)$", lines[n - 1]))]
        return found and self.programs.pop(int(found[0][1]))

    def _settle(self):
        while True:
            names, source = self._names | {"_": exact}, self.source()
            exec(compile(source, "<trial>", "exec"), names)
            try:
                with warnings.catch_warnings(action="error"):
                    return names["run"](**self._arguments())
            except REJECTIONS as error:
                frames = traceback.extract_tb(error.__traceback__)
                if not self._drop(source, [x.lineno for x in frames if x.filename == "<trial>"]):
                    raise

    def failures(self, folder, leg=None):
        """A description of each array that the current device gets wrong."""
        while True:
            self._settle()
            path = Path(tempfile.mkdtemp(dir=folder), "kernel.py")
            path.write_text(source := _plain(self.source()), encoding="utf-8")
            function, found = runpy.run_path(str(path), self._names)["run"], self._arguments()
            try:
                with legs.running(leg):
                    cu.defkernel(function)(*found.values(), block_dim=self._block)
                break
            except (cu.CompileError, cu.KernelError) as error:
                lines = map(int, re.findall(r"kernel\.py:(\d+)", str(error)))
                is_refusal = isinstance(error, cu.CompileError) or "shapes differ" in str(error)
                if not (is_refusal and self._drop(source, lines)):
                    return [str(error)]
                self.refusals.append(str(error))
        self.kinds = self.kinds or Counter(compared=len(self.programs), refused=len(self.refusals))
        function(**(expected := self._arguments()))
        return [x for name in found for x in self._differences(name, found[name], expected[name])]

    def _differences(self, name, ours, theirs):
        ours, theirs = np.asarray(ours, complex), np.asarray(theirs, complex)
        allowed = np.zeros(ours.shape)
        if name.endswith("out"):
            sizes = abs(theirs[:, self._rounded]).max(axis=(2, 3), keepdims=True)
            allowed[:, self._rounded] = (1 + sizes) * (1e-10 if self._is_double else 1e-4)
        for at in np.argwhere(~(abs(ours - theirs) <= allowed))[:1].tolist():
            yield f"{name}{at} is {ours[*at]}, not {theirs[*at]}"

    def shrunk(self, folder, leg=None):
        """A failure, with only the statements that it needs."""
        for program in self.programs[::-1]:
            before, self.programs = self.programs, [x for x in self.programs if x is not program]
            if len(before) > len(self.programs) and not self.failures(folder, leg):
                self.programs = before
        return _plain("\n".join([*self.failures(folder, leg), self._header, *self.programs]))


def _plain(text):
    return re.sub(r"\b_\(", "(", text)


def _parameter(name, value):
    if name not in _ELEMENTS:
        return name
    shape = _ELEMENTS[name]
    element = f"cu.{'Vector' if len(shape) == 1 else 'Matrix'}[cu.{value.dtype}, *{shape}]"
    return f"{name}: cu.Array[{element}, 1]"
