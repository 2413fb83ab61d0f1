"""The part of a module that kernels and other modules refer to, and links between modules."""

from __future__ import annotations

from typing import Any, NamedTuple

from clcuda.api.locks import ProcessLock
from clcuda.api.program.code import ModuleCode
from clcuda.api.program.definitions import Addition, Defined
from clcuda.api.program.globals import Globals
from clcuda.lang.frontend.namespace import Namespace
from clcuda.lang.pickles import stored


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


@stored
class Link(NamedTuple):
    """Another module's definition, under a name of this one."""

    name: str
    module: BaseModule
    original: str

    def apply(self, namespace: Namespace) -> list[Defined]:
        namespace.link(self.name, self.module._private_code().namespace, self.original)
        return [Defined("link", self.name)]
