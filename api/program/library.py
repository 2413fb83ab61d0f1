"""Translates the plain functions and the classes that kernels name, each once."""

from __future__ import annotations

from collections.abc import Callable
from threading import RLock
from types import FunctionType
from weakref import WeakValueDictionary

from clcuda.api.program import structs
from clcuda.api.program.captures import Captures, Lowering
from clcuda.api.program.definitions import Lowered
from clcuda.api.program.linking import BaseModule, Link
from clcuda.api.program.name_resolution import NameResolver
from clcuda.api.program.type_annotations import is_open_pointer
from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.python.constants import constant_form
from clcuda.lang.frontend.python.resolution import call, lisp_name
from clcuda.lang.frontend.python.source import FunctionSource
from clcuda.lang.frontend.python.statements import lower, refusal
from clcuda.lang.frontend.syntax.forms import Form, List, String, Symbol
from clcuda.lang.frontend.syntax.signatures import AUTO
from clcuda.lang.limits import deep_recursion
from clcuda.lang.source import NOWHERE, Span

_LIBRARIES: dict[Callable[[], BaseModule], _Library] = {}


class _Library:
    """The modules of plain functions and of classes, each for as long as a kernel links to it."""

    def __init__(self, new_module: Callable[[], BaseModule]) -> None:
        self.new_module = new_module
        self._modules: WeakValueDictionary[int, BaseModule] = WeakValueDictionary()
        self._lock = RLock()

    def _new(self, owner: object) -> BaseModule:
        """It is entered before it is filled, since the code may lead back to itself."""
        module = self._modules[id(owner)] = self.new_module()
        vars(module)["_owner"] = owner  # so that no other object takes its id
        return module

    def function(self, function: FunctionType) -> tuple[BaseModule, str]:
        name = lisp_name(function.__code__.co_name)
        with self._lock:
            if (module := self._modules.get(id(function))) is None:
                self._translate(function, name, module := self._new(function))
        return module, name

    def _translate(self, function: FunctionType, name: str, module: BaseModule) -> None:
        """A fault waits for a kernel to reach it: a class may have methods for the host alone."""
        resolver = NameResolver(function, None, self)
        resolver.name = name

        def refused(error: CompileError, span: Span) -> Form:
            return call(span, "defkernel", name, List((Symbol(AUTO), List())), refusal(error))

        def lowering() -> Lowering:
            try:
                with deep_recursion():
                    form: Form = lower(source, resolver, ())
            except CompileError as error:
                form = refused(error, source.span(source.tree))
            links, reads = resolver.take()
            return Lowering([*links, Lowered.of(*resolver.struct_forms(), form)], reads)

        try:
            source = FunctionSource(function)
        except CompileError as error:
            module._add(Lowered.of(refused(error, NOWHERE)))
        else:
            Captures(module, lowering, source, None)

    def struct(self, kind: type) -> tuple[BaseModule, str]:
        found = structs.declared(kind)
        assert found is not None
        with self._lock:
            if (module := self._modules.get(id(kind))) is None:
                self._define(kind, found, module := self._new(kind))
        return module, found.name

    def _define(self, kind: type, found: structs.Declared, module: BaseModule) -> None:
        resolver, rows = NameResolver.apart(found.name, self), list[Form]()
        for name, annotation in found.fields.items():
            type_ = resolver.type_name(object if is_open_pointer(annotation) else annotation)
            row = [Symbol(name), type_.form(NOWHERE)]
            if name in found.defaults:
                row.append(constant_form(found.defaults[name], resolver, NOWHERE))
            rows.append(List(row))
        signature = List((Symbol(AUTO), List([List((Symbol("self"), Symbol(AUTO)))])))
        title = call(NOWHERE, "return", String(kind.__name__))
        forms = (
            call(NOWHERE, "defstruct", found.name, *rows),
            call(NOWHERE, "defkernel", f"{found.name}.%get-__name__", signature, title),
        )
        for link in resolver.take()[0]:
            module._add(link)
        module._add(Lowered.of(*resolver.struct_forms(), *forms))
        for name, method in found.methods.items():
            module._add(Link(f"{found.name}.{name}", *self.function(method)))


def library_of(new_module: Callable[[], BaseModule]) -> _Library:
    """The one library whose modules `new_module` makes."""
    return _LIBRARIES.setdefault(new_module, _Library(new_module))
