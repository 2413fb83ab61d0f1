"""Modules: one namespace of definitions, its kernels and its globals."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from clcuda.api.devices.interface import Options
from clcuda.api.locks import ProcessLock
from clcuda.api.memory.dtypes import dtype_of
from clcuda.api.program.code import ModuleCode
from clcuda.api.program.definitions import Addition, Files, Lowered, file_text, inline_text
from clcuda.api.program.globals import spelled
from clcuda.api.program.kernel import Kernel, compile_options
from clcuda.api.program.linking import BaseModule, Link, home_module
from clcuda.lang import pickles
from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.syntax.forms import List, Symbol, head_of
from clcuda.lang.frontend.syntax.printer import brief, show
from clcuda.lang.frontend.syntax.reader import read
from clcuda.lang.ir.types import Scalar, Struct
from clcuda.lang.source import Source

_PICKLE_FORMAT = 1
_FORMS_SHOWN = 10
_UNPICKLING = ProcessLock()


class Module(BaseModule):
    """Definitions that see one another. `m.vec_add` and `m["vec-add"]` are the same kernel."""

    def __init__(self, *, fast_math: bool = False, cuda_options: Sequence[str] = ()) -> None:
        super().__init__()
        self._options = compile_options(Options(), fast_math, cuda_options)
        self._kernels: dict[str, Kernel] = {}

    @staticmethod
    def _new() -> Module:
        """For what makes modules but lies below this class: a kernel, and a library."""
        return Module()

    def define(self, text: str) -> None:
        """Add definitions, or replace them. Kernels in use follow at their next launch."""
        self._add(inline_text(text, sys._getframe(1)))

    @property
    def kernels(self) -> tuple[str, ...]:
        """The names of the kernels."""
        return tuple(self._code.namespace.kernels())

    def dtype(self, name: str) -> np.dtype[Any]:
        """The NumPy dtype of a struct of this module, or of a built-in type such as "float4"."""
        namespace = self._code.namespace
        type_ = namespace.parse_type(spelled(name, namespace.structs()) or name)
        if not isinstance(type_, Scalar | Struct):
            raise TypeError(f"{type_} has no dtype; only scalars, vectors and structs do")
        return dtype_of(type_)

    def expand_macro_1(self, text: str) -> str:
        """The form in `text` after one step of macro expansion."""
        return _expansion(self._code.namespace.expand_1, text)

    def expand_macro(self, text: str) -> str:
        """The form in `text`, with every macro in it expanded."""
        return _expansion(self._code.namespace.expand, text)

    def __getitem__(self, name: str) -> Kernel:
        if name not in self._kernels:
            known = spelled(name, self.kernels)
            if known is None:
                names = ", ".join(self.kernels) or "none"
                raise KeyError(f"no kernel is named {name}; there are: {names}")
            kernel = self._kernels.setdefault(known, Kernel(self, known, self._options))
            self._kernels[name] = kernel
        return self._kernels[name]

    def __getattr__(self, name: str) -> Kernel:
        if name.startswith("_"):
            raise AttributeError(name)
        try:
            return self[name]
        except KeyError as error:
            raise AttributeError(*error.args) from None

    def __contains__(self, name: str) -> bool:
        return spelled(name, self.kernels) is not None

    def __dir__(self) -> Iterable[str]:
        return [*super().__dir__(), *(name.replace("-", "_") for name in self.kernels)]

    def __repr__(self) -> str:
        return f"<Module of {', '.join(self.kernels) or 'no kernels'}>"

    def __reduce__(self) -> tuple[Any, ...]:
        # The content is state, not an argument, so that modules may link to one another.
        options = self._options
        state = (self._code.additions, options.fast_math, options.cuda_options)
        maker = "api", "modules._unpickle", _PICKLE_FORMAT
        return pickles.call, maker, (*state, self.globals._snapshot())

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        additions, fast_math, cuda_options, values = state
        self._options = compile_options(Options(), fast_math, cuda_options)
        if any(isinstance(addition, Link) for addition in additions):
            for addition in additions:
                self._add(addition)
        else:
            with _UNPICKLING:
                self._use_code(_shared_code(additions))
        for name, value in values.items():
            self.globals[name] = value


def module(text: str = "", *, fast_math: bool = False, cuda_options: Sequence[str] = ()) -> Module:
    """A new module of the definitions in `text`. Each kernel is compiled when first launched."""
    made = Module(fast_math=fast_math, cuda_options=cuda_options)
    made._add(inline_text(text, sys._getframe(1)))
    return made


def load(
    path: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    skip_host_forms: bool = False,
    *,
    fast_math: bool = False,
    cuda_options: Sequence[str] = (),
) -> Module:
    """A new module from a file, or from a list of files in the order that Lisp would load them.

    `skip_host_forms` ignores Common Lisp's `defun` and the like.
    """
    paths = [path] if isinstance(path, str | bytes | os.PathLike) else list(path)
    if not paths:
        raise ValueError("load needs at least one file")
    made = Module(fast_math=fast_math, cuda_options=cuda_options)
    made._add(Files(tuple(file_text(each, skip_host_forms) for each in paths)))
    if passed_over := made._code.namespace.passed_over:
        fault = _passed_over(passed_over)
        if not made.kernels:
            raise fault
        warnings.warn(str(fault), stacklevel=2)
    return made


def _passed_over(forms: Sequence[List]) -> CompileError:
    shown = [f"({brief(form[0])} ...) at {form.span}" for form in forms[:_FORMS_SHOWN]]
    more = f" and {len(forms) - len(shown)} more" * (len(forms) > len(shown))
    return CompileError(
        f"these forms may define kernels, but were skipped: {', '.join(shown)}{more}",
        forms[0].span,
        "if another file defines their macros, load both, that one first: load([macros, kernels])\n"
        "a definition inside a function or a conditional must move to the top level",
    )


def default_module(python_globals: dict[str, Any]) -> Module:
    return home_module(python_globals, Module)


def renamed(kernel: Kernel, name: str) -> Kernel:
    """A specialisation under a name of its own; any other kernel as it is."""
    *links, last = kernel.module._code.additions
    form = last.forms[-1] if isinstance(last, Lowered) else None
    if (
        not isinstance(form, List)
        or head_of(form[-1]) != "return"
        or head_of(form[-1][-1]) != "%launch"
    ):
        return kernel
    own = List((form[0], Symbol(name), *form.items[2:]), form.span)
    return kernel._defined_by((*links, Lowered.of(*last.forms[:-1], own)), name)


def _expansion(expand: Callable[[Any], Any], text: str) -> str:
    forms = read(Source("<form>", text))
    if len(forms) != 1:
        raise ValueError(f"expected one form to expand, but the text holds {len(forms)}")
    return show(expand(forms[0]))


def _unpickle(version: int) -> Module:
    if version != _PICKLE_FORMAT:
        raise ValueError(
            f"this module was pickled in format {version}, but this clcuda reads format "
            f"{_PICKLE_FORMAT}; install the same version on both sides"
        )
    return Module()


@lru_cache(maxsize=64)
def _shared_code(additions: tuple[Addition, ...]) -> ModuleCode:
    code = ModuleCode(additions)
    code.is_shared = True
    return code
