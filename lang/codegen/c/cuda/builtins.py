"""CUDA's spelling of each built-in, and the names that it keeps from a program."""

from clcuda.lang.codegen.c.cuda import tensor_cores
from clcuda.lang.codegen.c.dialect import MATHS, Spelling
from clcuda.lang.codegen.c.operations import HELPERS

_ADD_WORD = "return atomicAdd((unsigned long long *)p, {}(unsigned long long)a);"
_EXCHANGE_WORD = "atomicExch((unsigned long long *)p, (unsigned long long){})"


def _by_type(integers: str, floats: str) -> dict[str, str]:
    on_integers = dict.fromkeys(("int", "uint", "long", "ulong"), integers)
    return on_integers | {"float": f"{floats}f", "double": floats}


BUILTINS: dict[str, Spelling] = {
    **{name: function + "{f}" for name, function in MATHS.items()},
    **{name: name for name in ("isnan", "isinf", "isfinite")},
    **{name: _by_type(name, f"f{name}") for name in ("min", "max")},
    # Toolkits disagree on whether these give int or unsigned.
    **{name: f"(int)__{name}{{ll}}" for name in ("popc", "clz", "ffs")},
    **{f"atomic-{name}": f"atomic{name.title()}" for name in ("add", "sub", "min", "max", "exch")},
    **{f"atomic-{name}": f"atomic{name.title()}" for name in ("and", "or", "xor", "inc", "dec")},
    "atomic-cas": "atomicCAS",
    "abs": _by_type("abs", "fabs") | {"long": "llabs"},
    "brev": "({T})__brev{ll}",
    "mul-hi": {"int": "__mulhi", "uint": "__umulhi", "long": "__mul64hi", "ulong": "__umul64hi"},
    "erfinv": "erfinv{f}",
    "__exp": "__expf",
    "__divide": "__fdividef",
    "float-as-int": "__float_as_int",
    "float-as-uint": "__float_as_uint",
    "int-as-float": "__int_as_float",
    "uint-as-float": "__uint_as_float",
    "double-as-long": "__double_as_longlong",
    "long-as-double": "__longlong_as_double",
    "threadfence": "__threadfence",
    "syncthreads": "__syncthreads",
    "syncwarp": "__syncwarp",
    "shfl": "__shfl_sync",
    **{f"shfl-{way}": f"__shfl_{way}_sync" for way in ("up", "down", "xor")},
    "ballot": "__ballot_sync",
    "warp-any": "__any_sync",
    "warp-all": "__all_sync",
    "lane-id": ("int lane;", 'asm("mov.u32 %0, %%laneid;" : "=r"(lane));', "return lane;"),
}

# The overloads of atomics that CUDA lacks, in terms of those that it has.
MISSING_ATOMICS = {
    ("atomic-add", "long"): _ADD_WORD.format(""),
    ("atomic-sub", "long"): _ADD_WORD.format("-"),
    **{("atomic-sub", kind): "return atomicAdd(p, -a);" for kind in ("ulong", "float", "double")},
    ("atomic-exch", "long"): f"return {_EXCHANGE_WORD.format('a')};",
    ("atomic-exch", "double"): (
        f"return __longlong_as_double({_EXCHANGE_WORD.format('__double_as_longlong(a)')});"
    ),
    ("atomic-cas", "long"): (
        "return atomicCAS((unsigned long long *)p, (unsigned long long)a, (unsigned long long)b);"
    ),
}

# What emitted code mentions, and so no variable may hide.
_MENTIONED = r"""
    atomic_(add|sub|mul|div|f?min|f?max|and|or|xor|inc|dec|exch|cas)(_anywhere)?
    array\d+ clcuda dynamic_shared
    (erfinv|fabs|fmax|fmin)f? abs llabs min max isnan isinf isfinite mul_hi
    lane_id popc clz ffs brev (load|store)_uncached printf size_t std end_thread
    to_(u?int\d*|u?long|half|float|bfloat16) (make_)?(int|float|double)[234]
"""
RESERVED = "|".join(
    [
        *f"{_MENTIONED} {HELPERS} {tensor_cores.HELPERS}".split(),
        *(f"{name}f?" for name in MATHS.values()),
    ]
)
