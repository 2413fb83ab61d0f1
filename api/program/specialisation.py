"""Adapts a call to a kernel whose parameters are all typed and given by position.

A generic kernel gets such a kernel for each combination of types and constants. Its parameters are
the numbers and the arrays in the arguments, and its body is the call of the generic one.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from clcuda.api.memory.describe import describe
from clcuda.api.memory.dtypes import VectorValue, dtype_of
from clcuda.api.program.definitions import Addition, Lowered
from clcuda.api.program.growth import Growing
from clcuda.api.program.library import library_of
from clcuda.api.program.linking import BaseKernel
from clcuda.api.program.name_resolution import NameResolver
from clcuda.api.program.reads import same
from clcuda.api.program.structs import StructType, declared
from clcuda.api.program.type_annotations import (
    Array,
    Const,
    Pointer,
    is_open,
    is_open_pointer,
    is_type,
)
from clcuda.api.program.vector_types import Matrix, Vector
from clcuda.lang.frontend.python.constants import constant_form
from clcuda.lang.frontend.python.resolution import TypeName, call
from clcuda.lang.frontend.syntax.forms import Form, List, Symbol, is_symbol
from clcuda.lang.frontend.syntax.signatures import AUTO, CONST, matched
from clcuda.lang.ir.types import NAMED
from clcuda.lang.limits import ARRAY_RANK
from clcuda.lang.source import Span

_ATTEMPT = """
def attempt(args, keywords):
    try:
        [{names}] = args
        if {count}:
            return None
        {lines}
    except (AttributeError, LookupError, TypeError, ValueError):
        return None
    return {passed}
