"""A Python kernel follows the values that it captures. The plain function is the oracle."""

import gc
import math
import pickle
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import clcuda.api as cu

Doubles = cu.Array[float, 1]
STEP = 0.1


@cu.defkernel
def stepped(x: float) -> float:
    return x + STEP


@cu.defkernel
def fill(out: Doubles):
    for i in cu.prange(len(out)):
        out[i] = stepped(i)


lisp_fill = cu.defkernel(
    "(defkernel lisp-fill (void ((out double*))) (set (aref out 0) (stepped 0)))"
)


@pytest.mark.parametrize("is_bound", [False, True])
@pytest.mark.parametrize("kernel", [fill, lisp_fill])
def test_a_global_is_followed_through_calls(device, monkeypatch, kernel, is_bound):
    out = np.zeros(1)
    launch = kernel.bind(out) if is_bound else lambda: kernel(out)
    for step in (0.1, 0.5, 0.1):
        monkeypatch.setitem(globals(), "STEP", step)
        for _ in range(4):
            launch()
            assert out[0] == step


def test_pickles_and_lifted_kernels_see_the_present_value(monkeypatch):
    lifted = cu.elementwise(stepped)
    assert lifted(np.zeros(1))[0] == 0.1
    monkeypatch.setitem(globals(), "STEP", 2)
    assert lifted(np.zeros(1))[0] == 2
    monkeypatch.setitem(globals(), "STEP", 3)
    out = np.zeros(1)
    pickle.loads(pickle.dumps(fill))(out)
    assert out[0] == 3


def test_cells_attributes_items_tables_and_functions():
    zero, config, items, key = 0.0, SimpleNamespace(a=1), {"a": 2, "b": 3}, "a"
    function, memory = math.sin, np.ones(2)
    table = memory.view()
    table.flags.writeable = False

    @cu.defkernel
    def mixed(i: int) -> float:
        return math.copysign(64.0, zero) + config.a + items[key] + function(0.0) + table[i]

    def check():
        assert mixed(1) == mixed.__wrapped__(1)

    check()
    zero = -0.0
    check()
    config.a = 5
    check()
    config, key = SimpleNamespace(a=7), "b"
    check()
    items["b"], function = 11, math.cos
    check()
    memory[1] = 100
    check()


def test_an_equal_value_keeps_the_routine_and_libraries_are_not_tested():
    array = np.zeros(1000)

    @cu.defkernel
    def size() -> int:
        return array.shape[0]

    @cu.defkernel
    def plain(x: Doubles):
        for i in cu.prange(len(x)):
            x[i] = math.pi * np.float32(abs(i))

    routine = size.routine()
    array = np.ones(1000)
    assert size.routine() is routine
    assert plain._ready_for([array]).changes is None


def test_a_bad_value_is_an_error_until_it_is_mended():
    width = 2.5

    @cu.defkernel
    def inner(n: int) -> int:
        return n << width

    @cu.defkernel
    def outer() -> int:
        return inner(1)

    with pytest.raises(cu.CompileError):
        outer()
    width = 3
    assert outer() == 8
    width = "wide"
    with pytest.raises(cu.CompileError, match="expected a number, not a str"):
        outer()
    width = 4
    assert outer() == 16


def test_a_loops_variable_is_not_followed():
    kernels = []
    for factor in (2, 3):

        @cu.defkernel
        def scaled(n: int) -> int:
            return n * factor  # noqa: B023

        assert scaled(1) == factor
        kernels.append(scaled)
    assert kernels[1](1) == 3
    factor = 4
    for kernel in kernels:
        with pytest.raises(cu.CompileError, match="factor is assigned in the loop"):
            kernel(1)


def test_a_value_that_tells_kernels_apart_is_not_followed():
    def make():
        @cu.defkernel
        def value() -> int:
            return setting

        return value

    setting = 1
    first = make()
    setting = 2
    assert make()() == 2
    with pytest.raises(cu.CompileError, match="def ran again"):
        first()


def test_a_kernel_holds_nothing_else_of_its_definer_and_can_be_freed():
    def make(factor, unused):
        @cu.defkernel
        def scaled(n: "int") -> int:
            return n * factor

        return scaled

    unused = weakref.ref(array := np.zeros(1))
    kernels = [make(factor, array) for factor in (2, 3)]
    del array
    assert unused() is None
    assert [kernel(1) for kernel in kernels] == [2, 3]
    module = weakref.ref(kernels.pop(0).module)
    gc.collect()
    assert module() is None


POWER, WEIGHTS, SETTINGS, EXPANSIONS = 2, [1.0], SimpleNamespace(shift=0.0), []


def total_weight():
    return sum(weight for weight in WEIGHTS)


@cu.defkernelmacro
def weighted_power(x):
    EXPANSIONS.append(str(x))
    return math.prod([x] * POWER, start=total_weight()) + SETTINGS.shift


@pytest.mark.parametrize("spelling", ["python", "lisp"])
def test_what_a_macro_reads_is_followed(spelling, monkeypatch):
    @cu.defkernel
    def python(out: Doubles, x: float):
        out[0] = weighted_power(x)

    lisp = cu.defkernel(
        "(defkernel with-macro (void ((out double*) (x double)))"
        "  (set (aref out 0) (weighted-power x)))"
    )
    kernel, out = python if spelling == "python" else lisp, np.zeros(1)
    monkeypatch.setitem(globals(), "WEIGHTS", [1.0])
    bound = kernel.bind(out, 3.0)
    for change in (
        lambda: monkeypatch.setitem(globals(), "POWER", 3),
        lambda: WEIGHTS.append(0.5),
        lambda: monkeypatch.setattr(SETTINGS, "shift", 7.0),
    ):
        change()
        expected = weighted_power(3.0)
        for count, launch in enumerate([bound, lambda: kernel(out, 3.0)] * 3):
            out[0] = 0
            launch()
            assert out[0] == expected
            assert not (count and EXPANSIONS), "the macro runs only when something has changed"
            EXPANSIONS.clear()
