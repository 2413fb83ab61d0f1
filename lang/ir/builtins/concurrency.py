"""Atomics, barriers and warp operations."""

from clcuda.lang.ir.builtins.row import FLAT, NO_RULE, STRUCTURAL, Builtin, Signatures
from clcuda.lang.ir.types import BOOL, INT, INTEGERS, NUMBERS, UINT, VOID, Pointer, Scalar


def _atomic(
    name: str, types: tuple[Scalar, ...], derivative: str = FLAT, operands: int = 1
) -> Builtin:
    """An atomic takes a pointer and its operands, and gives the value that it found."""
    signatures: Signatures = {(Pointer(t), *(t,) * operands): t for t in types}
    return Builtin(f"atomic-{name}", signatures, "native:atomic", derivative, "atomic")


def _shuffle(name: str) -> Builtin:
    signatures: Signatures = {(t, INT): t for t in NUMBERS}
    return Builtin(name, signatures, "native:shuffle", STRUCTURAL, "warp")


_STORES: Signatures = {(Pointer(t), t): VOID for t in NUMBERS}

# A warp operation involves the lanes that reach it together.
ROWS = (
    _atomic("add", NUMBERS, STRUCTURAL),
    _atomic("sub", NUMBERS, STRUCTURAL),
    _atomic("min", INTEGERS),
    _atomic("max", INTEGERS),
    _atomic("and", INTEGERS),
    _atomic("or", INTEGERS),
    _atomic("xor", INTEGERS),
    _atomic("inc", (UINT,)),
    _atomic("dec", (UINT,)),
    _atomic("exch", NUMBERS, NO_RULE),
    _atomic("cas", INTEGERS, operands=2),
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
)
