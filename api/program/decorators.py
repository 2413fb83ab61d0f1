"""`defkernel` and its kin, which define things in the calling Python module's default module."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any, TypedDict, TypeVar, Unpack, dataclass_transform, overload

from clcuda.api.devices.geometry import Dimensions
from clcuda.api.program.definitions import PythonMacro, inline_text
from clcuda.api.program.globals import Globals
from clcuda.api.program.kernel import Kernel
from clcuda.api.program.modules import Module, default_module
from clcuda.lang.frontend.syntax.forms import Symbol

C = TypeVar("C", bound=type)
F = TypeVar("F", bound=Callable[..., Any])


class _Options(TypedDict, total=False):
    fast_math: bool
    cuda_options: Sequence[str]
    # The rest are declarations, which text makes for itself.
    device: str | None
    block_dim: Dimensions | None
    parallelize: bool
    unchecked: bool
    tf32: bool
    launch_bounds: int | tuple[int, int] | None
    restrict: Sequence[str]
    allow_races: Sequence[str]
    derivative: Kernel | None


@overload
def defkernel(definition: str | Callable[..., Any], /, **options: Unpack[_Options]) -> Kernel: ...
@overload
def defkernel(**options: Unpack[_Options]) -> Callable[[Callable[..., Any]], Kernel]: ...
def defkernel(definition: object = None, /, **options: Any) -> Any:
    """Make a kernel of a function; or define what a text holds, and give its last."""
    if definition is None:
        return lambda function: _kernel(function, sys._getframe(1), options)
    return _kernel(definition, sys._getframe(1), options)


def _kernel(definition: Any, caller: FrameType, options: dict[str, Any]) -> Kernel:
    if callable(definition):
        from clcuda.api.program.from_python import kernel_from

        return kernel_from(definition, caller, **options)
    if others := options.keys() - {"fast_math", "cuda_options"}:
        raise TypeError(f"defkernel has no option {min(others)} for text; use (declare ...)")
    module, name = _define(definition, "kernel", caller)
    return module[name].with_options(**options)


@overload
def defkernelmacro(definition: str) -> None: ...
@overload
def defkernelmacro(definition: F) -> F: ...
def defkernelmacro(definition: str | F) -> F | None:
    """Define a macro from text, or from a Python function that takes forms and gives one."""
    if callable(definition):
        name = definition.__name__.lower().replace("_", "-")
        default_module(sys._getframe(1).f_globals)._add(PythonMacro(name, definition))
        return definition
    _define(definition, "macro", sys._getframe(1))
    return None


def defkernel_symbol_macro(text: str) -> None:
    """Define a symbol macro."""
    _define(text, "symbol-macro", sys._getframe(1))


def defglobal(text: str) -> Globals:
    """Define a global, and return the mapping through which Python reads and writes globals."""
    return _define(text, "global", sys._getframe(1))[0].globals


@overload
def defstruct(definition: str) -> Any: ...
@overload
def defstruct(definition: C) -> C: ...
@dataclass_transform()
def defstruct(definition: str | type) -> Any:
    """Define a struct from text or from an annotated class. One that can be stored is a dtype."""
    if isinstance(definition, type):
        from clcuda.api.program.from_python import struct_from

        return struct_from(definition, sys._getframe(1))
    module, name = _define(definition, "struct", sys._getframe(1))
    return None if module._code.namespace.is_open(Symbol(name)) else module.dtype(name)


def expand_macro_1(text: str) -> str:
    """The form in `text` after one step of macro expansion."""
    return default_module(sys._getframe(1).f_globals).expand_macro_1(text)


def expand_macro(text: str) -> str:
    """The form in `text`, with every macro in it expanded."""
    return default_module(sys._getframe(1).f_globals).expand_macro(text)


def _define(text: str, kind: str, caller: FrameType) -> tuple[Module, str]:
    module = default_module(caller.f_globals)
    names = [made.name for made in module._add(inline_text(text, caller)) if made.kind == kind]
    if not names:
        raise ValueError(f"the text defines no {kind}")
    return module, names[-1]
