"""The names that pickles hold for the objects of `api`; `clcuda.lang.pickles` says how it works."""

import sys

from clcuda.lang.pickles import ReleasedPaths

# Each private name that a pickle may hold, and where that thing is now. Never remove a row.
HOMES = {
    "kernel._unpickle": "clcuda.api.program.kernel:_unpickle",
    "modules._unpickle": "clcuda.api.program.modules:_unpickle",
    "Files": "clcuda.api.program.definitions:Files",
    "Lifted": "clcuda.api.program.vectorize:Lifted",
    "Link": "clcuda.api.program.linking:Link",
    "Lowered": "clcuda.api.program.definitions:Lowered",
    "PythonMacro": "clcuda.api.program.definitions:PythonMacro",
    "StructType": "clcuda.api.program.structs:StructType",
    "Text": "clcuda.api.program.definitions:Text",
    "VectorType": "clcuda.api.program.vector_types:VectorType",
}
# The modules of release 0.1.0, and what its pickles took from each.
_RELEASED = {
    "algorithms.compaction": "compact",
    "algorithms.sorting": "sort_by_key",
    "algorithms.sums": "scan sum",
    "ambient": """defglobal defkernel defkernel_symbol_macro defkernelmacro defstruct
        expand_macro expand_macro_1""",
    "autodiff.checking": "gradcheck",
    "autodiff.for_jax": "jax_function",
    "autodiff.for_torch": "torch_function",
    "autodiff.functions": "grad value_and_grad",
    "autodiff.sparse": "jacobian",
    "autodiff.tape": "Tape",
    "cuda": "",
    "cuda.raw": "RawKernel",
    "decorators": "Lowered",
    "definitions": "Link PythonMacro Text",
    "devices": "current_device device gpu_count synchronize with_cuda",
    "kernel": "Kernel _unpickle",
    "lifting": "Lifted elementwise vmap",
    "memory.block": "MemoryBlock asblock",
    "memory.raw": "DeviceMemory HostMemory memcpy",
    "memory.residency": "resident",
    "memory.transfers": "transfers",
    "modules": "Module _unpickle load module",
    "replay": "capture",
    "signatures": "Array Pointer",
    "streams": "Event Stream Timer",
}

sys.meta_path.insert(0, ReleasedPaths("api", _RELEASED))
