"""What a C compiler for this machine would bring: predefined macros, its own headers, libc's place.

We present ourselves as GCC. Headers hide their packing and alignment attributes from a compiler
that they do not know, and the layouts would then differ from the library's.
"""

import platform
import re
import struct
import sys
import sysconfig

_LONG, _POINTER = struct.calcsize("l"), struct.calcsize("P")
_WORD = "long" if _LONG == _POINTER else "long long"
_INT64 = "long" if _LONG == 8 else "long long"
_MACHINE = {"amd64": "x86_64", "arm64": "aarch64", "ppc64le": "powerpc64"}.get(
    platform.machine().lower(), platform.machine().lower()
)
CHAR_IS_SIGNED = not (sys.platform == "linux" and _MACHINE in ("aarch64", "powerpc64"))
UNNAMED_BIT_FIELDS_ALIGN = sys.platform == "linux" and _MACHINE == "aarch64"

_LIBC_HEADER = re.compile(
    r"(sys|gnu|linux|asm|asm-generic|arpa|net|netinet)/.*|(aio|alloca|assert|byteswap|complex|ctype"
    r"|dirent|dlfcn|endian|errno|fcntl|features|fenv|fnmatch|getopt|glob|grp|iconv|inttypes|langinfo"
    r"|libgen|limits|locale|malloc|math|memory|netdb|poll|pthread|pwd|regex|sched|semaphore|setjmp"
    r"|signal|spawn|stdint|stdio|stdlib|string|strings|syslog|termios|threads|time|uchar|ucontext"
    r"|unistd|utime|wchar|wctype)\.h"
)


def is_libc_header(name: str) -> bool:
    return _LIBC_HEADER.fullmatch(name) is not None


def system_include_dirs() -> list[str]:
    multiarch = sysconfig.get_config_var("MULTIARCH") or f"{_MACHINE}-linux-gnu"
    return ["/usr/local/include", f"/usr/include/{multiarch}", "/usr/include"]


def _defines(table: str) -> str:
    """Turn `A 1; B 2` into #define lines."""
    return "".join(f"#define {row.strip()}\n" for row in table.split(";") if row.strip())


def predefined() -> str:
    system = {
        "linux": "__linux__ 1; __linux 1; __gnu_linux__ 1; __unix__ 1; __unix 1; __ELF__ 1",
        "darwin": "__APPLE__ 1; __MACH__ 1",
        "win32": "_WIN32 1; __stdcall; __cdecl; __declspec(x) __attribute__((x))"
        + "; __int8 char; __int16 short; __int32 int; __int64 long long"
        + "; _WIN64 1" * (_POINTER == 8),
    }.get(sys.platform, "__unix__ 1")
    wide = "unsigned short" if sys.platform == "win32" else "int" if CHAR_IS_SIGNED else "unsigned"
    return _defines(
        f"""{system}; __{_MACHINE}__ 1; {"__amd64__ 1" * (_MACHINE == "x86_64")};
        {"__LP64__ 1; _LP64 1" * (_LONG == 8)}; {"__CHAR_UNSIGNED__ 1" * (not CHAR_IS_SIGNED)};
        __STDC__ 1; __STDC_HOSTED__ 1; __STDC_VERSION__ 201710L; __GNUC_STDC_INLINE__ 1;
        __GNUC__ 12; __GNUC_MINOR__ 2; __GNUC_PATCHLEVEL__ 0; __NO_INLINE__ 1;
        __USER_LABEL_PREFIX__; __FLT_EVAL_METHOD__ 0; __CHAR_BIT__ 8;
        __ORDER_LITTLE_ENDIAN__ 1234; __ORDER_BIG_ENDIAN__ 4321; __ORDER_PDP_ENDIAN__ 3412;
        __BYTE_ORDER__ __ORDER_{sys.byteorder.upper()}_ENDIAN__;
        __SIZEOF_SHORT__ 2; __SIZEOF_INT__ 4; __SIZEOF_LONG__ {_LONG}; __SIZEOF_LONG_LONG__ 8;
        __SIZEOF_POINTER__ {_POINTER}; __SIZEOF_SIZE_T__ {_POINTER}; __SIZEOF_FLOAT__ 4;
        __SIZEOF_DOUBLE__ 8; __SIZEOF_PTRDIFF_T__ {_POINTER};
        {"__SIZEOF_INT128__ 16" * (_POINTER == 8)};
        __SIZEOF_WCHAR_T__ {2 if sys.platform == "win32" else 4};
        __SIZE_TYPE__ unsigned {_WORD}; __PTRDIFF_TYPE__ {_WORD}; __WCHAR_TYPE__ {wide};
        __INTPTR_TYPE__ {_WORD}; __UINTPTR_TYPE__ unsigned {_WORD}; __WINT_TYPE__ unsigned;
        __INT8_TYPE__ signed char; __INT16_TYPE__ short; __INT32_TYPE__ int;
        __UINT8_TYPE__ unsigned char; __UINT16_TYPE__ unsigned short; __UINT32_TYPE__ unsigned;
        __INT64_TYPE__ {_INT64}; __UINT64_TYPE__ unsigned {_INT64};
        __SCHAR_MAX__ 127; __SHRT_MAX__ 32767; __INT_MAX__ 2147483647;
        __LONG_MAX__ {2 ** (8 * _LONG - 1) - 1}L; __LONG_LONG_MAX__ {2**63 - 1}LL;
        __SIZE_MAX__ {2 ** (8 * _POINTER) - 1}UL; __PTRDIFF_MAX__ {2 ** (8 * _POINTER - 1) - 1}L"""
    )


