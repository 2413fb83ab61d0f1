"""Atomics, barriers and warp operations."""

from collections.abc import Iterable

from clcuda.lang.ir.builtins.row import FLAT, NO_RULE, STRUCTURAL, Builtin, Signatures
from clcuda.lang.ir.types import (
    BOOL,
    FLOAT,
    INT,
    INTEGERS,
    LONG,
    NARROW_FLOATS,
    NUMBERS,
    SCALARS,
    UINT,
    VOID,
    Pointer,
    Scalar,
    is_float,
    is_number,
)


def _atomic(name: str, types: Iterable[Scalar], derivative: str, operands: int = 1) -> Builtin:
    """An atomic takes a pointer and its operands, and gives the value that it found.

    A narrow float's operand is a float, so that the result is rounded once.
    """
    signatures: Signatures = {
        (Pointer(t), *(FLOAT if t in NARROW_FLOATS else t,) * operands): t for t in types
    }
    return Builtin(f"atomic-{name}", signatures, "native:atomic", derivative, "atomic")


def _shuffle(name: str) -> Builtin:
    signatures: Signatures = {(t, INT): t for t in NUMBERS}
    return Builtin(name, signatures, "native:shuffle", STRUCTURAL, "warp")


_NUMBERS = [t for t in SCALARS if is_number(t)]  # of every width
_FLOATS = [t for t in SCALARS if is_float(t)]
_BITS = [t for t in SCALARS if not is_float(t)]
_STORES: Signatures = {(Pointer(t), t): VOID for t in NUMBERS}

# A warp operation involves the lanes that reach it together.
ROWS = (
    *(_atomic(name, _NUMBERS, STRUCTURAL) for name in ("add", "sub")),
    # On floats a NaN wins in min and max, and loses in fmin and fmax.
    *(_atomic(name, _NUMBERS, NO_RULE) for name in ("mul", "min", "max")),
    *(_atomic(name, _FLOATS, NO_RULE) for name in ("div", "fmin", "fmax")),
    *(_atomic(name, _BITS, FLAT) for name in ("and", "or", "xor")),
    *(_atomic(name, (UINT,), FLAT) for name in ("inc", "dec")),
    _atomic("exch", NUMBERS, NO_RULE),
    _atomic("cas", INTEGERS, FLAT, operands=2),
    _atomic("load", NUMBERS, NO_RULE, operands=0),
    Builtin("atomic-store", _STORES, "native:atomic", NO_RULE, "atomic"),
    Builtin("threadfence", {(): VOID}, "native:fence", FLAT, "atomic"),
    Builtin("syncthreads", {(): VOID}, "native:barrier", STRUCTURAL, "barrier"),
    Builtin("syncwarp", {(): VOID}, "native:syncwarp", STRUCTURAL, "warp"),
    _shuffle("shfl"),
    _shuffle("shfl-up"),
    _shuffle("shfl-down"),
    _shuffle("shfl-xor"),
    Builtin("ballot", {(BOOL,): UINT}, "native:vote", FLAT, "warp"),
    Builtin("warp-any", {(BOOL,): BOOL}, "native:vote", FLAT, "warp"),
    Builtin("warp-all", {(BOOL,): BOOL}, "native:vote", FLAT, "warp"),
    Builtin("lane-id", {(): INT}, "native:lane_id", FLAT),
    # (%run-start x n) is x less some number below the constant n. Where the CPU's lanes count up
    # in x it is the first lane's, so what follows from it is worked out once. Elsewhere it is x.
    Builtin("%run-start", {(t, INT): t for t in (INT, LONG)}, "native:run_start", FLAT),
)
