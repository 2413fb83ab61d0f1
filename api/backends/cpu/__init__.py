"""The CPU device: compiles kernels with LLVM and runs their blocks on a pool of threads."""
