"""A cap on memory, so that a parser which runs away fails its test and spares the machine."""

import contextlib
import re
import sys
from pathlib import Path

_STATUS = Path("/proc/self/status")


@contextlib.contextmanager
def memory_cap(mebibytes=512):
    """On Linux, growing by more than this raises MemoryError. It may decorate a test."""
    if not _STATUS.exists() or sys.platform != "linux":
        yield
        return
    import resource  # Windows has none

    before = resource.getrlimit(resource.RLIMIT_DATA)
    if before[0] == resource.RLIM_INFINITY:
        used = int(re.search(r"VmData:\s*(\d+)", _STATUS.read_text())[1]) << 10
        resource.setrlimit(resource.RLIMIT_DATA, (used + (mebibytes << 20), before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)
