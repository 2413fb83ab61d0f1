"""The headers that come with a C compiler, and stand-ins for the few that may not be installed."""

from typing import NamedTuple

from clcuda.driver_api.bindgen import target
from clcuda.driver_api.bindgen.predefined import LOCK_FREE_TYPES, defines


class Text(NamedTuple):
    """A header. `unknown` is a pattern for the macros that the real one may define besides."""

    text: str
    unknown: str = ""


def _header(declarations: str, macros: str = "", unknown: str = "") -> Text:
    return Text(f"#pragma once\n{declarations}\n{defines(macros)}", unknown)


_BITS = (8, 16, 32, 64)
_SIZED = [
    f"{sign}INT{kind}{bits}" for sign in ("", "U") for kind in ("", "_LEAST") for bits in _BITS
]
_WORDS = ["INTPTR", "UINTPTR", "INTMAX", "UINTMAX"]
_FAST = [f"{sign}INT_FAST{bits}" for sign in ("", "U") for bits in _BITS]


def _stdint() -> Text:
    names = _SIZED + _WORDS
    others = ("SIZE", "PTRDIFF", "WCHAR", "SIG_ATOMIC")
    rows = [f"{name}_MAX __{name}_MAX__" for name in (*names, *others)]
    rows += [f"{name}_MIN (-{name}_MAX - 1)" for name in (*names, "PTRDIFF") if name[0] != "U"]
    rows += [f"{name}_MIN __{name}_MIN__" for name in ("WCHAR", "SIG_ATOMIC")]
    rows += [
        f"{name}_C(c) __{name}_C(c)" for name in names if "LEAST" not in name and "PTR" not in name
    ]
    typedefs = "".join(f"typedef __{name}_TYPE__ {name.lower()}_t;\n" for name in names)
    return _header(typedefs, ";".join(rows), rf"(U?INT_FAST\d+|WINT)_M(AX|IN)|{_LIBC_MACROS}")


def _stdatomic() -> Text:
    types = {"bool": "_Bool", "schar": "signed char", "flag": "struct { _Bool __val; }"}
    for name in ("char", "short", "int", "long", "llong"):
        spelled = name.replace("llong", "long long")
        types |= {name: spelled, f"u{name}": f"unsigned {spelled}"}
    least = [name for name in _SIZED if "LEAST" in name]
    for name in (*least, *_FAST, *_WORDS, "SIZE", "PTRDIFF", "CHAR16", "CHAR32", "WCHAR"):
        types[f"{name.lower()}_t"] = f"__{name}_TYPE__"
    orders = ("relaxed", "consume", "acquire", "release", "acq_rel", "seq_cst")
    text = "".join(f"typedef _Atomic {ctype} atomic_{name};\n" for name, ctype in types.items())
    text += f"typedef enum {{ {', '.join(f'memory_order_{o}' for o in orders)} }} memory_order;"
    rows = [f"ATOMIC_{name}_LOCK_FREE __GCC_ATOMIC_{name}_LOCK_FREE" for name in LOCK_FREE_TYPES]
    rows += ["ATOMIC_VAR_INIT(value) (value); ATOMIC_FLAG_INIT { 0 }; kill_dependency(x) (x)"]
    operations = (
        r"atomic_((init|is_lock_free|\w+_fence)|(load|store|exchange|flag_\w+|fetch_\w+"
        r"|compare_exchange_\w+)(_explicit)?)"
    )
    return _header(text, ";".join(rows), operations)


def _float() -> Text:
    same = "MANT_DIG DIG DECIMAL_DIG EPSILON MAX MAX_EXP MAX_10_EXP MIN MIN_EXP MIN_10_EXP"
    facts = {fact: fact for fact in same.split()}
    facts |= {"TRUE_MIN": "DENORM_MIN", "HAS_SUBNORM": "HAS_DENORM"}
    rows = [f"{t}_{f} __{t}_{facts[f]}__" for t in ("FLT", "DBL", "LDBL") for f in facts]
    rows += [f"{name} __{name}__" for name in ("FLT_RADIX", "FLT_EVAL_METHOD", "DECIMAL_DIG")]
    return _header("", ";".join([*rows, "FLT_ROUNDS 1"]))


