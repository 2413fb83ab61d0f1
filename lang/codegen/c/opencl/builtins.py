"""OpenCL's spelling of each built-in, and the names that it keeps from a program."""

from clcuda.lang.codegen.c.dialect import MATHS, Spelling
from clcuda.lang.codegen.c.operations import HELPERS

_INTEGERS = ("int", "uint", "long", "ulong")
_REALS = ("float", "double")
_BARRIER = "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);"

# A first guess, then Halley's method; in the tails on erfc, where erf has no digits left.
_ERFINV = (
    "{T} y = fabs(a), w = log((1 - y) * (1 + y)), t = 4.33f + w / 2;",
    "if (!(y < 1)) return y == 1 ? a * INFINITY : NAN;",
    "{T} x = y < 0.5f ? 0.886f * y : sqrt(sqrt(t * t - w / 0.147f) - t);",
    "for (int pass = 0; pass < 4; ++pass) {{",
    "    {T} error = y < 0.5f ? erf(x) - y : (1 - y) - erfc(x);",
    "    x -= error / (1.1283792f * exp(-x * x) + x * error);",
    "}}",
    "return copysign(x, a);",
)

BUILTINS: dict[str, Spelling] = {
    **MATHS,
    **{name: name for name in ("isnan", "isinf", "isfinite")},
    **{n: dict.fromkeys(_INTEGERS, n) | dict.fromkeys(_REALS, f"f{n}") for n in ("min", "max")},
    "abs": {"int": "(int)abs", "long": "(long)abs", "float": "fabs", "double": "fabs"},
    "popc": "(int)popcount",
    "clz": "(int)clz",
    "ffs": ("return a ? {bits} - clz(a & ({T})(0 - (ulong)a)) : 0;",),
    "brev": (
        "ulong reversed = 0;",
        "for (int bit = 0; bit < {bits}; ++bit) reversed = reversed << 1 | (a >> bit & 1);",
        "return reversed;",
    ),
    "mul-hi": "mul_hi",
    "erfinv": _ERFINV,
    "__exp": "native_exp",
    "__divide": "native_divide",
    **{f"float-as-{kind}": f"as_{kind}" for kind in ("int", "uint")},
    **{f"{kind}-as-float": "as_float" for kind in ("int", "uint")},
    "double-as-long": "as_long",
    "long-as-double": "as_double",
    "syncthreads": (_BARRIER,),
    "syncwarp": (_BARRIER,),
    "threadfence": (
        "#ifdef __NV_CL_C_VERSION  // whose mem_fence orders only within the work-group",
        'asm volatile("membar.gl;" ::: "memory");',
        "#endif",
        "mem_fence(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);",
    ),
    "lane-id": ("return thread_number() % 32;",),
}

THREAD_NUMBER = """\
static int thread_number(void) {
    int row = get_local_id(1) + get_local_size(1) * get_local_id(2);
    return get_local_id(0) + get_local_size(0) * row;
}"""

# A device that lacks one of these defines no macro for it, and gets no kernel that needs it.
EXTENSIONS = "\n".join(
    f"#ifdef {name}\n#pragma OPENCL EXTENSION {name} : enable\n#endif"
    for name in ("cl_khr_fp64", "cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics")
)

# OpenCL fuses a product with a sum only within one expression, and a vector's are in two helpers.
CONTRACTION = "#ifdef __clang__", "#pragma clang fp contract(fast)", "#endif"

# What `barriers` leaves of these built-ins. `slots` has a word for each work-item's offer, and then
# two ints that take turns to find the lowest stop: one is reset while the other is read.
MEETINGS = {"syncthreads": "meet", "shfl": "receive"}
MEETING_FUNCTIONS = """\
static int group_size(void) { return get_local_size(0) * get_local_size(1) * get_local_size(2); }
static int lanes_in_warp(void) { return min(32, group_size() - (thread_number() & ~31)); }

static int meet(__local ulong *slots, int stop, ulong offer, uint round) {
    __local int *lowest = (__local int *)(slots + group_size());
    atomic_min(&lowest[round % 2], stop);
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    int next = lowest[round % 2];
    slots[thread_number()] = stop == next ? offer : 0;
    if (thread_number() == 0) lowest[1 - round % 2] = INT_MAX;
    barrier(CLK_LOCAL_MEM_FENCE);
    return next;
}

static ulong receive(__local ulong *slots, ulong own, int lane) {
    __local ulong *offers = slots + (thread_number() & ~31);
    if (lane > -32) return lane >= 0 && lane < lanes_in_warp() ? offers[lane] : own;
    ulong votes = 0;
    for (lane = 0; lane < lanes_in_warp(); ++lane) votes |= offers[lane] << lane;
    return votes;
}"""

# Keywords and types, then what emitted code mentions.
_WORDS = r"""
    global local constant generic kernel uniform pipe (read|write)_only read_write complex imaginary
    (bool|u?char|u?short|u?int|u?long|ulonglong|half|float|double|quad)(\d+(x\d+)?)? \w+_t vec_step
    (as|convert|get|atom|atomic|native|cl|cles|vload|vstore)_\w+ kernel_exec array\d+ printf
    abs fabs f?min f?max isnan isinf isfinite popcount clz mul_hi thread_number lanes_in_warp
    meet receive group_size slots dynamic_shared
"""
RESERVED = "|".join([*_WORDS.split(), *HELPERS.split(), *MATHS.values()])
