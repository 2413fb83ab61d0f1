"""The machine that bindings are made for, and the place of its libc."""

import platform
import re
import sys
import sysconfig

SYSTEM: str = sys.platform
MACHINE = {"amd64": "x86_64", "arm64": "aarch64", "ppc64le": "powerpc64"}.get(
    platform.machine().lower(), platform.machine().lower()
)
UNNAMED_BIT_FIELDS_ALIGN = SYSTEM == "linux" and MACHINE == "aarch64"

_LIBC_HEADER = re.compile(
    r"(sys|gnu|linux|asm|asm-generic|arpa|net|netinet)/.*|(aio|alloca|assert|byteswap|complex|ctype"
    r"|dirent|dlfcn|endian|errno|fcntl|features|fenv|fnmatch|getopt|glob|grp|iconv|inttypes|langinfo"
    r"|libgen|limits|locale|malloc|math|memory|netdb|poll|pthread|pwd|regex|sched|semaphore|setjmp"
    r"|signal|spawn|stdint|stdio|stdlib|string|strings|syslog|termios|threads|time|uchar|ucontext"
    r"|unistd|utime|wchar|wctype)\.h"
)


def char_is_signed(system: str = SYSTEM, machine: str = MACHINE) -> bool:
    return not (system == "linux" and machine in ("aarch64", "powerpc64"))


def is_libc_header(name: str) -> bool:
    return _LIBC_HEADER.fullmatch(name) is not None


def system_include_dirs() -> list[str]:
    multiarch = sysconfig.get_config_var("MULTIARCH") or f"{MACHINE}-linux-gnu"
    return ["/usr/local/include", f"/usr/include/{multiarch}", "/usr/include"]
