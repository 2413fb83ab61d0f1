"""The ways to run a case, each of which must give what the reference evaluator does."""

import contextlib
from unittest import mock

import numpy as np

import clcuda.api as cu
from clcuda.api.backends.cpu import compiled, jit
from clcuda.lang.codegen.llvm import pipeline
from clcuda.lang.codegen.llvm.analysis import arrays
from clcuda.lang.codegen.llvm.emit import fused_rows, nontemporal
from clcuda.lang.codegen.llvm.optimize import interiors, outlining, strategy
from clcuda.lang.passes.inline import policy
from tests.differential.case import scalars

_PROCESSORS = {"avx2": ("haswell", "+avx2,+fma,+f16c,+bmi2"), "x86-64": ("x86-64", "")}
# What the CPU device keeps for special kernels and large arrays, forced on any kernel.
_FORCED = {
    "outlined": [
        (outlining, {"WHOLE_WEIGHT": 200, "_RUN_WEIGHT": 150, "_LEAST_WEIGHT": 20}),
        (policy, {"_INLINE_EVERYTHING": 0}),
    ],
    "one-lane": [(strategy, {"_chases_pointers": lambda *_: True})],
    "widest": [(strategy, {"_usual_lanes": lambda *_: 64})],
    "nontemporal": [(nontemporal, {"LEAST_BYTES": 0})],
    "speculation": [(arrays, {"_STENCIL_ACCESSES": 1})],
    "interiors": [
        (interiors, {"_LEAST_RESOLVED": 0}),
        (fused_rows, {"_LEAST_GANGS": 0, "_LEAST_GANGS_TO_SPARE": 0}),
    ],
}
CPU_LEGS = ("cpu", "any-block", *_PROCESSORS, *_FORCED, "unoptimised")


def can_run(leg):
    if leg not in _PROCESSORS:
        return True
    host, wanted = jit.host(), _PROCESSORS[leg][1].replace("+", "").split(",")
    return host.triple.startswith("x86_64") and all(map(host.has, filter(None, wanted)))


@contextlib.contextmanager
def _variant(leg):
    """Has the CPU device compile afresh: for another processor, or for no one shape of block."""
    target, emit = jit.host(), pipeline.emit
    if leg in _PROCESSORS:
        target = target._replace(cpu=_PROCESSORS[leg][0], features=_PROCESSORS[leg][1])

    def emit_variant(program, target, block, *rest, **named):
        code = emit(program, target, None if leg == "any-block" else block, *rest, **named)
        return code._replace(effort=0) if leg == "unoptimised" else code

    with (
        mock.patch.object(jit, "host", lambda: target),
        mock.patch.object(pipeline, "emit", side_effect=emit_variant) as emitted,
        mock.patch.object(compiled, "disk_cache", **{"load.return_value": None}),
    ):
        yield
    assert emitted.called


@contextlib.contextmanager
def running(leg):
    """A leg that is not among `CPU_LEGS` runs on the current device."""
    with contextlib.ExitStack() as stack:
        if leg in CPU_LEGS:
            stack.enter_context(cu.device("cpu"))
            stack.enter_context(_variant(leg))
            for module, values in _FORCED.get(leg, ()):
                stack.enter_context(mock.patch.multiple(module, **values))
        yield


def check(case, leg, expected=None):
    expected, arguments = expected or case.expected(), case.arguments()
    with running(leg):
        cu.module(case.text).run(*arguments.values(), grid_dim=case.grid, block_dim=case.block)
    for name, array in expected.items():
        for got, wanted in zip(scalars(arguments[name]), scalars(array), strict=True):
            wrong = np.flatnonzero((got != wanted) & ((got == got) | (wanted == wanted)))
            assert not wrong.size, (
                f"on {leg}, {name} at {wrong[:8]} is {got.flat[wrong[:8]]},"
                f" not {wanted.flat[wrong[:8]]}"
            )
