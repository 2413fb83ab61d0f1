"""A namespace of definitions, and the programs that are compiled from it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from threading import RLock
from weakref import WeakSet

from clcuda.lang import limits
from clcuda.lang.analysis.callgraph import closure
from clcuda.lang.analysis.verify import checked
from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.macros.expander import Expander, parameters
from clcuda.lang.frontend.macros.host_forms import opened
from clcuda.lang.frontend.syntax.definitions import (
    Definition,
    Definitions,
    Space,
    check_rivals,
    definitions,
)
from clcuda.lang.frontend.syntax.forms import Form, List, Symbol, head_of
from clcuda.lang.frontend.syntax.matching import arguments, suggestion
from clcuda.lang.frontend.syntax.prelude import PRELUDE
from clcuda.lang.frontend.syntax.reader import read, read_one
from clcuda.lang.frontend.syntax.signatures import Parameter, signature
from clcuda.lang.frontend.typecheck.program import Checker, check_global, default_value
from clcuda.lang.frontend.typecheck.type_syntax import (
    is_open,
    mentions_real,
    object_type,
    parse_type,
    slots_of,
    struct_type,
)
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import FLOAT, Scalar, Struct, Type
from clcuda.lang.source import NOWHERE, Source, Span

_SPACES: tuple[Space, ...] = ("function", "variable", "type")
_lock = RLock()  # one for all namespaces, since links join them
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release)
    os.register_at_fork(after_in_child=_lock.release)


@contextmanager
def _compiling(span: Span) -> Iterator[None]:
    with _lock, limits.deep_recursion():
        try:
            yield
        except RecursionError:
            raise CompileError("forms, macros and calls together nest too deeply", span) from None


class Namespace:
    """Definitions over the prelude. Any may be replaced at any time, from any thread."""

    def __init__(self) -> None:
        self.version = 0
        self.passed_over: list[List] = []  # skipped host forms that may have held definitions
        self._table = Definitions(PRELUDE)
        self._dependents: WeakSet[Namespace] = WeakSet()
        self._programs: dict[tuple[str, Scalar], ir.Program] = {}

    def define(self, *sources: Source, skip_host_forms: bool = False) -> list[Definition]:
        """Records the definitions of all `sources` or, if there is a fault, none."""
        forms = [form for source in sources for form in read(source)]
        with _compiling(NOWHERE):
            forms, passed_over = opened(forms, self._table) if skip_host_forms else (forms, [])
            found = list(definitions(forms, self._table, skip_host_forms))
            check_rivals(found)
        self._record(found)
        self.passed_over += passed_over
        return [definition for definition in found if definition.kind != "host"]

    def define_forms(self, forms: Iterable[Form]) -> list[Definition]:
        """Records all of `forms` or, if one is no definition, none."""
        found = list(definitions(forms, self._table, skip_host=False))
        self._record(found)
        return found

    def define_macro(self, name: str, function: Callable[..., object]) -> Definition:
        """Makes `function` a macro: it gets the operands as forms and gives the expansion."""
        form = List((Symbol("defkernelmacro"), Symbol(name)))
        definition = Definition("macro", "function", name, form, self._table, function)
        self._record([definition])
        return definition

    def link(self, name: str, other: Namespace, other_name: str) -> None:
        """Makes `name` mean here whatever `other_name` means in `other`, now and later."""
        with _lock:
            target = other._table, other_name
            if target == (self._table, name):
                return
            replaced = [self._table.own.pop((space, name), None) for space in _SPACES]
            if any(replaced) or self._table.links.get(name) != target:
                self._table.links[name] = target
                other._dependents.add(self)
                self.changed()

    def _record(self, found: list[Definition]) -> None:
        with _lock:
            for item in found:
                self._table.add(item)
            self.changed()

    def changed(self) -> None:
        """Drops the programs that were made from it, since they may now come out otherwise."""
        with _lock:
            for namespace in closure([self], lambda each: each._dependents):
                namespace._programs.clear()
                namespace.version += 1

    def _names(self, kind: str) -> list[str]:
        with _lock:
            return [item.name for item in self._table.own.values() if item.kind == kind]

    def names(self) -> list[str]:
        """The names of all its own definitions and links."""
        with _lock:
            return [*(name for _, name in self._table.own), *self._table.links]

    def kernels(self) -> list[str]:
        return self._names("kernel")

    def globals(self) -> list[str]:
        return self._names("global")

    def structs(self) -> list[str]:
        return self._names("struct")

    def _find(self, name: str, kind: str = "") -> Definition:
        for space in _SPACES:
            found = self._table.find(space, name)
            if found is not None and kind in ("", found.kind):
                return found
        hint = suggestion(name, self._names(kind or "kernel"))
        raise CompileError(f"there is no {kind or 'definition'} named {name}", NOWHERE, hint)

    def form(self, name: str) -> List:
        """The definition as it was read."""
        return self._find(name).form

    def expanded(self, name: str) -> Form:
        """The definition with every macro in it expanded."""
        found = self._find(name)
        with _compiling(found.form.span):
            return _expand(found.form, found.home)

    def expand_1(self, form: Form) -> Form:
        """`form` expanded once if it is a macro call, and otherwise as it is."""
        with _compiling(form.span):
            expansion = Expander(self._table).step(form)
        return form if expansion is None else expansion

    def expand(self, form: Form) -> Form:
        """`form` with every macro in it expanded."""
        with _compiling(form.span):
            return _expand(form, self._table)

    def program(self, name: str, real: Scalar = FLOAT) -> ir.Program:
        with _lock:
            if (name, real) in self._programs:
                return self._programs[name, real]
            version, program = self.version, _program(self._find(name, "kernel"), real)
            if version == self.version:  # a Python macro may define things as it runs
                self._programs[name, real] = program
            return program

    def uses_real(self, name: str) -> tuple[int, ...]:
        """The positions of the parameters whose type mentions `real`."""
        declared = parameters(self._find(name, "kernel").form)
        return tuple(n for n, (_, type_) in enumerate(declared) if mentions_real(type_))

    def signature(self, name: str) -> list[Parameter]:
        return signature(self._find(name, "kernel").form)

    def default(self, name: str, position: int) -> object:
        found = self._find(name, "kernel")
        with _compiling(found.form.span):
            return default_value(found, position)

    def is_generic(self, name: str) -> bool:
        """Whether the arguments of a launch decide the types of a kernel's parameters."""
        return any(self.is_open(each.type) for each in self.signature(name))

    def is_open(self, type_: Form) -> bool:
        return is_open(type_, self._table)

    def object_slots(self, type_: Form) -> list[Parameter] | None:
        """The fields of a struct that cannot be stored."""
        found = object_type(type_, self._table)
        return slots_of(found.definition) if found else None

    def kind_of(self, name: str, space: Space = "function") -> str:
        """Such as "kernel" or "macro"; empty if nothing has that name."""
        found = self._table.find(space, name)
        return found.kind if found else ""

    def global_(self, name: str) -> ir.Global:
        found = self._find(name, "global")
        with _compiling(found.form.span):
            return _global(found)

    def struct(self, name: str) -> Struct:
        found = self._find(name, "struct")
        with _compiling(found.form.span):
            return struct_type(found)

    def parse_type(self, text: str) -> Type:
        form = read_one(Source("<type>", text))
        with _compiling(form.span):
            return parse_type(form, self._table)


