"""The macros that GCC 12 defines when it builds a shared library.

We present ourselves as GCC. Headers hide their packing and alignment attributes from a compiler
that they do not know, and the layouts would then differ from the library's.
"""

import math
import struct
import sys

from clcuda.driver_api.bindgen.target import MACHINE, SYSTEM, char_is_signed

# GCC defines these as 1 unless it is asked for strict ISO C, in which they are ordinary names.
# They count in conditions alone, so that a header can be written for either.
PLAIN_NAMES = ("linux", "unix")
# The preprocessor computes these where they are used.
COMPUTED = ("__LINE__", "__FILE__", "__COUNTER__", "__DATE__", "__TIME__", "__TIMESTAMP__")

_LONG, _POINTER = struct.calcsize("l"), struct.calcsize("P")
_BYTES = {"char": 1, "short": 2, "int": 4, "long": _LONG, "long long": 8}
_WORD = "long" if _LONG == _POINTER else "long long"
_INT64 = "long" if _LONG == 8 else "long long"

_COMPILER = f"""
    __STDC__ 1; __STDC_HOSTED__ 1; __STDC_VERSION__ 201710L; __STDC_UTF_16__ 1; __STDC_UTF_32__ 1;
    __GNUC__ 12; __GNUC_MINOR__ 2; __GNUC_PATCHLEVEL__ 0; __VERSION__ "12.2.0";
    __GXX_ABI_VERSION 1017; __GNUC_STDC_INLINE__ 1; __NO_INLINE__ 1; __FINITE_MATH_ONLY__ 0;
    __GNUC_EXECUTION_CHARSET_NAME "UTF-8"; __PRAGMA_REDEFINE_EXTNAME 1; __PIC__ 2; __pic__ 2;
    __USER_LABEL_PREFIX__; __REGISTER_PREFIX__; __CHAR_BIT__ 8; __FLT_RADIX__ 2;
    __FLT_EVAL_METHOD__ 0; __FLT_EVAL_METHOD_TS_18661_3__ 0;
    __ORDER_LITTLE_ENDIAN__ 1234; __ORDER_BIG_ENDIAN__ 4321; __ORDER_PDP_ENDIAN__ 3412;
    __BYTE_ORDER__ __ORDER_{sys.byteorder.upper()}_ENDIAN__; __FLOAT_WORD_ORDER__ __BYTE_ORDER__;
    __ATOMIC_RELAXED 0; __ATOMIC_CONSUME 1; __ATOMIC_ACQUIRE 2; __ATOMIC_RELEASE 3;
    __ATOMIC_ACQ_REL 4; __ATOMIC_SEQ_CST 5; __SIZEOF_POINTER__ {_POINTER};
    __SIZEOF_FLOAT__ 4; __SIZEOF_DOUBLE__ 8; {"__SIZEOF_INT128__ 16" * (_POINTER == 8)};
    {"__LP64__ 1; _LP64 1" * (_LONG == 8)}"""
