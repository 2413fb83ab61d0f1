"""The CUDA device: contexts, the memory pool, compilers and launches."""