def _vectors(sizes: dict[str, int], unknown: str, before: str = "") -> Text:
    """Intrinsics are inline, so only their types matter, and cffi can only point to those."""
    rows = [f"typedef char {name} __attribute__((vector_size({sizes[name]})));" for name in sizes]
    return _header("\n".join([before, *rows]), unknown=unknown)


def _intrinsics() -> dict[str, Text]:
    if target.MACHINE == "x86_64":
        kinds = ("", "i", "d", "h", "bh", "_u", "i_u", "d_u")
        sizes = {f"__m{bits}{kind}": bits // 8 for bits in (128, 256, 512) for kind in kinds}
        masks = "".join(f"typedef __UINT{bits}_TYPE__ __mmask{bits};\n" for bits in _BITS)
        macros = r"_(MM|mm\d*|CMP|SIDD)_\w+|_\w+INTRIN_H\w*|(bit|signature)_[A-Z0-9]\w+"
        stems = "mm xmm emm pmm tmm smm nmm wmm amm imm x86 x86gpr popcnt"
        names = [f"{stem}intrin.h" for stem in stems.split()] + ["mm3dnow.h", "cpuid.h"]
        types = _vectors(sizes | {"__m64": 8}, macros, f"#include <stdlib.h>\n{masks}")
        headers = dict.fromkeys(names, Text("#include <immintrin.h>\n"))
        return headers | {"immintrin.h": types, "mm_malloc.h": Text("#include <stdlib.h>\n")}
    if target.MACHINE == "aarch64":
        sizes = {
            f"{kind}{bits}x{8 * size // bits}{count}_t": size
            for kind in ("int", "uint", "float", "poly")
            for bits in _BITS
            for size in (8, 16)
            for count in ("", "x2", "x3", "x4")
        }
        scalars = "#include <stdint.h>\ntypedef float float32_t; typedef double float64_t;"
        acle = Text("#include <stdint.h>\n")
        return {"arm_neon.h": _vectors(sizes, "_AARCH64_NEON_H_", scalars), "arm_acle.h": acle}
    return {}


_CHAR = "CHAR_MIN (-128); CHAR_MAX 127" if target.char_is_signed() else "CHAR_MIN 0; CHAR_MAX 255"
_LIBC_MACROS = (
    r"__GLIBC\w*|__GNU_LIBRARY__|__WORDSIZE" if target.SYSTEM == "linux" else "__WORDSIZE"
)
_BYTE_ORDER = r"(__)?(BYTE_ORDER|(BIG|LITTLE)_ENDIAN)|FD_SETSIZE"

COMPILER_HEADERS = {
    "stddef.h": _header(
        """typedef __SIZE_TYPE__ size_t; typedef __PTRDIFF_TYPE__ ptrdiff_t;
        typedef __WCHAR_TYPE__ wchar_t;
        typedef struct { long long __integer; long double __real; } max_align_t;""",
        """NULL ((void *)0); offsetof(type, member) __builtin_offsetof(type, member); _STDDEF_H;
        _SIZE_T; _SIZE_T_DEFINED; _PTRDIFF_T; _WCHAR_T; _WCHAR_T_DEFINED""",
    ),
    "stdarg.h": _header(
        "typedef __builtin_va_list va_list, __gnuc_va_list;",
        """_STDARG_H; __GNUC_VA_LIST; _VA_LIST_DEFINED; va_start(v, l) __builtin_va_start(v, l);
        va_arg(v, l) __builtin_va_arg(v, l); va_end(v) __builtin_va_end(v);
        va_copy(d, s) __builtin_va_copy(d, s); __va_copy(d, s) __builtin_va_copy(d, s)""",
    ),
    "stdbool.h": _header(
        "", "_STDBOOL_H; bool _Bool; true 1; false 0; __bool_true_false_are_defined 1"
    ),
    "stdalign.h": _header(
        "", "alignas _Alignas; alignof _Alignof; __alignas_is_defined 1; __alignof_is_defined 1"
    ),
    "stdnoreturn.h": _header("", "noreturn _Noreturn"),
    "iso646.h": _header(
        "",
        """and &&; and_eq &=; bitand &; bitor |; compl ~; not !; not_eq !=; or ||; or_eq |=; xor ^;
        xor_eq ^=""",
    ),
    "stdatomic.h": _stdatomic(),
    "float.h": _float(),
    "limits.h": _header(
        "#define _GCC_LIMITS_H_\n#include_next <limits.h>",
        f"""CHAR_BIT 8; SCHAR_MIN (-128); SCHAR_MAX 127; UCHAR_MAX 255; {_CHAR};
        SHRT_MIN (-32768); SHRT_MAX 32767; USHRT_MAX 65535;
        INT_MIN (-INT_MAX - 1); INT_MAX __INT_MAX__; UINT_MAX (INT_MAX * 2U + 1);
        LONG_MIN (-LONG_MAX - 1); LONG_MAX __LONG_MAX__; ULONG_MAX (LONG_MAX * 2UL + 1);
        LLONG_MIN (-LLONG_MAX - 1); LLONG_MAX __LONG_LONG_MAX__;
        ULLONG_MAX (LLONG_MAX * 2ULL + 1)""",
        "U?LONG_LONG_M(AX|IN)",
    ),
    **_intrinsics(),
}
# GCC may have these too, so that their absence here says nothing.
OMITTED_HEADERS = (
    r"\w+intrin\.h|arm_\w+\.h|sanitizer/.*|(omp|openacc|quadmath|unwind|stdfix|backtrace|cet)\.h"
)

# Used only where no such file is installed. Those for libc hold only what ISO C fixes.
FALLBACK_HEADERS = {
    "stdint.h": _stdint(),
    "inttypes.h": _header("#include <stdint.h>", unknown=r"(PRI|SCN)[diouxX]\w+"),
    "stdio.h": _header(
        "#include <stddef.h>\ntypedef struct _IO_FILE FILE;",
        unknown=rf"BUFSIZ|EOF|(FILENAME|FOPEN)_MAX|SEEK_(SET|CUR|END)|_STDIO_H|{_LIBC_MACROS}",
    ),
    "assert.h": _header("", "static_assert _Static_assert; assert(x) ((void)0)", _LIBC_MACROS),
    "sys/types.h": _header(
        "#include <stddef.h>\n#include <stdint.h>\ntypedef __PTRDIFF_TYPE__ ssize_t;",
        unknown=_BYTE_ORDER,
    ),
    "stdlib.h": _header(
        "#include <stddef.h>",
        unknown=f"RAND_MAX|EXIT_(SUCCESS|FAILURE)|{_BYTE_ORDER}|{_LIBC_MACROS}",
    ),
    "string.h": _header("#include <stddef.h>", unknown=_LIBC_MACROS),
    "wchar.h": _header(
        "#include <stddef.h>", "WCHAR_MIN __WCHAR_MIN__; WCHAR_MAX __WCHAR_MAX__", _LIBC_MACROS
    ),
    "ctype.h": Text("", _LIBC_MACROS),
    "errno.h": Text("", f"E[A-Z2]{{2,14}}|{_LIBC_MACROS}"),
    "limits.h": Text("", f"(PATH|NAME|HOST_NAME|SSIZE|MB_LEN|IOV)_MAX|PIPE_BUF|{_LIBC_MACROS}"),
    "math.h": _header(
        "",
        """HUGE_VAL __builtin_huge_val(); HUGE_VALF __builtin_huge_valf();
        INFINITY __builtin_inff(); NAN __builtin_nanf("")""",
        rf"M_(E|\w*(PI|SQRT|LN|LOG)\w*)|FP_[A-Z0]+|{_LIBC_MACROS}",
    ),
    # CUDA's half-precision headers include this, but it comes in another package, and C uses none
    # of it.
    "nv/target": Text(""),
}
