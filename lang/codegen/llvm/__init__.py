"""The CPU back end: a kernel becomes LLVM IR text in which threads are SIMD lanes.

The passes, in order: `inline` (calls, jumps, constants, pointers), `variance` (what differs between
threads), `regions` (barrier-free runs); then `kernel` writes the text. A *gang* is the set of
threads that share one vector.
"""

from clcuda.lang.codegen.llvm.kernel import Emitted, emit
from clcuda.lang.codegen.llvm.target import Target

__all__ = ["Emitted", "Target", "emit"]
