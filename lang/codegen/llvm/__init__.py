"""The CPU back end: a kernel becomes LLVM IR text in which threads are SIMD lanes.

A *gang* is the set of threads that share one vector. `pipeline` runs the steps in order: it
inlines the kernel, has `optimize` rewrite it with the help of `analysis`, and has `emit` write
the text. `runtime` is what the compiled kernel shares with its host.
"""