_SYSTEMS = {
    "linux": """__linux__ 1; __linux 1; __gnu_linux__ 1; __unix__ 1; __unix 1; __ELF__ 1;
        linux linux; unix unix""",
    "darwin": "__APPLE__ 1; __MACH__ 1",
    "win32": "_WIN32 1; __stdcall; __cdecl; __declspec(x) __attribute__((x))"
    + "; __int8 char; __int16 short; __int32 int; __int64 long long"
    + "; _WIN64 1" * (_POINTER == 8),
}
# What every processor of the kind has, and so what a compiler assumes unless told of more.
_PROCESSORS = {
    "x86_64": """__x86_64 1; __amd64 1; __amd64__ 1; __k8 1; __k8__ 1; __MMX__ 1; __SSE__ 1;
        __SSE2__ 1; __FXSR__ 1; __SSE_MATH__ 1; __SSE2_MATH__ 1; __MMX_WITH_SSE__ 1; __SEG_FS 1;
        __SEG_GS 1; __ATOMIC_HLE_ACQUIRE 65536; __ATOMIC_HLE_RELEASE 131072""",
    "aarch64": """__AARCH64EL__ 1; __ARM_64BIT_STATE 1; __ARM_ARCH 8; __ARM_ARCH_8A 1;
        __ARM_ARCH_ISA_A64 1; __ARM_ARCH_PROFILE 65; __ARM_FEATURE_CLZ 1; __ARM_FEATURE_FMA 1;
        __ARM_FEATURE_IDIV 1; __ARM_FEATURE_NUMERIC_MAXMIN 1; __ARM_FEATURE_UNALIGNED 1;
        __ARM_FP 14; __ARM_FP16_ARGS 1; __ARM_FP16_FORMAT_IEEE 1; __ARM_NEON 1;
        __ARM_PCS_AAPCS64 1; __ARM_SIZEOF_MINIMAL_ENUM 4""",
}
_LINUX = """__BIGGEST_ALIGNMENT__ 16; __SIZEOF_LONG_DOUBLE__ 16; __DEC_EVAL_METHOD__ 2;
    __DECIMAL_DIG__ __LDBL_DECIMAL_DIG__; __GNUC_WIDE_EXECUTION_CHARSET_NAME "UTF-32LE";
    __GCC_ASM_FLAG_OUTPUTS__ 1; __GCC_HAVE_DWARF2_CFI_ASM 1; __GCC_CONSTRUCTIVE_SIZE 64;
    __GCC_IEC_559 2; __GCC_IEC_559_COMPLEX 2; __HAVE_SPECULATION_SAFE_VALUE 1"""
_LINUX_ON = {
    "x86_64": """__code_model_small__ 1; __GCC_DESTRUCTIVE_SIZE 64; __SIZEOF_FLOAT80__ 16;
        __SIZEOF_FLOAT128__ 16; __DECIMAL_BID_FORMAT__ 1""",
    "aarch64": """__AARCH64_CMODEL_SMALL__ 1; __GCC_DESTRUCTIVE_SIZE 256; __ARM_ALIGN_MAX_PWR 28;
        __ARM_ALIGN_MAX_STACK_PWR 16; __ARM_SIZEOF_WCHAR_T 4; __FLT_EVAL_METHOD_C99__ 0;
        __FP_FAST_FMA 1; __FP_FAST_FMAF 1; __FP_FAST_FMAF32 1; __FP_FAST_FMAF32x 1;
        __FP_FAST_FMAF64 1; __GCC_HAVE_SYNC_COMPARE_AND_SWAP_16 1""",
}
LOCK_FREE_TYPES = "BOOL CHAR CHAR16_T CHAR32_T WCHAR_T SHORT INT LONG LLONG POINTER".split()  # noqa: SIM905

# The instruction sets that `#pragma GCC target` can turn on.
EXTENSIONS = r"__(S?SSE|AVX|AMX|FMA|F16C|BMI|AES|SHA|PCLMUL|POPCNT|LZCNT|CRC32|ARM_FEATURE)\w*"
_UNKNOWN_EVERYWHERE = "__(INCLUDE_LEVEL|BASE_FILE|FILE_NAME)__"
_UNKNOWN_OFF_LINUX = (
    r"__(U?INT_FAST|WINT_|LDBL_|FLT[\d_]|DEC(\d|IMAL|_)|BIGGEST_ALIGN|SIZEOF_|GCC_|FP_FAST)\w*"
)
_UNKNOWN_PROCESSORS = (
    r"_(_?ARCH_|_?CALL_|_?(BIG|LITTLE)_ENDIAN_|_(LONG_DOUBLE|FLOAT128|SSE|MMX|i[3-6]86|ARM|arm|VFP"
    r"|thumb|ALTIVEC|VSX|VEC|PPC|ppc|POWER|powerpc|riscv|s390|mips|loongarch|sparc))\w*"
)


def defines(table: str) -> str:
    """Turn `A 1; B 2` into #define lines."""
    return "".join(f"#define {row.strip()}\n" for row in table.split(";") if row.strip())


