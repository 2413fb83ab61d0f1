"""Finds the kernels that a command works on, in a file of Lisp or of Python."""

from __future__ import annotations

import argparse
import contextlib
import runpy
import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from clcuda.api.program.kernel import Kernel


def add_source_arguments(parser: argparse.ArgumentParser, file_help: str) -> None:
    """The arguments that say which kernels to compile, and how to read them."""
    add = parser.add_argument
    add(
        "files",
        nargs="+",
        type=Path,
        metavar="FILE",
        help=f"{file_help}; Lisp files may be several",
    )
    add("--kernel", action="append", metavar="NAME", help="only this kernel; may be repeated")
    add("--real", choices=("float", "double"), default="float", help="what `real` stands for")
    add("--fast-math", action="store_true", help="allow less exact maths")
    add("--skip-host-forms", action="store_true", help="ignore defun, defpackage and the like")


def is_python(args: argparse.Namespace) -> bool:
    return any(file.suffix == ".py" for file in args.files)


def chosen_kernels(args: argparse.Namespace, helpers_too: bool = False) -> list[Kernel]:
    """The kernels named; or else those that no other calls."""
    from clcuda.api.program.globals import spelled
    from clcuda.lang.ir.types import DOUBLE, FLOAT

    found = _python_kernels(args) if is_python(args) else _lisp_kernels(args)
    if not found:
        verb = "defines" if len(args.files) == 1 else "define"
        raise ValueError(f"{' and '.join(map(str, args.files))} {verb} no kernel")
    kernels = []
    for name in args.kernel or found:
        if (known := spelled(name, tuple(found))) is None:
            raise ValueError(f"no kernel is named {name}; there are: {', '.join(found)}")
        kernels.append(found[known])
    if not args.kernel:  # a generic kernel has no code of its own
        kernels = [x for x in kernels if not x.module._code.namespace.is_generic(x.name)] or kernels
    if args.kernel or helpers_too:
        return kernels
    programs = [kernel.program(DOUBLE if args.real == "double" else FLOAT) for kernel in kernels]
    helpers = {
        function.name
        for program in programs
        for function in program.functions.values()
        if function is not program.entry
    }
    return [kernel for kernel in kernels if kernel.name not in helpers] or kernels


def _lisp_kernels(args: argparse.Namespace) -> dict[str, Kernel]:
    from clcuda.api.program.modules import load

    module = load(args.files, args.skip_host_forms, fast_math=args.fast_math)
    return {name: module[name] for name in module.kernels}


def _python_kernels(args: argparse.Namespace) -> dict[str, Kernel]:
    """The kernels that the file's top-level variables hold."""
    from clcuda.api.program.kernel import Kernel
    from clcuda.api.program.modules import renamed
    from clcuda.lang.errors import CompileError
    from clcuda.lang.frontend.python.resolution import lisp_name

    file, *others = args.files
    if others:
        raise ValueError("a Python file must be the only file; it can import or load the others")
    folder = str(file.resolve().parent)
    sys.path.insert(0, folder)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            variables = runpy.run_path(str(file))
    except (CompileError, OSError):
        raise
    except (Exception, SystemExit) as error:
        raise ValueError(f"running {file} raised {error!r}") from error
    finally:
        sys.path.remove(folder)
    found: dict[str, Kernel] = {}
    for name, value in variables.items():
        kernel = renamed(value, lisp_name(name)) if isinstance(value, Kernel) else None
        if kernel and found.setdefault(kernel.name, kernel) is not kernel:
            raise ValueError(f"{file} holds two kernels named {kernel.name}")
    if args.fast_math:
        return {name: kernel.with_options(fast_math=True) for name, kernel in found.items()}
    return found
