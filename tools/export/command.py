"""Write kernels as a C library or a Python module that does not need clcuda. This needs no GPU."""

from __future__ import annotations

import argparse
import keyword
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from clcuda.tools.compile import block_argument
from clcuda.tools.sources import add_source_arguments, chosen_kernels

if TYPE_CHECKING:
    from clcuda.lang.ir import nodes as ir

# A cubin runs on the later GPUs of its own generation.
_GENERATIONS = (75, 80, 90, 100, 120)
_CPUS = ("x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4", "aarch64")
_MARK = b"Written by `clcuda export`"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source_arguments(parser, "kernels in Lisp; or a .py file, which is run as if imported")
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="the folder to write in")
    add("--name", help="starts each file's and function's name (default: the last FILE's)")
    add("--python", action="store_true", help="write a Python module; this needs a C compiler")
    gpus = parser.add_mutually_exclusive_group()
    gpus.add_argument(
        "--arch", action="append", help="a GPU, such as sm_90; may be repeated (default: all)"
    )
    gpus.add_argument("--no-gpu", action="store_true", help="write code for the CPU alone")
    portable = "may be repeated (default: any machine of this kind)"
    add("--cpu", action="append", choices=_CPUS, help=f"an instruction set; {portable}")
    faster = "a block that gets faster CPU code; may be repeated (default: 256)"
    add("--block", action="append", type=block_argument, metavar="X[,Y[,Z]]", help=faster)
    like = "a kernel and its usual arguments' shapes and integers, to tune its loops for"
    add("--like", action="append", type=str.split, metavar='"KERNEL 100x3 _ 5"', help=like)


def run(args: argparse.Namespace) -> int:
    from clcuda.api.devices.geometry import block_shape
    from clcuda.lang.ir.types import DOUBLE, FLOAT
    from clcuda.tools.export.instruction_sets import processors
    from clcuda.tools.export.library import Library
    from clcuda.tools.export.python import python_files

    name = _name(args)
    kernels = dict.fromkeys(chosen_kernels(args))
    _refuse_namesakes(
        [kernel.program(DOUBLE if args.real == "double" else FLOAT) for kernel in kernels]
    )
    blocks = list(dict.fromkeys(map(block_shape, args.block or [256])))
    archs = [] if args.no_gpu else _architectures(args.arch)
    library = Library(name, processors(args.cpu or ()), archs, blocks)
    likes: dict[str, list[list[str]]] = {kernel.name: [] for kernel in kernels}
    for words in args.like or ():
        if (which := "".join(words[:1]).replace("_", "-")) not in likes:
            raise ValueError(f"--like starts with a kernel's name, one of: {', '.join(likes)}")
        likes[which].append(words[1:])
    for kernel in kernels:
        library.add(kernel, DOUBLE if args.real == "double" else FLOAT, likes[kernel.name])
    if args.python:
        files = python_files(library)
    else:
        files = {f"{name}.h": library.header().encode(), f"{name}.c": library.source().encode()}
        files[f"{name}_cpu.o"] = library.cpu_object()
    _write(args.output, files)
    return 0


def _refuse_namesakes(programs: Sequence[ir.Program]) -> None:
    """A library has one set of structs and globals, which a Python file's kernels need not."""
    from clcuda.lang.ir.types import Struct

    variables = [item.var for program in programs for item in program.globals]
    types = [var.type for program in programs for var in (*program.entry.params, *variables)]
    types += [program.entry.result for program in programs]
    for type_ in types:
        types += [x for _, x in type_.fields] if isinstance(type_, Struct) else []
        types += [type_.element] if hasattr(type_, "element") else []
    for kind, named in (
        ("globals", variables),
        ("structs", [x for x in types if isinstance(x, Struct)]),
    ):
        known: dict[str, object] = {}
        for each in named:
            if known.setdefault(each.name, each) != each:
                raise ValueError(f"two different {kind} are named {each.name}; rename one")


def _name(args: argparse.Namespace) -> str:
    name: str = args.name or re.sub(r"[-. ]", "_", args.files[-1].stem)
    is_taken = keyword.iskeyword(name) or name.lower().split("_")[0] in ("rt", "clcuda")
    if is_taken or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise ValueError(f"{name!r} cannot start the library's names; give another with --name")
    return name


def _architectures(names: list[str] | None) -> list[str]:
    """Newest first."""
    from clcuda.api.backends.cuda import compiler, toolchains

    if toolchains.find() is None:
        raise ImportError(
            'there is no CUDA compiler: run pip install ".[cuda]" in a clone, or give --no-gpu'
        )
    for name in names or ():
        if not re.fullmatch(r"sm_[0-9]{2,3}", name):
            raise ValueError(f'an architecture is written like "sm_90", not {name!r}')
    known = compiler.toolchain().archs
    numbers = {int(name[3:]) for name in names} if names else set(_GENERATIONS).intersection(known)
    return [f"sm_{number}" for number in sorted(numbers, reverse=True)]


def _write(folder: Path, files: dict[str, bytes]) -> None:
    """Each file is replaced whole, since a running program may have the old one mapped."""
    for name, data in files.items():
        path = folder / name
        if _MARK in data[:80] and path.exists() and _MARK not in path.read_bytes()[:80]:
            raise ValueError(f"{path} is not an earlier export; choose another --name or folder")
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        partial = folder / f".{name}.partial"
        partial.write_bytes(data)
        partial.replace(folder / name)
        print(folder / name)
