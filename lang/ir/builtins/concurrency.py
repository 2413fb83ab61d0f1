"""Atomics, barriers and warp operations."""

from clcuda.lang.ir.builtins.row import FLAT, NO_RULE, STRUCTURAL, Builtin, Signatures
from clcuda.lang.ir.types import BOOL, INT, INTEGERS, NUMBERS, UINT, VOID, Pointer, Scalar


def _atomic(
    name: str, cuda: str, types: tuple[Scalar, ...], derivative: str = FLAT, operands: int = 1
) -> Builtin:
    """An atomic takes a pointer and its operands, and gives the value that it found."""
    signatures: Signatures = {(Pointer(t), *(t,) * operands): t for t in types}
    return Builtin(f"atomic-{name}", signatures, cuda, "native:atomic", derivative, "atomic")


def _shuffle(name: str, cuda: str) -> Builtin:
    signatures: Signatures = {(t, INT): t for t in NUMBERS}
    return Builtin(name, signatures, cuda, "native:shuffle", STRUCTURAL, "warp")


_STORES: Signatures = {(Pointer(t), t): VOID for t in NUMBERS}

# A warp operation involves the lanes that reach it together.
ROWS = (
    _atomic("add", "atomicAdd", NUMBERS, STRUCTURAL),
    _atomic("sub", "atomicSub", NUMBERS, STRUCTURAL),
    _atomic("min", "atomicMin", INTEGERS),
    _atomic("max", "atomicMax", INTEGERS),
    _atomic("and", "atomicAnd", INTEGERS),
    _atomic("or", "atomicOr", INTEGERS),
    _atomic("xor", "atomicXor", INTEGERS),
    _atomic("inc", "atomicInc", (UINT,)),
    _atomic("dec", "atomicDec", (UINT,)),
    _atomic("exch", "atomicExch", NUMBERS, NO_RULE),
    _atomic("cas", "atomicCAS", INTEGERS, operands=2),
    _atomic("load", "load_uncached", NUMBERS, NO_RULE, operands=0),
    Builtin("atomic-store", _STORES, "store_uncached", "native:atomic", NO_RULE, "atomic"),
    Builtin("threadfence", {(): VOID}, "__threadfence", "native:fence", FLAT, "atomic"),
    Builtin("syncthreads", {(): VOID}, "__syncthreads", "native:barrier", STRUCTURAL, "barrier"),
    Builtin("syncwarp", {(): VOID}, "__syncwarp", "native:syncwarp", STRUCTURAL, "warp"),
    _shuffle("shfl", "__shfl_sync"),
    _shuffle("shfl-up", "__shfl_up_sync"),
    _shuffle("shfl-down", "__shfl_down_sync"),
    _shuffle("shfl-xor", "__shfl_xor_sync"),
    Builtin("ballot", {(BOOL,): UINT}, "__ballot_sync", "native:vote", FLAT, "warp"),
    Builtin("warp-any", {(BOOL,): BOOL}, "__any_sync", "native:vote", FLAT, "warp"),
    Builtin("warp-all", {(BOOL,): BOOL}, "__all_sync", "native:vote", FLAT, "warp"),
    Builtin("lane-id", {(): INT}, "helper:lane_id", "native:lane_id", FLAT),
)
