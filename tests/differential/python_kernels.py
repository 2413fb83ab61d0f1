"""Packs random Python programs into a kernel, and compares it with the plain function.

Run as a module, it is a long campaign. See docs/testing.md.
"""

import argparse
import gc
import math
import os
import re
import runpy
import tempfile
import textwrap
import time
from collections import Counter
from pathlib import Path
from random import Random
from types import FunctionType, SimpleNamespace

import numpy as np

import clcuda.api as cu
from tests.differential import array_kernels, legs
from tests.differential.campaign import DEVICES
from tests.differential.python_expressions import (
    ARRAYS,
    CAPTURED,
    COUNT,
    Expressions,
    Unsettled,
    inputs,
)
from tests.standin import loader

_BLOCK = 8
_OUTPUTS = ("int64", "uint64", "int32", "float64", "float32")
_GLOBALS = "(defglobal gain 1.75d0) (defglobal offset (long -3))"
_ELEMENT = r"\b([uif]\w+)\[([01]), i\]"
_POINTS = [{"i": i, "t": i % _BLOCK} for i in range(COUNT)]
_LOOP_POINTS = [point | {"k": k} for point in _POINTS for k in range(3)]


class Kernel:
    """Each program has a row of its own in one of the outputs."""

    def __init__(self, seed, programs):
        self.random = random = Random(seed)
        self.has_grid = seed % 3 == 2
        self.inputs = inputs(random)
        self.names = {**CAPTURED, "G": cu.module(_GLOBALS).globals, "np": np, "math": math}
        known = {**self.names, **self.inputs, "G": dict(self.names["G"])}
        self._plain, self._looped = (Expressions(random, known, x) for x in (_POINTS, _LOOP_POINTS))
        self.programs, self.kinds = [], Counter()  # each is its lines before, in and after the loop
        self.tolerances = np.zeros((programs, COUNT))
        ways = [self._store] * 10 + [self._variable, self._branch, self._loop] * 2
        ways += [] if self.has_grid else [self._atomic] * 2
        # Reductions are slow to compile, so a third of the kernels have a few.
        first = [self._reduction] * 3 + [self._generator] if seed % 3 == 0 else []
        while len(self.programs) < programs:
            way = random.choice(first[len(self.programs) :][:1] or ways)
            try:
                self.programs.append(way(len(self.programs)))
                self.kinds[way.__name__.strip("_")] += 1
            except (Unsettled, ArithmeticError):
                pass
            self._plain.variables.clear()

    def _any(self, depth, source=None):
        return (source or self._plain).of(self.random.choice(["int", "int", "float"]), depth)

    def _stored(self, row, value):
        self.tolerances[row] = value.errors
        output = (
            "float64" if value.kind == "float" else "uint64" if value.is_unsigned_long else "int64"
        )
        return f"out_{output}[{row}, i] = {value.text}"

    def _store(self, row):
        return "", self._stored(row, self._any(self.random.choice([2, 2, 3]))), ""

    def _variable(self, row):
        first = self._any(1)
        self._plain.variables.append(first._replace(text=f"v{row}"))
        return "", f"v{row} = {first.text}\n{self._stored(row, self._plain.of(first.kind, 2))}", ""

    def _branch(self, row):
        then, test = self._any(1), self._plain.of("bool", 1)
        otherwise = self._plain.of(then.kind, 1)
        chosen = self._plain.applied("({} if {} else {})", then, test, otherwise)
        if then.is_unsigned_long != otherwise.is_unsigned_long or _has_mixed_signs(then, otherwise):
            raise Unsettled
        is_firm = chosen.is_firm and chosen.is_unsigned_long  # other variables may be widened
        variable = chosen._replace(text=f"v{row}", is_firm=is_firm, is_constant=False)
        self._plain.variables.append(variable)
        lines = f"v{row} = {otherwise.text}\nif {test.text}:\n    v{row} = {then.text}\n"
        return "", lines + self._stored(row, self._plain.of(then.kind, 1)), ""

    def _term(self, row, source):
        """A value to add up, and the name of the output that suits the sum."""
        value = self._any(1, source)
        size = sum(abs(float(x)) for x in value.values)
        if value.kind == "float":
            unit = 2.0**-23 if value.is_single else 2.0**-52
            self.tolerances[row] = sum(value.errors) + unit * size * len(value.values)
            return value.text, "float64", size
        if size > 2**62 or value.is_unsigned_long:
            raise Unsettled
        self.tolerances[row] = 0
        fits = all(type(x) is int or size <= np.iinfo(x).max for x in value.values)
        is_plain = fits and len({type(x) for x in value.values}) == 1
        return value.text if is_plain else f"int({value.text})", "int64", size

    def _loop(self, row):
        term, output, _ = self._term(row, self._looped)
        header = self.random.choice(["range(3)", "range(2, -1, -1)", "range(t % 4)"])
        loop = f"for k in {header}:\n    s{row} += {term}"
        return "", f"s{row} = {_zero(output)}\n{loop}\nout_{output}[{row}, i] = s{row}", ""

    def _reduction(self, row):
        term, output, _ = self._term(row, self._plain)
        updates = ["{0} += {1}", "{0} = {0} + {1}", "{0} = max({0}, {1})", "{0} = min({1}, {0})"]
        updates += ["{0} |= {1}", "{0} ^= {1}"] if output == "int64" else ["{0} -= {1}"]
        update = self.random.choice(updates).format(f"r{row}", term)
        if self.random.random() < 0.3:
            update = f"if {self._plain.of('bool', 1).text}:\n    {update}"
        return f"r{row} = {_zero(output)}", update, f"out_{output}[{row}, 0] = r{row}"

    def _generator(self, row):
        term, output, _ = self._term(row, self._plain)
        function, term = self.random.choice(["sum", "min", "max"]), _without_t(term)
        return "", "", f"out_{output}[{row}, 0] = {function}({term} for i in cu.prange({COUNT}))"

    def _atomic(self, row):
        term, output, size = self._term(row, self._plain)
        if size < 2**31 and self.random.random() < 0.5:
            output = output.replace("64", "32")
            self.tolerances[row] += (output == "float32") * 2.0**-23 * size * COUNT
        return "", f"out_{output}[{row}, uint8[0, i] % 4] {self.random.choice('+-')}= {term}", ""

    def source(self):
        parts = zip(*self.programs, strict=True)
        before, inside, after = ("\n".join(filter(None, lines)) for lines in parts)
        # Reading each element once makes a kernel much quicker to compile.
        reads = sorted(set(re.findall(_ELEMENT, inside)))
        loads = "".join(f"{name}_{n} = {name}[{n}, i]\n" for name, n in reads)
        inside = loads + re.sub(_ELEMENT, r"\1_\2", inside)
        if self.has_grid:
            body = f"t = cu.thread_idx_x\ni = cu.block_idx_x * cu.block_dim_x + t\n{inside}"
        else:
            loop = textwrap.indent(f"t = i % {_BLOCK}\n{inside}", "    ")
            body = f"{before}\nfor i in cu.prange({COUNT}):\n{loop}\n{after}"
        params = [f"{name}: cu.Array[cu.{name}, 2]" for name in ARRAYS]
        params += [f"out_{name}: cu.Array[cu.{name}, 2]" for name in _OUTPUTS]
        return f"@cu.defkernel\ndef run({', '.join(params)}):\n{textwrap.indent(body, '    ')}\n"

    def failures(self, folder, leg=None):
        """A description of each program that the current device gets wrong."""
        path = Path(tempfile.mkdtemp(dir=folder), "kernel.py")
        path.write_text(self.source(), encoding="utf-8")
        found, expected = ([np.zeros(self.tolerances.shape, x) for x in _OUTPUTS] for _ in "ab")
        try:
            kernel = runpy.run_path(str(path), self.names | {"cu": cu})["run"]
            shape = {"grid_dim": COUNT // _BLOCK, "block_dim": _BLOCK} if self.has_grid else {}
            with legs.running(leg):
                kernel(*self.inputs.values(), *found, **shape)
        except (cu.CompileError, cu.KernelError) as error:
            return [str(error)]
        self._run_plainly(kernel.__wrapped__, expected)
        return [
            f"{' '.join(self.programs[row])}\n  gives {ours[row]},\n  not {theirs[row]}"
            for ours, theirs in zip(found, expected, strict=True)
            for row in np.flatnonzero(_differs(ours, theirs, self.tolerances).any(axis=1))
        ]

    def _run_plainly(self, function, outputs):
        for i in range(COUNT if self.has_grid else 1):
            thread = {"block_idx_x": i // _BLOCK, "thread_idx_x": i % _BLOCK, "block_dim_x": _BLOCK}
            names = self._plain.names | {"cu": SimpleNamespace(prange=cu.prange, **thread)}
            with np.errstate(all="ignore"):
                FunctionType(function.__code__, names)(*self.inputs.values(), *outputs)


def _zero(output):
    return "0" if output == "int64" else "0.0"


def _has_mixed_signs(*values):
    return any(x.is_unsigned_long for x in values) and not all(x.is_firm for x in values)


def _without_t(text):
    return re.sub(r"\bt\b", f"(i % {_BLOCK})", text)


def _differs(ours, theirs, tolerances):
    if ours.dtype.kind != "f":
        return ours != theirs
    return ~(abs(ours - theirs) <= 2 * tolerances)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--programs", type=int, default=20_000, help="how many to run")
    parser.add_argument("--each", type=int, help="programs in a kernel")
    parser.add_argument("--arrays", action="store_true", help="of vectors, views and helpers")
    parser.add_argument("--leg", default="cpu", choices=[*legs.CPU_LEGS, *DEVICES])
    options, counts = parser.parse_args(), Counter()
    kind, usual = (array_kernels.Kernel, 8) if options.arrays else (Kernel, 200)
    options.each = options.each or usual
    if options.leg == "standin":
        loader.load()
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"CLCUDA_CACHE_DIR": folder, "CLCUDA_VERIFY_IR": "1"}
        gc.set_threshold(100_000)
        for seed in range(options.first, options.first - options.programs // -options.each):
            with cu.device(DEVICES.get(options.leg, "cpu")):
                kernel = kind(seed, options.each)
                failures = kernel.failures(folder, options.leg)
                if options.arrays:
                    print(*kernel.refusals, sep="\n", end="\n" * bool(kernel.refusals))
                    failures = failures and [kernel.shrunk(folder, options.leg)]
            counts.update(kernel.kinds, programs=options.each, failures=len(failures))
            for failure in failures:
                print(f"FAILED in seed {seed}: {failure}")
            print(f"seed {seed}, {time.process_time():.0f} s: {dict(counts)}", flush=True)
    raise SystemExit(bool(counts["failures"]))


if __name__ == "__main__":
    main()