def _expand(form: Form, home: Definitions) -> Form:
    head, expander = head_of(form), Expander(home)
    if not isinstance(form, List) or head in ("defkernelmacro", "defstruct"):
        return form if head else expander.expand(form)
    if head not in ("defkernel", "defglobal", "defkernel-symbol-macro"):
        return expander.expand(form)
    arguments(form, "name ...", 2)
    if head == "defkernel":
        return expander.kernel(form)
    return List((*form.items[:2], expander.expand(form[2]), *form.items[3:]), form.span)


def _global(definition: Definition) -> ir.Global:
    """One object for as long as the definition stands and its type does not change."""
    known = definition.checked
    if known is None or isinstance(known.var.type, Struct):
        fresh = check_global(definition)
        if known is None or known.var.type != fresh.var.type:
            known = definition.checked = fresh
    return known


def _program(entry: Definition, real: Scalar) -> ir.Program:
    with _compiling(entry.form.span):
        return checked(Checker(_global).program(entry, real), "the type checker")


@cache
def library(name: str) -> ir.Program:
    """The program whose entry is the prelude's function `name`."""
    found = PRELUDE.find("function", name)
    if found is None or found.kind != "kernel":
        raise CompileError(f"the prelude has no function {name}")
    return _program(found, FLOAT)
