"""Show what the kernels of a file compile to. This needs no GPU."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from clcuda.api.devices.backends import FORMS
from clcuda.tools.sources import add_source_arguments, chosen_kernels

if TYPE_CHECKING:
    from clcuda.api.program.kernel import Kernel


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source_arguments(parser, "kernels in Lisp; or a .py file, which is run as if imported")
    add = parser.add_argument
    stages = ("expanded", *FORMS)
    add("--emit", choices=stages, default="cuda", help="the form to show (default: cuda)")
    explain = "instead, say by line how the loops run on the CPU, and what is slow there"
    add("--explain", action="store_true", help=explain)
    like = "for --explain: the usual arguments' shapes and integers (default: large ones)"
    add("--like", type=str.split, metavar='"100x3 _ 5"', help=like)
    add("--arch", default="sm_80", help="for ptx and cubin: sm_80 (the default), gfx90a ...")
    add(
        "--block", type=block_argument, metavar="X[,Y[,Z]]", help="the block's shape (default: 256)"
    )
    add("-o", "--output", type=Path, metavar="PATH", help="write here, not to standard output")


def run(args: argparse.Namespace) -> int:
    kernels = chosen_kernels(args, helpers_too=args.emit == "expanded")
    if args.output and args.output.exists() and any(map(args.output.samefile, args.files)):
        raise ValueError(f"the output would replace the source, {args.output}")
    if args.emit == "cubin" and len(kernels) > 1:
        names = ", ".join(kernel.name for kernel in kernels)
        raise ValueError(f"a cubin holds one kernel; choose with --kernel among {names}")
    if args.emit == "cubin" and not args.output and sys.stdout.isatty():
        raise ValueError("a cubin is binary; name a file with -o")
    parts = [_emitted(kernel, args) for kernel in kernels]
    if args.output:
        args.output.write_bytes(b"\n".join(parts))
    else:
        sys.stdout.buffer.write(b"\n".join(parts))
    return 0


def _emitted(kernel: Kernel, args: argparse.Namespace) -> bytes:
    from clcuda.api.devices.geometry import block_shape
    from clcuda.api.devices.registry import backend
    from clcuda.api.program import listing
    from clcuda.lang.errors import describe
    from clcuda.lang.frontend.syntax.printer import show
    from clcuda.lang.ir.types import DOUBLE, FLOAT
    from clcuda.lang.passes import parallelize
    from clcuda.tools.explain_loops import TunedNests

    if args.emit == "expanded" and not args.explain:
        return f"{show(kernel.module._code.namespace.expanded(kernel.name))}\n".encode()
    program = kernel.program(DOUBLE if args.real == "double" else FLOAT)
    block = None if args.block is None else block_shape(args.block)
    if args.explain:
        notes, tuned = parallelize.explain(program), {}
        if block is None:
            nests = TunedNests(program, kernel.options, args.like)
            notes, tuned = notes + nests.notes, nests.units
        lines = [describe(note, span) for span, note in notes]
        others = listing.units_of(program, kernel.options, block, tuned)
        lines += backend("cpu").explain([*tuned.values(), *others])
        return "\n".join([f"{program.entry.name}:", *lines, ""]).encode()
    return listing.emit(program, args.emit, kernel.options, args.arch, block)


def block_argument(text: str) -> tuple[int, ...]:
    try:
        return tuple(int(extent) for extent in text.replace("x", ",").split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not like 256 or 16,16") from None
