"""The folder computes as a device does, and leaves alone what a device must decide."""

import pytest

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import FLOAT, INT, UINT, UINT8
from clcuda.lang.passes.fold import folded


def op(name, type_, *args):
    operands = (arg if isinstance(arg, ir.Node) else ir.Const(type_, arg) for arg in args)
    return ir.Op(type_, name, tuple(operands))


@pytest.mark.parametrize(
    ("node", "value"),
    [
        (op("/", INT, op("-", INT, 1, 8), 2), -3),
        (op("mod", INT, -7, 2), 1),
        (op("rem", INT, -7, 2), -1),
        (op("-", UINT, 0, 1), 2**32 - 1),
        (op("lognot", UINT, 1), 2**32 - 2),
        (ir.Cast(UINT8, op("*", INT, 100, 3)), 44),
    ],
)
def test_integers(node, value):
    assert folded(node).value == value


def test_a_zero_divisor_and_a_long_shift_fold_to_what_devices_give():
    nodes = [
        op("/", INT, 1, 0),
        op("mod", INT, -7, 0),
        op("shl", INT, 1, 32),
        op("shr", INT, -5, 99),
    ]
    assert [folded(node).value for node in nodes] == [0, -7, 0, -1]


def test_floats_are_left_to_the_device():
    node = op("+", FLOAT, 1.0, 2.0)
    assert folded(node) is node
