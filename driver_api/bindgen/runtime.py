"""The part of every generated module that loads the library. It is copied there, whole."""

import gc
import os
import sys
from typing import Any

import _cffi_backend


def _guard_fields() -> None:
    """Make `ctype.fields` give None for an opaque struct, as cffi documents.

    With precompiled tables such as ours, cffi 2 fails an assertion there and aborts the process,
    also under `dir(ctype)`. Parsing the declarations instead would make imports far slower.
    """
    original = vars(_cffi_backend.CType)["fields"]
    if isinstance(original, property) or not _cffi_backend.__version__.startswith("2."):
        return

    def fields(ctype: Any) -> Any:
        if ctype.kind in ("struct", "union"):
            try:
                _cffi_backend.sizeof(ctype)
            except ValueError:
                return None
        return original.__get__(ctype)

    (attributes,) = gc.get_referents(vars(_cffi_backend.CType))
    attributes["fields"] = property(fields, doc=original.__doc__)
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()


class _Library:
    """Functions, variables and constants. The library is opened when a symbol is first used."""

    def __init__(
        self, ffi: Any, name: str, symbols: Any, constants: Any, carriers: Any, skipped: Any
    ) -> None:
        _guard_fields()
        # Private names are mangled, so that none can hide a name from the header.
        self.__ffi, self.__name, self.__handle = ffi, name, None
        self.__symbols, self.__constants = symbols, constants
        self.__carriers, self.__skipped = carriers, skipped

    def __dir__(self) -> list[str]:
        return sorted([*self.__symbols, *self.__constants])

    def __repr__(self) -> str:
        return f"<C library {self.__name}>"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_Library__"):
            raise AttributeError(name)
        if name in self.__constants:
            value = self.__constants[name]
            if isinstance(value, tuple):
                value = self.__ffi.cast(*value)
        elif name in self.__symbols:
            symbol, is_function = self.__symbols[name]
            handle = self.__open()
            try:
                value = getattr(handle, symbol)
            except (AttributeError, getattr(self.__ffi, "error", KeyError)):
                raise AttributeError(f"{self.__name} does not export {symbol}") from None
            if not is_function:
                return value
            if symbol in self.__carriers:
                value = _carrying(self.__ffi, value, self.__carriers[symbol])
        elif name in self.__skipped:
            raise AttributeError(f"{name} was skipped: {self.__skipped[name]}")
        else:
            raise AttributeError(f"{name} is not declared in the headers of {self.__name}")
        self.__dict__[name] = value
        return value

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_Library__"):
            self.__dict__[name] = value
        elif name in self.__symbols and not self.__symbols[name][1]:
            setattr(self.__open(), self.__symbols[name][0], value)
        else:
            raise AttributeError(f"{name} is not a variable of {self.__name}")

    def __open(self) -> Any:
        if self.__handle is None:
            self.__handle = _open(self.__ffi, self.__name)
        return self.__handle


def _open(ffi: Any, name: str) -> Any:
    # cffi closes a library with its handle, even while functions from it are still in use.
    flags = getattr(os, "RTLD_NODELETE", 0)
    failures = []
    for candidate in _candidates(name):
        try:
            return ffi.dlopen(candidate, flags)
        except OSError as error:
            failures.append(str(error))
    places = "" if os.path.dirname(name) else " from the system's library search path"
    raise OSError(f"{name} cannot be loaded{places}: {'; '.join(failures)}")


def _candidates(name: str) -> Any:
    if os.path.dirname(name) or ".so" in name or name.endswith((".dll", ".dylib")):
        yield name
        return
    stem = name.removeprefix("lib")
    yield {"win32": f"{name}.dll", "darwin": f"lib{stem}.dylib"}.get(sys.platform, f"lib{stem}.so")
    import ctypes.util

    if found := ctypes.util.find_library(stem):
        yield found


def _carrying(ffi: Any, function: Any, carriers: Any) -> Any:
    """Wrap a function whose by-value structs travel as stand-in structs of the same bytes."""

    def copied(value: Any, source: str, destination: str) -> Any:
        copy = ffi.new(f"{destination} *")
        ffi.memmove(copy, ffi.new(f"{source} *", value), ffi.sizeof(destination))
        return copy[0]

    def call(*arguments: Any) -> Any:
        result = function(
            *(
                copied(value, *carriers[position]) if position in carriers else value
                for position, value in enumerate(arguments)
            )
        )
        return copied(result, *reversed(carriers[-1])) if -1 in carriers else result

    return call
