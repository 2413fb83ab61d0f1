"""Keeps pickles readable when the code that they name moves.

A pickle names each class by its module. Ours name a row of their layer's `pickles` module instead,
so a move changes that row and nothing that was stored. Release 0.1.0 wrote the modules' own paths,
and an import hook answers for those. This file holds the mechanism and the rows of `lang`.
"""

from __future__ import annotations

import copyreg
import sys
from collections.abc import Mapping
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any, TypeVar

T = TypeVar("T", bound=type)

# Each name that a pickle may hold, and where that thing is now. Never remove a row.
HOMES = {
    "List": "clcuda.lang.frontend.syntax.forms:List",
    "Number": "clcuda.lang.frontend.syntax.forms:Number",
    "String": "clcuda.lang.frontend.syntax.forms:String",
    "Symbol": "clcuda.lang.frontend.syntax.forms:Symbol",
    "PRELUDE": "clcuda.lang.frontend.syntax.prelude:PRELUDE",
    "TypeName": "clcuda.lang.frontend.python.resolution:TypeName",
    "prange": "clcuda.lang.frontend.python.resolution:prange",
}
# The modules of release 0.1.0, and what its pickles took from each.
_RELEASED = {
    "python": "",
    "python.meanings": "TypeName prange",
    "syntax": "",
    "syntax.forms": "List Number String Symbol",
    "syntax.prelude": "PRELUDE",
}


def find(layer: str, name: str) -> Any:
    """What a row of a layer's table names. With no row, it is the layer's public name."""
    homes = import_module(f"clcuda.{layer}.pickles").HOMES
    module, _, attribute = homes.get(name, f"clcuda.{layer}:{name}").partition(":")
    return getattr(import_module(module), attribute)


def call(layer: str, name: str, *args: Any) -> Any:
    """For a `__reduce__` to return in place of a function of ours."""
    return find(layer, name)(*args)


def new(layer: str, name: str, *args: Any) -> Any:
    cls = find(layer, name)
    return cls.__new__(cls, *args)


def stored(cls: T) -> T:
    """Makes instances pickle under the class's bare name. Its fields are then a stored format."""

    def reduce(instance: Any) -> Any:
        _, (_, *args), *state = instance.__reduce_ex__(2)
        return new, (cls.__module__.split(".")[1], cls.__name__, *args), *state

    copyreg.pickle(cls, reduce)
    return cls


class ReleasedPaths:
    """An import hook by which a layer's modules of 0.1.0, gone or not, still give their names."""

    def __init__(self, layer: str, modules: Mapping[str, str]) -> None:
        self._layer = layer
        self._modules = {f"clcuda.{layer}.{path}": names for path, names in modules.items()}
        self._seeking: set[str] = set()

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in self._modules or name in self._seeking:
            return None
        self._seeking.add(name)  # so that the other finders answer
        try:
            spec = find_spec(name) or ModuleSpec(name, None, is_package=True)
        finally:
            self._seeking.remove(name)
        spec.loader_state, spec.loader = spec.loader, self  # type: ignore[assignment]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        if loader := module.__spec__.loader_state:
            module.__loader__ = module.__spec__.loader = loader
            loader.exec_module(module)

        def moved(name: str) -> Any:
            if name not in self._modules[module.__name__].split():
                raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
            # Several modules had a function of this one name.
            stem = module.__name__.rpartition(".")[2]
            return find(self._layer, f"{stem}.{name}" if name == "_unpickle" else name)

        vars(module).setdefault("__getattr__", moved)


sys.meta_path.insert(0, ReleasedPaths("lang", _RELEASED))
