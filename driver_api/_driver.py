"""The checked wrapper around every driver call."""

from collections.abc import Callable
from typing import Any

from clcuda.driver_api._errors import CudaError
from clcuda.driver_api.generated.cuda import ffi, lib
from clcuda.driver_api.generated.outputs import OUTPUTS

_Call = Callable[..., Any]


class _Namespace:
    """The header's constants as they are, and its functions as `wrap` makes them on first use."""

    def __init__(self, wrap: Callable[[str, _Call], _Call]) -> None:
        self._wrap = wrap

    def __dir__(self) -> list[str]:
        return [name for name in dir(lib) if not name.startswith("_")]

    def __getattr__(self, name: str) -> Any:
        if name not in OUTPUTS:
            value = getattr(lib, name)
        else:
            try:
                value = self._wrap(name, _find(name))
            except CudaError:
                # Only a call fails, and each one looks again: a driver may be loaded later.
                return lambda *arguments: self._wrap(name, _find(name))(*arguments)
        setattr(self, name, value)
        return value


class _Driver(_Namespace):
    """`driver.cuXxx(inputs)` is checked and returns outputs; `driver.unchecked.cuXxx` is raw."""

    def __init__(self) -> None:
        super().__init__(lambda name, call: checked(name, call, OUTPUTS[name], ffi, _failure))
        self.unchecked = _Namespace(lambda name, function: function)


def _find(name: str) -> _Call:
    try:
        function: _Call = getattr(lib, name)
    except OSError as error:
        text = f"no NVIDIA driver was found; install one to use a GPU ({error})"
        raise CudaError(name, None, "DRIVER_NOT_FOUND", text) from None
    except AttributeError as error:
        if older := _older_form(name):
            return older
        text = f"{error}; it needs a newer NVIDIA driver"
        raise CudaError(name, None, "SYMBOL_NOT_FOUND", text) from None
    return function


def _older_form(name: str) -> _Call | None:
    """Return the equivalent in early CUDA 12 drivers of a call that cuda.h has since renamed."""
    older: _Call | None = getattr(lib, f"_older_{name}", None)
    if older is None or name != "cuCtxCreate":
        return older

    def create(context: Any, parameters: Any, flags: int, device: int) -> Any:
        if parameters != ffi.NULL:
            return lib.CUDA_ERROR_NOT_SUPPORTED
        return older(context, flags, device)

    return create


def _failure(call: str, code: int) -> CudaError:
    name = ffi.typeof("CUresult").elements.get(code) or _describe("cuGetErrorName", code)
    text = _describe("cuGetErrorString", code)
    return CudaError(
        call, code, name or "an unknown error", text or "the driver has no text for it"
    )


def _describe(function: str, code: int) -> str | None:
    text = ffi.new("const char **")
    ask = getattr(lib, function, None)
    return _text(text[0]) if ask and ask(code, text) == 0 else None


def _text(pointer: Any) -> str | None:
    return str(ffi.string(pointer), "utf-8", "replace") if pointer else None


_READERS: dict[str, Callable[[Any], Any]] = {
    "value": lambda cell: cell[0],
    "string": lambda cell: _text(cell[0]),
    "text": _text,
    "bytes": lambda cell: ffi.buffer(cell)[:],
    "list": list,
}


def checked(
    name: str, function: _Call, row: Any, ffi: Any, failure: Callable[[str, int], Exception]
) -> _Call:
    """`function`, given only the inputs in its `row` of a table of outputs."""
    inputs, outputs = row
    cells = [(at, ffi.typeof(ctype), kind == "text") for at, kind, ctype in outputs]
    readers = [(at, _READERS[kind]) for at, kind, _ in outputs]
    new, count = ffi.new, len(inputs)

    def miscounted(given: int) -> TypeError:
        return TypeError(f"{name}({', '.join(inputs)}) takes {count} arguments, not {given}")

    def without_outputs(*arguments: Any) -> None:
        try:
            status = function(*arguments)
        except TypeError:
            if len(arguments) != count:
                raise miscounted(len(arguments)) from None
            raise
        if status:
            raise failure(name, status)

    def with_outputs(*given: Any) -> Any:
        if len(given) != count:
            raise miscounted(len(given))
        arguments = list(given)
        for at, ctype, sized in cells:
            cell = new(ctype)
            arguments.insert(at, cell)
            if sized:  # the length follows the buffer; its last byte stays zero
                arguments.insert(at + 1, len(cell) - 1)
        if status := function(*arguments):
            raise failure(name, status)
        if len(readers) == 1:
            return readers[0][1](arguments[readers[0][0]])
        return tuple([read(arguments[at]) for at, read in readers])

    call: _Call = with_outputs if outputs else without_outputs
    call.__name__ = call.__qualname__ = name
    call.__doc__ = f"{name}({', '.join(inputs)})"
    return call


driver = _Driver()
