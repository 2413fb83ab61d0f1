"""Turns what a compiled kernel reports, faults and printf calls, into errors and text."""

from __future__ import annotations

import re
import struct
from collections.abc import Sequence

from clcuda.api.errors import Facts, KernelError, Triple, kernel_fault, out_of_bounds
from clcuda.lang.codegen.llvm.runtime.abi import MAX_DETAILS, Fault, Site
from clcuda.lang.ir.types import Scalar

_DIRECTIVE = re.compile(r"%([-+ #0]*)(\d*)(\.\d*)?(.)", re.DOTALL)


def kernel_error(
    kernel: str,
    site: Site,
    fault: Sequence[int],
    block: Triple,
    thread: Triple,
    regions: Sequence[str],
) -> KernelError:
    index, length = fault[Fault.INDEX], fault[Fault.LENGTH]
    facts: Facts = {}
    if site.kind == "assert":
        what = f"assertion failed: {site.text}"
        facts["_details"] = tuple(fault[Fault.DETAILS : Fault.DETAILS + MAX_DETAILS])
    elif site.kind == "wait":
        what = (
            "deadlock: this loop waits for a write that has not come for seconds. On the CPU, "
            "later threads of its block, and later blocks, may not run until it ends"
        )
    elif site.kind == "depth":
        what = f"calls nest {index} deep, past the CPU device's limit of {length} calls or 1 MiB"
    else:
        array = site.text or (regions[fault[Fault.REGION]] if fault[Fault.REGION] else "")
        what, facts = out_of_bounds(array, site.axis, index, length)
    return kernel_fault(what, kernel, site.span, block, thread, facts)


def printed(site: Site, words: Sequence[int]) -> str:
    """What C's printf gives for the site's format; each value fills one word."""
    values = iter(zip(site.types, words, strict=True))

    def convert(directive: re.Match[str]) -> str:
        flags, width, precision, letter = directive.groups("")
        if letter == "%":
            return "%"
        kind, word = next(values)
        assert isinstance(kind, Scalar)
        value: float = word % (1 << kind.bits)
        if kind.kind == "float":
            value = struct.unpack("d", struct.pack("q", word))[0]
        elif letter in "di":
            value = kind.wrap(word)
        elif letter == "c":
            value = word & 0xFF
        if letter in "aA":
            text = re.sub(r"\.?0*p", "p", float(value).hex())
            return f"%{flags}{width}s" % (text.upper() if letter == "A" else text)
        if letter == "o" and "#" in flags:
            return f"%{flags}{width}s" % f"0{value:o}"
        return f"%{flags}{width}{precision}{letter}" % value

    return _DIRECTIVE.sub(convert, site.text)
