"""The expressions that the host evaluates between launches, with the language's exact meaning."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from clcuda.lang.ir import constants
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import OPPOSITE
from clcuda.lang.ir.layout import size_of, split_fields
from clcuda.lang.ir.spelling import type_name
from clcuda.lang.ir.types import Array, Pointer, Scalar, Struct, Type
from clcuda.lang.ir.walk import variable_of
from clcuda.lang.source import Span

_TOTAL = ("+", "-", "*", "min", "max", *OPPOSITE)


class HostFault(Exception):
    """A fault of the kernel, met while the host evaluated one of its expressions."""

    def __init__(self, message: str, span: Span, kind: str | None = None) -> None:
        super().__init__(message)
        self.span = span
        self.kind = kind


def is_exact(type_: Type) -> bool:
    """Whether the host computes with values of this type: integers and booleans."""
    return isinstance(type_, Scalar) and type_.kind != "float"


def can_hold(type_: Type) -> bool:
    return is_exact(type_) or isinstance(type_, Pointer | Array)


def can_evaluate(value: ir.Expr) -> bool:
    """Whether `evaluate` takes `value`, given a way to read its variables."""
    if not can_hold(value.type):
        return False
    match value:
        case ir.Const() | ir.Ref():
            return True
        case ir.Op():
            operands = value.args if value.name in constants.FOLDABLE else ()
            return bool(operands) and all(is_exact(a.type) and can_evaluate(a) for a in operands)
        case ir.Cast():
            return can_evaluate(value.value)
        case ir.Select():
            return all(can_evaluate(part) for part in (value.test, value.then, value.otherwise))
        case ir.Dimension():
            return can_evaluate(value.array)
        case ir.Field():
            return variable_of(value) is not None
        case ir.Index() if isinstance(value.type, Pointer) and isinstance(value.base.type, Pointer):
            return can_evaluate(value.base) and can_evaluate(value.indices[0])
    return False


def evaluate(value: ir.Expr, read: Callable[[ir.Var], Any], strict: bool = False) -> Any:
    """`read` gives an integer, the bytes of a float or struct, an array, or a list of arrays.

    With `strict`, signed overflow and an oversized shift are faults.
    """
    match value:
        case ir.Ref():
            return read(value.var)
        case ir.Const():
            return value.value
        case ir.Dimension(_, array) if isinstance(array.type, Pointer):
            given = evaluate(array, read, strict)
            return given.nbytes // size_of(array.type.element)
        case ir.Dimension():
            return evaluate(value.array, read, strict).shape[value.axis]
        case ir.Op():
            operands = [evaluate(operand, read, strict) for operand in value.args]
            if value.name in constants.DIVISIONS and not operands[1]:
                raise HostFault("integer division by zero", value.span, "division")
            if strict:
                _check_range(value, operands, constants.evaluate(value.name, operands))
            assert isinstance(value.type, Scalar)
            return constants.evaluate_integers(value.name, operands, value.type)
        case ir.Cast():
            return _fitted(value.type, evaluate(value.value, read, strict))
        case ir.Select():
            return evaluate(
                value.then if evaluate(value.test, read, strict) else value.otherwise, read, strict
            )
        case ir.Field():
            whole, start = split_fields(value)
            return decode(value.type, evaluate(whole, read, strict)[start:])
        case ir.Index():
            arrays, index = (
                evaluate(value.base, read, strict),
                evaluate(value.indices[0], read, strict),
            )
            if not 0 <= index < len(arrays):
                message = f"index {index} is out of bounds for a list of {len(arrays)} arrays"
                raise HostFault(message, value.span)
            return arrays[index]
    raise AssertionError(value)


def evaluator(value: ir.Expr) -> Callable[[Callable[[ir.Var], Any]], Any]:
    """`evaluate` as a function of `read` alone, which is quicker for a time loop's arithmetic."""
    match value:
        case ir.Ref(_, var):
            return lambda read: read(var)
        case ir.Const(_, number):
            return lambda read: number
        case ir.Op(Scalar() as type_, name, (first, second)) if name in _TOTAL:
            apply, left, right = constants.FOLDS[name], evaluator(first), evaluator(second)
            least, most = type_.limits if type_.is_integer else (False, True)

            def operation(read: Callable[[ir.Var], Any]) -> Any:
                exact = apply(left(read), right(read))
                return exact if least <= exact <= most else type_.wrap(exact)

            return operation
    return partial(evaluate, value)


def _check_range(operation: ir.Op, operands: list[int], exact: Any) -> None:
    type_, span = operation.type, operation.span
    assert isinstance(type_, Scalar)
    if operation.name in ("shl", "shr"):
        if not 0 <= operands[1] < type_.bits:
            raise HostFault(f"oversized shift: the count is {operands[1]}", span, "shift")
    elif type_.kind == "signed" and type_.wrap(exact) != exact:
        message = f"signed overflow: {exact} does not fit {type_name(type_, span)}"
        raise HostFault(message, span, "overflow")


def decode(type_: Type, data: bytes) -> int | bytes:
    """The value at the start of `data`, as `evaluate` wants it."""
    assert isinstance(type_, Scalar | Struct)
    data = data[: type_.size]
    return _fitted(type_, int.from_bytes(data, sys.byteorder)) if is_exact(type_) else data


def _fitted(type_: Any, value: Any) -> Any:
    return constants.cast(value, type_)