_STDDEF = """#pragma once
typedef __SIZE_TYPE__ size_t; typedef __PTRDIFF_TYPE__ ptrdiff_t; typedef __WCHAR_TYPE__ wchar_t;
typedef struct { long long __integer; long double __real; } max_align_t;
""" + _defines("NULL ((void *)0); offsetof(type, member) __builtin_offsetof(type, member)")

COMPILER_HEADERS = {
    "stddef.h": _STDDEF,
    "stdarg.h": "typedef __builtin_va_list va_list, __gnuc_va_list;\n#define __GNUC_VA_LIST\n",
    "stdbool.h": _defines("bool _Bool; true 1; false 0; __bool_true_false_are_defined 1"),
    "stdalign.h": _defines("alignas _Alignas; alignof _Alignof"),
    "stdnoreturn.h": _defines("noreturn _Noreturn"),
    "stdatomic.h": "".join(
        f"typedef _Atomic int atomic_{name};\n"
        for name in ("flag", "bool", "char", "int", "uint", "long", "ulong", "llong", "size_t")
    ),
    "float.h": _defines(
        f"""FLT_RADIX 2; FLT_MANT_DIG 24; FLT_DIG 6; FLT_MAX 0x1.fffffep127F; FLT_MIN 0x1p-126F;
        FLT_EPSILON 0x1p-23F; FLT_MAX_EXP 128; FLT_MIN_EXP (-125); DBL_MANT_DIG 53; DBL_DIG 15;
        DBL_MAX {sys.float_info.max}; DBL_MIN 0x1p-1022; DBL_EPSILON 0x1p-52; DBL_MAX_EXP 1024;
        DBL_MIN_EXP (-1021); DBL_MAX_10_EXP 308; DBL_MIN_10_EXP (-307)"""
    ),
    "limits.h": "#pragma once\n#define _GCC_LIMITS_H_\n#include_next <limits.h>\n"
    + _defines(
        f"""CHAR_BIT 8; SCHAR_MIN (-128); SCHAR_MAX 127; UCHAR_MAX 255;
        {"CHAR_MIN (-128); CHAR_MAX 127" if CHAR_IS_SIGNED else "CHAR_MIN 0; CHAR_MAX 255"};
        SHRT_MIN (-32768); SHRT_MAX 32767; USHRT_MAX 65535;
        INT_MIN (-INT_MAX - 1); INT_MAX __INT_MAX__; UINT_MAX (INT_MAX * 2U + 1);
        LONG_MIN (-LONG_MAX - 1); LONG_MAX __LONG_MAX__; ULONG_MAX (LONG_MAX * 2UL + 1);
        LLONG_MIN (-LLONG_MAX - 1); LLONG_MAX __LONG_LONG_MAX__;
        ULLONG_MAX (LLONG_MAX * 2ULL + 1)"""
    ),
}


def _stdint() -> str:
    text = "#pragma once\ntypedef __INTPTR_TYPE__ intptr_t; typedef __UINTPTR_TYPE__ uintptr_t;\n"
    text += "typedef __INT64_TYPE__ intmax_t; typedef __UINT64_TYPE__ uintmax_t;\n"
    for bits, signed, unsigned in ((8, "", ""), (16, "", ""), (32, "", "U"), (64, "LL", "ULL")):
        text += f"typedef __INT{bits}_TYPE__ int{bits}_t, int_least{bits}_t;\n"
        text += f"typedef __UINT{bits}_TYPE__ uint{bits}_t, uint_least{bits}_t;\n"
        text += _defines(
            f"""INT{bits}_MAX {2 ** (bits - 1) - 1}{signed}; INT{bits}_MIN (-INT{bits}_MAX - 1);
            UINT{bits}_MAX {2**bits - 1}{unsigned}; INT{bits}_C(x) x{"##" * bool(signed)}{signed};
            UINT{bits}_C(x) x{"##" * bool(unsigned)}{unsigned}"""
        )
    return text + _defines("SIZE_MAX __SIZE_MAX__; PTRDIFF_MAX __PTRDIFF_MAX__")


# For a machine without libc's headers: only what ISO C fixes, so that nothing is guessed.
FALLBACK_HEADERS = {
    "stdint.h": _stdint(),
    "inttypes.h": "#include <stdint.h>\n",
    "stdio.h": "#include <stddef.h>\ntypedef struct _IO_FILE FILE;\n",
    "assert.h": "#define static_assert _Static_assert\n",
    "sys/types.h": "#include <stddef.h>\n#include <stdint.h>\ntypedef __PTRDIFF_TYPE__ ssize_t;\n",
    **dict.fromkeys(("stdlib.h", "string.h", "wchar.h"), "#include <stddef.h>\n"),
    **dict.fromkeys(("ctype.h", "errno.h", "limits.h", "math.h"), ""),
}
