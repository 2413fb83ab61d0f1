"""The instructions that feed and drive tensor cores. Only the lowering of tiles writes them.

Every lane of a warp must reach each. A *fragment* is a lane's part of a small matrix, laid out as
in the PTX manual. Two halves or bfloat16s of it share a uint, the earlier in the low bits.
"""

from clcuda.lang.ir.builtins.row import ABSENT, NO_RULE, Builtin, Signatures
from clcuda.lang.ir.types import FLOAT, INT, NARROW_FLOATS, UINT, VOID, Pointer, vector

SUMS, WORDS = vector(FLOAT, 4), vector(UINT, 4)


def _row(name: str, signatures: Signatures) -> Builtin:
    return Builtin(name, signatures, ABSENT, NO_RULE, "warp")


ROWS = (
    # Adds the product of a 16 by 16 and a 16 by 8 matrix to the third operand.
    *(
        _row(f"%mma-{t}", {(left, vector(UINT, 2), SUMS): SUMS for left in (WORDS, vector(t, 8))})
        for t in NARROW_FLOATS
    ),
    # The same for 16 by 8 and 8 by 8 floats, which it first rounds to TF32.
    _row("%mma-tf32", {(SUMS, vector(FLOAT, 2), SUMS): SUMS}),
    # Fragments of four 8 by 8 matrices in shared memory. Each lane points to one of their rows.
    *(
        _row(name, {(Pointer(t),): WORDS for t in NARROW_FLOATS})
        for name in ("%load-matrices", "%load-transposed-matrices")
    ),
    # Starts to fill 16 bytes of shared memory: with so many bytes of global memory, then zeros.
    _row("%copy-async", {(Pointer(t), Pointer(t), INT): VOID for t in (*NARROW_FLOATS, FLOAT)}),
    # Makes a group of the copies that the thread has started since its last.
    _row("%commit-copies", {(): VOID}),
    # Waits until no more than a constant number of its latest groups are unfinished.
    _row("%wait-for-copies", {(INT,): VOID}),
)
