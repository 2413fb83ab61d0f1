"""Derivatives of launches: the tape, and what is built on it.

A `Tape` observes launches (`recording`), and later runs a derived kernel for each one that lies
between the inputs and the outputs (`evaluation`). `lang.passes.autodiff` writes those kernels.
"""
