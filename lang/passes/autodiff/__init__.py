"""Forward and reverse derivatives of explicit-grid programs, as further programs.

`to_ssa` lowers a kernel to scalars that are assigned once, and `convergence` lets every thread
reach every barrier. `logs` then turns it into a pure function: what a launch reads from memory
that it also writes comes from a log. `forward` and `reverse` differentiate that function, and
`from_ssa` and `assembly` make IR of it again. `kernel` ties these together. `dual` makes
the programs from which derivatives of higher order are taken.

For one launch's sizes, `ownership`, `stencils` and `zeroing` find where reverse mode needs no
atomics, and where an adjoint need not be zeroed beforehand.
"""
