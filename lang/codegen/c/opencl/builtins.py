"""OpenCL's spelling of each built-in, and the names that it keeps from a program."""

from clcuda.lang.codegen.c.dialect import MATHS, Spelling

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

# The lane that each shuffle reads, and the result of each vote.
SOURCE_LANES = {
    "shfl": "b & 31",
    "shfl-up": "lane - (b & 31)",
    "shfl-down": "lane + (b & 31)",
    "shfl-xor": "lane ^ (b & 31)",
}
VOTES = {
    "ballot": "ballot(slots, a)",
    "warp-any": "ballot(slots, a) != 0",
    "warp-all": "ballot(slots, !a) == 0",
    "syncthreads": "any_in_group(slots, a)",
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

# All of a work-group calls these together. `slots` has a word for each work-item, and one more.
EXCHANGES = """\
static int group_size(void) { return get_local_size(0) * get_local_size(1) * get_local_size(2); }
static int lanes_in_warp(void) { return min(32, group_size() - (thread_number() & ~31)); }

static ulong exchange(__local ulong *slots, ulong value, int lane) {
    slots[thread_number()] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane >= 0 && lane < lanes_in_warp()) value = slots[(thread_number() & ~31) + lane];
    barrier(CLK_LOCAL_MEM_FENCE);
    return value;
}

static uint ballot(__local ulong *slots, uchar vote) {
    slots[thread_number()] = vote;
    barrier(CLK_LOCAL_MEM_FENCE);
    uint votes = 0;
    for (int lane = 0; lane < lanes_in_warp(); ++lane)
        votes |= (uint)slots[(thread_number() & ~31) + lane] << lane;
    barrier(CLK_LOCAL_MEM_FENCE);
    return votes;
}

static uchar any_in_group(__local ulong *slots, uchar vote) {
    __local int *found = (__local int *)(slots + group_size());
    if (thread_number() == 0) *found = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (vote) atomic_or(found, 1);
    barrier(CLK_LOCAL_MEM_FENCE);
    vote = *found;
    barrier(CLK_LOCAL_MEM_FENCE);
    return vote;
}"""

# The first work-item to fail leaves the assertion's number, its group and its place in it.
FAIL = """\
static void fail(__global int *failure, int assertion) {
    if (atomic_cmpxchg(failure, 0, assertion) == 0)
        for (int axis = 0; axis < 3; ++axis) {
            failure[1 + axis] = get_group_id(axis);
            failure[4 + axis] = get_local_id(axis);
        }
}"""

# Keywords and types, then what emitted code mentions.
_WORDS = r"""
    global local constant generic kernel uniform pipe (read|write)_only read_write complex imaginary
    (bool|u?char|u?short|u?int|u?long|ulonglong|half|float|double|quad)(\d+(x\d+)?)? \w+_t vec_step
    (as|convert|get|atom|atomic|native|cl|cles|vload|vstore)_\w+ kernel_exec array\d+ printf
    abs fabs f?min f?max isnan isinf isfinite popcount clz mul_hi thread_number lanes_in_warp
    exchange ballot any_in_group group_size fail slots failure dynamic_shared
"""
RESERVED = "|".join([*_WORDS.split(), *MATHS.values()])
