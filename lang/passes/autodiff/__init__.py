"""Forward and reverse derivatives of explicit-grid programs, as further programs.

`lowering` flattens a kernel into scalar single assignments, and `convergence` lets every thread
reach every barrier. `logs` then turns it into a pure function: what a launch reads from memory
that it also writes comes from a log. `forward` and `reverse` differentiate that function, and
`kernel` ties the passes together.
"""
