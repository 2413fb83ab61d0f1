"""The parts of modules and kernels that definitions refer to, and links between modules."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from clcuda.api.locks import ProcessLock
from clcuda.api.program.code import ModuleCode
from clcuda.api.program.definitions import Addition, Defined
from clcuda.api.program.globals import Globals
from clcuda.lang.frontend.namespace import Namespace
from clcuda.lang.pickles import stored

DEFAULT_MODULE = "__clcuda_module__"  # its key in a Python module's globals
_Module = TypeVar("_Module", bound="BaseModule")


class BaseModule:
    """A module's code and globals. Names start with `_` to leave the others free for kernels."""

    def __init__(self) -> None:
        self._code = ModuleCode()
        self._lock = ProcessLock()
        self.globals = Globals(self._code, self)
        self._captures: Any = None  # those of the Python function that it was made from

    def _add(self, addition: Addition) -> list[Defined]:
        """Every change to a module passes through here."""
        return self._private_code().add(addition)

    def _private_code(self) -> ModuleCode:
        """The code, copied first if other modules that came from a pickle share it."""
        with self._lock:
            if self._code.is_shared:
                self._use_code(ModuleCode(self._code.additions))
            return self._code

    def _use_code(self, code: ModuleCode) -> None:
        self.globals._move_to(code)
        self._code = code


class BaseKernel:
    """A function of a module."""

    def __init__(self, module: BaseModule, name: str) -> None:
        self.module: Any = module  # to its users a `Module`, which is built on this class
        self.name = name


def home_module(python_globals: dict[str, Any], new_module: Callable[[], _Module]) -> _Module:
    """The module kept in a Python module's globals, so that both have one lifetime."""
    if DEFAULT_MODULE not in python_globals:
        python_globals.setdefault(DEFAULT_MODULE, new_module())
    found: _Module = python_globals[DEFAULT_MODULE]
    return found


@stored
class Link(NamedTuple):
    """Another module's definition, under a name of this one."""

    name: str
    module: BaseModule
    original: str

    def apply(self, namespace: Namespace) -> list[Defined]:
        namespace.link(self.name, self.module._private_code().namespace, self.original)
        return [Defined("link", self.name)]