"""


class _Test:
    """Writes the function that recognises such a call again, and picks out what is passed on."""

    def __init__(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> None:
        self.positions = [f"a{n}" for n in range(len(args))]
        self.keywords = {name: f"k{n}" for n, name in enumerate(keywords)}
        self.lines = [f"{var} = keywords[{name!r}]" for name, var in self.keywords.items()]
        self.passed: list[str] = []
        self.growing: list[str] = []  # the objects that may grow in a launch
        self.scope: dict[str, Any] = {"same": same, "layout_of": _layout_of}

    def known(self, value: object) -> str:
        self.scope[name := f"c{len(self.scope)}"] = value
        return name

    def require(self, test: str) -> None:
        self.lines.append(f"if not ({test}): return None")

    def part(self, code: str) -> str:
        self.lines.append(f"{(name := f'p{len(self.lines)}')} = {code}")
        return name

    def function(self) -> Callable[..., Any]:
        passed, growing = ("".join(f"{x}, " for x in each) for each in (self.passed, self.growing))
        source = _ATTEMPT.format(
            names=", ".join(self.positions),
            count=f"len(keywords) != {len(self.keywords)}" if self.keywords else "keywords",
            lines="\n        ".join(self.lines),
            passed=f"{self.known(Growing)}(({passed}), ({growing}))" if growing else f"({passed})",
        )
        exec(compile(source, "<adapted call>", "exec"), self.scope)
        return self.scope["attempt"]  # type: ignore[no-any-return]


class Adaptation(NamedTuple):
    """`additions` define the typed kernel, unless the one that is called has its types already."""

    attempt: Callable[..., Any]
    additions: tuple[Addition, ...] = ()
    has_objects: bool = False


def adaptation(kernel: BaseKernel, args: Sequence[Any], keywords: Mapping[str, Any]) -> Adaptation:
    namespace, test = kernel.module._code.namespace, _Test(args, keywords)
    parameters = namespace.signature(kernel.name)
    found = matched(kernel.name, parameters, test.positions, test.keywords)
    if not namespace.is_generic(kernel.name):
        for position, code in enumerate(found):
            test.passed.append(str(code or test.known(namespace.default(kernel.name, position))))
        return Adaptation(test.function())
    values = dict(zip(test.positions, args, strict=True))
    values |= {code: keywords[name] for name, code in test.keywords.items()}
    wrapper, forms = _Wrapper(kernel, test), dict[str, Form]()
    for each, given in zip(parameters, found, strict=True):
        for n, code in enumerate([given] if isinstance(given, str) else given or ()):
            name = f"{each.name.name}[{n}]" if each.kind == "&rest" else each.name.name
            argument = _Argument(values[code], code, name, each.name.span)
            forms[code] = wrapper.by_form(argument, each.type)
    # Keywords become positions where they can, so that both spellings of a call share one kernel.
    positions = list(test.positions)
    for each, given in list(zip(parameters, found, strict=True))[len(positions) :]:
        if each.kind or not isinstance(given, str):
            break
        positions.append(given)
    operands = [forms[code] for code in positions]
    for name, code in test.keywords.items():
        operands += [] if code in positions else [Symbol(f":{name}"), forms[code]]
    return Adaptation(test.function(), wrapper.additions(operands), wrapper.has_objects)


class _Argument(NamedTuple):
    """A value, the code that finds it in a call, and its name for messages."""

    value: Any
    code: str
    name: str
    span: Span


class _Wrapper:
    """Each method that takes an argument gives the form that stands for it in the call."""

    def __init__(self, generic: BaseKernel, test: _Test) -> None:
        self._generic, self._test = generic, test
        self._namespace = generic.module._code.namespace
        self._resolver = NameResolver.apart(generic.name, library_of(generic.module._new))
        self._parameters: list[Form] = []
        self.has_objects = False

    def additions(self, operands: Sequence[Form]) -> tuple[Addition, ...]:
        generic, resolver = self._generic, self._resolver
        span = self._namespace.form(generic.name).span
        launch = call(span, "%launch", resolver.link_to(generic).form(span), *operands)
        signature = List((Symbol(AUTO, span), List(self._parameters, span)), span)
        form = call(span, "defkernel", generic.name, signature, call(span, "return", launch))
        return *resolver.take()[0], Lowered.of(*resolver.struct_forms(), form)

    def by_form(self, argument: _Argument, type_: Form) -> Form:
        """For a parameter or a field whose type the kernel's own module declares."""
        if is_symbol(type_, CONST):
            return self._constant(argument)
        slots = self._namespace.object_slots(type_)
        if slots is not None and declared(type(argument.value)) is None:
            return self._lisp_object(argument, type_, {x.name.name: x.type for x in slots})
        if self._namespace.is_open(type_):
            return self._generic_value(argument)
        return self._passed(argument, self._linked(type_))

    def _linked(self, type_: Form) -> Form:
        if isinstance(type_, List):
            return List(map(self._linked, type_), type_.span)
        name = type_.key.rstrip("*") if isinstance(type_, Symbol) else ""
        if not (isinstance(type_, Symbol) and self._namespace.kind_of(name, "type")):
            return type_
        linked = self._resolver.link(self._generic.module, name).name
        return Symbol(linked + type_.key[len(name) :], type_.span)

    def _passed(self, argument: _Argument, type_: Form) -> Form:
        self._test.passed.append(argument.code)
        name = Symbol(argument.name, argument.span, f"#:{argument.name}")
        self._parameters.append(List((name, type_), argument.span))
        return name

    def _as(self, argument: _Argument, annotation: object) -> Form:
        try:
            return self._passed(argument, self._resolver.type_name(annotation).form(argument.span))
        except TypeError as error:
            raise self._refusal(argument, str(error).partition("\n")[0]) from None

    def _refusal(self, argument: _Argument, problem: str) -> TypeError:
        return TypeError(f"argument {argument.name} of {self._generic.name}: {problem}")

    def _part(self, argument: _Argument, value: Any, code: str, suffix: str) -> _Argument:
        return _Argument(value, self._test.part(code), argument.name + suffix, argument.span)

    def _constant(self, argument: _Argument) -> Form:
        value, code, known = argument.value, argument.code, self._test.known(argument.value)
        if isinstance(value, np.ndarray | list):
            raise self._refusal(argument, "a constant cannot be an array or a list; give a tuple")
        self._test.require(f"{code} is {known} or same({code}, {known})")
        try:
            return constant_form(value, self._resolver, argument.span)
        except TypeError as error:
            raise self._refusal(argument, str(error)) from None

    def _generic_value(self, argument: _Argument) -> Form:
        value, code, span, test = argument.value, argument.code, argument.span, self._test
        kind = type(value)
        if value is None or isinstance(value, str) or _is_code(value):
            return self._constant(argument)
        test.require(f"type({code}) is {test.known(kind)}")
        if isinstance(value, tuple):
            test.require(f"len({code}) == {len(value)}")
            items = [self._part(argument, x, f"{code}[{n}]", f"[{n}]") for n, x in enumerate(value)]
            return call(span, "tuple", *map(self._generic_value, items))
        if declared(kind) is not None and not isinstance(value, np.void):
            return self._object(argument)
        if hasattr(value, "_stands_for"):  # a tape's number
            kind = type(value._stands_for)
            test.require(f"type({code}._stands_for) is {test.known(kind)}")
        if kind in (float, complex):
            return call(span, "%weak", self._as(argument, kind))
        if kind is bool or isinstance(value, int):
            return self._as(argument, bool if kind is bool else int)
        if issubclass(kind, np.generic) and not issubclass(kind, np.void):
            return self._as(argument, np.dtype(kind))
        return self._array(argument)

    def _array(self, argument: _Argument, is_pointer: bool = False) -> Form:
        value, code, test = argument.value, argument.code, self._test
        try:
            dtype, shape = _layout_of(value)
        except TypeError:
            problem = f"a kernel cannot take a {type(value).__name__}"
            raise self._refusal(
                argument, f"{problem}; give an array, a number or a tuple"
            ) from None
        if isinstance(value, np.ndarray | np.void):
            known = test.known(dtype)
            alike = f"{code}.dtype == {known} and {code}.dtype.type is {known}.type"
            test.require(f"{code}.ndim == {len(shape)} and ({code}.dtype is {known} or {alike})")
        elif hasattr(value, "dtype") and hasattr(value, "shape"):
            test.require(f"{code}.dtype == {test.known(value.dtype)}")
            test.require(f"len({code}.shape) == {len(shape)}")
        else:
            layout = test.part(f"layout_of({code})")
            test.require(f"{layout}[0] == {test.known(dtype)} and len({layout}[1]) == {len(shape)}")
        element = self._element(dtype)
        if is_pointer:
            return self._as(argument, Pointer(element))
        if isinstance(value, VectorValue) and len(shape) in (1, 2):
            test.require(f"{code}.shape == {shape}")
            kind: Any = Vector if len(shape) == 1 else Matrix
            return self._as(argument, kind[dtype, *shape])
        if len(shape) > ARRAY_RANK:
            raise self._refusal(argument, f"an array has at most {ARRAY_RANK} axes")
        return self._as(argument, Array(element, len(shape)) if shape else element)

    def _element(self, dtype: np.dtype[Any]) -> object:
        """A struct's methods are found through its class, or in the kernel's own module."""
        if declared(dtype.type) is not None:
            return StructType(dtype.type)
        for name in self._namespace.structs() if dtype.names else ():
            is_stored = not self._namespace.is_open(Symbol(name))
            if is_stored and dtype_of(self._namespace.struct(name)) is dtype:
                return TypeName(self._resolver.link(self._generic.module, name).name)
        return dtype

    def _object(self, argument: _Argument) -> Form:
        kind, forms = type(argument.value), list[Form]()
        found, self.has_objects = declared(kind), True
        assert found is not None
        if hasattr(kind, "_regrow"):
            self._test.growing.append(argument.code)
        for name, annotation in found.fields.items():
            if not hasattr(argument.value, name):
                raise self._refusal(argument, f"its field {name} has no value")
            code = f"{argument.code}.{name}"
            field = self._part(argument, getattr(argument.value, name), code, f".{name}")
            if annotation is Const:
                forms.append(self._constant(field))
            elif is_open_pointer(annotation):
                forms.append(self._array(field, is_pointer=True))
            elif is_open(annotation):
                forms.append(self._generic_value(field))
            else:
                forms.append(self._as(field, annotation))
        return call(argument.span, "%object", self._resolver.type_name(kind).name, *forms)

    def _lisp_object(self, argument: _Argument, type_: Form, slots: Mapping[str, Form]) -> Form:
        value, code, forms = argument.value, argument.code, list[Form]()
        keys: Sequence[Any] = range(len(slots))
        if isinstance(value, Mapping):
            keys = [name if name in value else name.replace("-", "_") for name in slots]
        is_whole = isinstance(value, tuple | Mapping) and len(value) == len(slots)
        if not is_whole or (isinstance(value, Mapping) and not all(key in value for key in keys)):
            raise self._refusal(argument, f"a {type_} is a tuple or a dict of {', '.join(slots)}")
        self._test.require(f"type({code}) is {self._test.known(type(value))}")
        self._test.require(f"len({code}) == {len(slots)}")
        self.has_objects = True
        for key, (name, slot) in zip(keys, slots.items(), strict=True):
            field = self._part(argument, value[key], f"{code}[{key!r}]", f".{name}")
            forms.append(self.by_form(field, slot))
        return call(argument.span, "%object", self._linked(type_), *forms)


def _is_code(value: object) -> bool:
    is_instance = declared(type(value)) is not None
    return (
        is_type(value) or isinstance(value, FunctionType) or (callable(value) and not is_instance)
    )


def _layout_of(value: Any) -> tuple[np.dtype[Any], tuple[int, ...]]:
    """An array of JAX's or Dask's may have no memory yet, so only its attributes are read."""
    if hasattr(value, "dtype") and hasattr(value, "shape"):
        return _numpy_dtype(value.dtype), tuple(value.shape)
    buffer = describe(value, "the argument")
    return buffer.dtype, buffer.shape


def _numpy_dtype(dtype: Any) -> np.dtype[Any]:
    return dtype if isinstance(dtype, np.dtype) else _named_dtype(str(dtype).rpartition(".")[2])


@cache
def _named_dtype(name: str) -> np.dtype[Any]:
    return dtype_of(NAMED[name]) if name == "bfloat16" else np.dtype(name)