def predefined(system: str = SYSTEM, machine: str = MACHINE) -> str:
    """Return the #define lines. They are complete for Linux on x86-64 and on AArch64."""
    signed = char_is_signed(system, machine)
    wide = "unsigned short" if system == "win32" else "int" if signed else "unsigned int"
    rows = [_COMPILER, _SYSTEMS.get(system, "__unix__ 1"), _PROCESSORS.get(machine, "")]
    rows += [f"__{machine}__ 1", "__CHAR_UNSIGNED__ 1" * (not signed), *_standard_integers(wide)]
    rows += ["__arm64__ 1; __arm64 1"] * ((system, machine) == ("darwin", "aarch64"))
    rows += [_binary_float("FLT", 24, 128, "F"), _binary_float("DBL", 53, 1024, "")]
    if machine in _PROCESSORS:
        rows += [f"__GCC_ATOMIC_{name}_LOCK_FREE 2" for name in LOCK_FREE_TYPES]
        rows += [f"__GCC_HAVE_SYNC_COMPARE_AND_SWAP_{size} 1" for size in (1, 2, 4, 8)]
        rows += ["__GCC_ATOMIC_TEST_AND_SET_TRUEVAL 1"]
    if system == "linux":
        rows += [_integer("WINT", "unsigned int", "TYPE MAX MIN WIDTH SIZEOF")]
    if system == "linux" and machine in _LINUX_ON:
        rows += _linux(machine)
    return defines(";".join(rows))


def unknown_macros(system: str = SYSTEM, machine: str = MACHINE) -> str:
    """Return a pattern for the names that GCC may define here although `predefined` does not."""
    patterns = [_UNKNOWN_EVERYWHERE]
    if system != "linux" or machine not in _LINUX_ON:
        patterns += [_UNKNOWN_OFF_LINUX] + [r"__ARM_\w+"] * (machine == "aarch64")
    if machine not in _PROCESSORS:
        patterns += [_UNKNOWN_PROCESSORS]
    return "|".join(patterns)


def _standard_integers(wide: str) -> list[str]:
    rows = [
        _integer("SCHAR", "signed char", "MAX WIDTH"),
        _integer("SHRT", "short", "MAX WIDTH"),
        _integer("INT", "int", "MAX WIDTH"),
        _integer("LONG", "long", "MAX WIDTH"),
        _integer("LONG_LONG", "long long", "MAX WIDTH"),
        f"__SIZEOF_SHORT__ 2; __SIZEOF_INT__ 4; __SIZEOF_LONG__ {_LONG}; __SIZEOF_LONG_LONG__ 8",
        _integer("SIZE", f"unsigned {_WORD}", "TYPE MAX WIDTH SIZEOF"),
        _integer("PTRDIFF", _WORD, "TYPE MAX WIDTH SIZEOF"),
        _integer("WCHAR", wide, "TYPE MAX MIN WIDTH SIZEOF"),
        _integer("SIG_ATOMIC", "int", "TYPE MAX MIN WIDTH"),
        _integer("CHAR16", "unsigned short", "TYPE"),
        _integer("CHAR32", "unsigned int", "TYPE"),
        _both_signs("INTPTR", _WORD, "TYPE MAX"),
        _both_signs("INTMAX", _INT64, "TYPE MAX C"),
    ]
    for bits, ctype in ((8, "signed char"), (16, "short"), (32, "int"), (64, _INT64)):
        rows.append(_integer(f"INT{bits}", ctype, "TYPE MAX C"))
        rows.append(_integer(f"UINT{bits}", _unsigned(ctype), "TYPE MAX C"))
        rows.append(_both_signs(f"INT_LEAST{bits}", ctype, "TYPE MAX"))
    return rows


