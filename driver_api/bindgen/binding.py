"""`bind` and `generate`: from headers to a live binding, or to the text of a module."""

import functools
import hashlib
import json
import os
import platform
import sys
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import _cffi_backend

from clcuda.driver_api import disk_cache
from clcuda.driver_api.bindgen import includes
from clcuda.driver_api.bindgen.errors import BindError

if TYPE_CHECKING:
    from clcuda.driver_api.bindgen.emit import Selection
    from clcuda.driver_api.bindgen.preprocess import Guesses

_Path = str | os.PathLike[str]
_Paths = _Path | Iterable[_Path]
_Defines = Mapping[str, str | int | None] | None


class Signature(NamedTuple):
    """A function as its header declares it. Types are C text that `ffi.typeof` accepts."""

    symbol: str
    result: str
    parameters: tuple[tuple[str | None, str], ...]  # name and type
    variadic: bool


@dataclass(frozen=True, eq=False)
class Binding:
    """A library bound from its headers."""

    ffi: Any = field(repr=False)
    lib: Any
    skipped: Mapping[str, str] = field(repr=False)  # the reason for each name
    functions: Mapping[str, Signature] = field(repr=False)  # those bound, under every name
    declared: tuple[str, ...] = field(repr=False)  # every function, whether bound or skipped
    variables: Mapping[str, str] = field(repr=False)  # the C type of each


def bind(
    header: _Paths,
    library: _Path,
    include_dirs: _Paths = (),
    defines: _Defines = None,
    *,
    only: str | Iterable[str] = (),
    exclude: str | Iterable[str] = (),
    include_texts: Mapping[str, str] | None = None,
) -> Binding:
    """Bind what one or more headers declare. The library is loaded when a symbol is first used.

    `only` and `exclude` are glob patterns over the names of functions, variables and constants.
    `include_texts` gives the text of includes that are not on disk.
    """
    request = Request.of(header, include_dirs, defines, only, exclude, include_texts)
    name = os.fspath(library)
    key = repr((astuple(request), name, os.getcwd() * request.is_relative(), _generator_version()))
    stored = disk_cache.load("bindings", key)
    entry = json.loads(stored) if stored else None
    if entry is None or not includes.unchanged(entry["files"]):
        entry = _cache_entry(request, name)
        disk_cache.save("bindings", key, json.dumps(entry).encode())
    module: dict[str, Any] = {"__name__": "clcuda_binding"}
    exec(compile(entry["source"], f"<binding of {name}>", "exec"), module)
    functions = {
        function: Signature(symbol, result, tuple(map(tuple, parameters)), variadic)
        for function, (symbol, result, parameters, variadic) in entry["functions"].items()
    }
    declared, variables = tuple(entry["declared"]), entry["variables"]
    return Binding(module["ffi"], module["lib"], module["skipped"], functions, declared, variables)


def generate(
    header: _Paths,
    library: _Path,
    include_dirs: _Paths = (),
    defines: _Defines = None,
    *,
    only: str | Iterable[str] = (),
    exclude: str | Iterable[str] = (),
    include_texts: Mapping[str, str] | None = None,
) -> tuple[str, str]:
    """Return the text of a module that needs only cffi, and of its .pyi. See `bind`."""
    from clcuda.driver_api.bindgen import emit, stub

    selection, _ = Request.of(header, include_dirs, defines, only, exclude, include_texts).run()
    module = emit.module_source(selection, os.fspath(library)) + emit.system_check()
    return module, stub.stub_source(selection)


@dataclass(frozen=True)
class Request:
    """The arguments that decide what is read, in one form."""

    headers: list[str]
    include_dirs: list[str]
    defines: dict[str, str]
    only: list[str]
    exclude: list[str]
    include_texts: dict[str, str]

    @classmethod
    def of(
        cls,
        header: _Paths,
        include_dirs: _Paths = (),
        defines: _Defines = None,
        only: _Paths = (),
        exclude: _Paths = (),
        include_texts: Mapping[str, str] | None = None,
    ) -> "Request":
        if not isinstance(defines, Mapping | None):
            raise TypeError("defines must map names to values, as in {'NDEBUG': 1}")
        if not (headers := _listed(header)):
            raise ValueError("at least one header is needed")
        values = {
            name: "1" if value is None else value if isinstance(value, str) else repr(+value)
            for name, value in (defines or {}).items()
        }
        folders = [os.path.abspath(folder) for folder in _listed(include_dirs)]
        texts = dict(include_texts or {})
        return cls(headers, folders, values, _listed(only), _listed(exclude), texts)

    def is_relative(self) -> bool:
        return not all(map(os.path.isabs, self.headers))

    def run(self) -> tuple["Selection", dict[str, str | None]]:
        """Return what can be bound, and the digest of each path that this depends on."""
        # Imported here, so that a cached binding does not pay for pycparser.
        import cffi

        from clcuda.driver_api.bindgen import doubts, emit, reader

        finder = includes.Finder(self.include_dirs, self.include_texts)

        def read(guesses: "Guesses") -> "Selection":
            interface = reader.read(finder, self.headers, self.defines, guesses)
            return emit.select(interface, self.only, self.exclude)

        try:
            return doubts.agreed(read), finder.digests
        except RecursionError:
            problem = "its types refer to each other too deeply"
        except (cffi.CDefError, cffi.FFIError, cffi.VerificationError) as error:
            problem = f"cffi refuses its declarations: {error}"
        raise BindError(f"{', '.join(self.headers)}: {problem}")


def _cache_entry(request: Request, library: str) -> dict[str, Any]:
    from clcuda.driver_api.bindgen import emit
    from clcuda.driver_api.bindgen.model import spell

    selection, files = request.run()
    functions = {
        name: Signature(
            selection.symbols[name].exported,
            spell(function.of),
            tuple((parameter, spell(ctype)) for parameter, ctype in function.parameters),
            function.variadic,
        )
        for name, function in selection.functions().items()
    }
    source = emit.module_source(selection, library)
    return {
        "files": files,
        "source": source,
        "functions": functions,
        "declared": selection.declared,
        "variables": {
            name: spell(symbol.type)
            for name, symbol in selection.symbols.items()
            if name not in functions
        },
    }


def _listed(items: _Paths) -> list[str]:
    if isinstance(items, str | os.PathLike):
        return [os.fspath(items)]
    return [os.fspath(item) for item in items]


@functools.cache
def _generator_version() -> str:
    code = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    machine = f"{sys.platform} {platform.machine()} {sys.maxsize} {_cffi_backend.__version__}"
    return f"{hashlib.sha256(code).hexdigest()} {machine}"