def _linux(machine: str) -> list[str]:
    rows = [_LINUX, _LINUX_ON[machine], _both_signs("INT_FAST8", "signed char", "TYPE MAX")]
    rows += [_both_signs(f"INT_FAST{bits}", "long", "TYPE MAX") for bits in (16, 32, 64)]
    extended = 64 if machine == "x86_64" else 113
    rows += [
        _binary_float("LDBL", extended, 16384, "L"),
        _binary_float("FLT16", 11, 16, "F16"),
        _binary_float("FLT32", 24, 128, "F32"),
        _binary_float("FLT64", 53, 1024, "F64"),
        _binary_float("FLT128", 113, 16384, "F128"),
        _binary_float("FLT32X", 53, 1024, "F32x"),
        _binary_float("FLT64X", extended, 16384, "F64x"),
    ]
    if machine == "x86_64":
        rows += [
            _decimal_float("DEC32", 7, 96, "DF"),
            _decimal_float("DEC64", 16, 384, "DD"),
            _decimal_float("DEC128", 34, 6144, "DL"),
        ]
    return rows


def _unsigned(ctype: str) -> str:
    return f"unsigned {ctype.removeprefix('signed ')}"


def _both_signs(name: str, ctype: str, facts: str) -> str:
    signed = _integer(name, ctype, f"{facts} WIDTH")
    return f"{signed}; {_integer(f'U{name}', _unsigned(ctype), facts)}"


def _integer(name: str, ctype: str, facts: str) -> str:
    """Return those macros of an integer type that `facts` lists."""
    unsigned = ctype.startswith("unsigned")
    size = _BYTES[ctype.rpartition("signed ")[2]]
    suffix = "U" * (unsigned and size >= 4) + "L" * ctype.count("long")
    rows = {
        "TYPE": f"__{name}_TYPE__ {ctype}",
        "MAX": f"__{name}_MAX__ {2 ** (8 * size - (not unsigned)) - 1}{suffix}",
        "MIN": f"__{name}_MIN__ " + (f"0{suffix}" if unsigned else f"(-__{name}_MAX__ - 1)"),
        "WIDTH": f"__{name}_WIDTH__ {8 * size}",
        "SIZEOF": f"__SIZEOF_{name}_T__ {size}",
        "C": f"__{name}_C(c) c{' ## ' * bool(suffix)}{suffix}",
    }
    return ";".join(rows[fact] for fact in facts.split())


def _binary_float(name: str, bits: int, max_exponent: int, suffix: str) -> str:
    least, digits = 2 - max_exponent, math.log10(2)  # 2**least is the least normal number
    largest = f"{2**bits - 1:#x}p{max_exponent - bits}{suffix}"
    table = f"""MANT_DIG__ {bits}; DIG__ {int((bits - 1) * digits)};
        DECIMAL_DIG__ {math.ceil(1 + bits * digits)}; MAX__ {largest}; NORM_MAX__ {largest};
        MAX_EXP__ {max_exponent}; MAX_10_EXP__ {int(max_exponent * digits)};
        MIN_EXP__ ({least + 1}); MIN_10_EXP__ ({math.ceil(least * digits)});
        MIN__ 0x1p{least}{suffix}; DENORM_MIN__ 0x1p{least + 1 - bits}{suffix};
        EPSILON__ 0x1p{1 - bits}{suffix}; HAS_DENORM__ 1; HAS_INFINITY__ 1; HAS_QUIET_NAN__ 1;
        IS_IEC_60559__ 2"""
    return _prefixed(name, table)


def _decimal_float(name: str, digits: int, exponent: int, suffix: str) -> str:
    table = f"""MANT_DIG__ {digits}; MAX_EXP__ {exponent + 1}; MIN_EXP__ ({2 - exponent});
        MAX__ 9.{"9" * (digits - 1)}E{exponent}{suffix}; MIN__ 1E{1 - exponent}{suffix};
        EPSILON__ 1E{1 - digits}{suffix}; SUBNORMAL_MIN__ 1E{2 - exponent - digits}{suffix}"""
    return _prefixed(name, table)


def _prefixed(name: str, table: str) -> str:
    return ";".join(f"__{name}_{row.strip()}" for row in table.split(";"))
