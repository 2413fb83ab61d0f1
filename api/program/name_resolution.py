"""What the names around a decorated function mean, and what its module needs to reach them."""

from __future__ import annotations

import ast
import builtins
import inspect
import math
import re
import sys
from collections.abc import Callable, Mapping
from types import BuiltinFunctionType, CellType, FunctionType, ModuleType
from typing import Any, Protocol

import numpy as np

from clcuda.api.memory.dtypes import dtype_of
from clcuda.api.program.definitions import PythonMacro
from clcuda.api.program.globals import Globals, spelled
from clcuda.api.program.linking import DEFAULT_MODULE, BaseKernel, BaseModule, Link, home_module
from clcuda.api.program.noise import noise
from clcuda.api.program.random_numbers import Random
from clcuda.api.program.reads import Read
from clcuda.api.program.structs import StructType, declared
from clcuda.api.program.tiles import ptiles, tiles
from clcuda.api.program.type_annotations import (
    Array,
    Const,
    Pointer,
    element_type,
    is_open,
    is_type,
    spells_vector,
)
from clcuda.lang.frontend.python import numba_names
from clcuda.lang.frontend.python.expressions import DYNAMIC
from clcuda.lang.frontend.python.resolution import (
    ArrayFunction,
    Named,
    Typed,
    TypeName,
    call,
    lisp_name,
    prange,
)
from clcuda.lang.frontend.syntax.forms import Form, List, Symbol
from clcuda.lang.frontend.syntax.signatures import AUTO, CONST
from clcuda.lang.frontend.typecheck.names import is_built_in
from clcuda.lang.frontend.typecheck.numpy_rules import OWN_FUNCTIONS
from clcuda.lang.frontend.typecheck.type_syntax import REAL_NAMES
from clcuda.lang.ir.types import NAMED, Complex, Scalar, Struct, is_built_in_type, vector
from clcuda.lang.limits import VECTOR_ELEMENTS
from clcuda.lang.source import NOWHERE

_LARGEST_TABLE = 4096
_FIXED_MODULES = ("math", "numpy", "clcuda", "clcuda.api")
_OWN_FORMS = ("shared-array", "local-array")
_AS_IN_MATH = """
    sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan atan2 sinh cosh tanh
    asinh acosh atanh hypot copysign isnan isinf isfinite"""
_UFUNCS: dict[object, object] = {
    **{getattr(np, name): Named(name, True) for name in _AS_IN_MATH.split()},
    np.fabs: math.fabs,
    np.abs: abs,
    np.floor: Named("ffloor", True),
    np.ceil: Named("fceiling", True),
}


class Library(Protocol):
    """Translates what a kernel names. Each method gives a module, and the name in that."""

    new_module: Callable[[], BaseModule]

    def function(self, function: FunctionType) -> tuple[BaseModule, str]: ...

    def struct(self, kind: type) -> tuple[BaseModule, str]: ...


def _serves_kernels(api: object, name: str) -> bool:
    """The library's functions run on the host, and leave such names as `min` to the language."""
    home = getattr(getattr(api, name, None), "__module__", "")
    return hasattr(api, name) and not home.startswith("clcuda.api.algorithms.")


class NameResolver:
    """`scope` holds the variables of the code that defines a kernel; a plain function has none."""

    def __init__(
        self, function: FunctionType, scope: Mapping[str, Any] | None, library: Library
    ) -> None:
        self.home = home_module(function.__globals__, library.new_module)
        self._library, self._is_plain = library, scope is None
        self.name = lisp_name(function.__name__)
        self.links: dict[str, Link] = {}
        self.structs: dict[str, Struct] = {}
        self.reads: dict[str, Read] = {}
        self.spells_vectors = False
        self._function = function
        self._scope = scope or {}
        self._types: dict[str, TypeName] = {}  # by their text; they are evaluated once
        closure = function.__closure__ or ()
        self._cells = dict(zip(function.__code__.co_freevars, closure, strict=True))

    @classmethod
    def apart(cls, name: str, library: Library) -> NameResolver:
        """For a definition that comes from no function, and so has no names round it."""
        resolver = cls(FunctionType((lambda: None).__code__, {}), None, library)
        resolver.name = name
        return resolver

    def struct_forms(self) -> list[Form]:
        return [struct_form(struct) for struct in self.structs.values()]

    def take(self) -> tuple[list[Link], dict[str, Read]]:
        """The links and reads of a finished lowering. The next starts without them."""
        taken = list(self.links.values()), self.reads
        self.links, self.reads, self._scope = {}, {}, {}
        return taken

    def note(self, node: ast.expr) -> None:
        parts = [node]
        while isinstance(parts[0], ast.Attribute | ast.Subscript):
            parts.insert(0, parts[0].value)
        if not isinstance(parts[0], ast.Name) or self._is_itself(parts[0].id):
            return
        for part in parts:
            read = Read.of(part, self._cells, self._function.__globals__)
            if read is None or _is_fixed(read):
                return
            if isinstance(read.value, BaseModule | Globals | BaseKernel):
                break  # links follow what is in these
        assert read is not None
        self.reads[read.code] = read
        if isinstance(table := read.value, np.ndarray) and table.size <= _LARGEST_TABLE:
            # Though it is read-only, another view of its memory may not be.
            code = f"{read.code}.tobytes()"
            self.reads[code] = read._replace(code=code, value=table.tobytes())

    def _is_itself(self, name: str) -> bool:
        function = self._function
        return name == function.__name__ and (function.__qualname__ == name or name in self._cells)

    def find(self, name: str, called: bool) -> object:
        function = self._function
        if self._is_itself(name):
            return Named(self.name)
        if name in self._cells:
            try:
                return self._cells[name].cell_contents
            except ValueError:
                self._await(name, self._cells[name], "is_filled({})")
                raise LookupError(f"{name} has no value yet\ndefine it first") from None
        if name in function.__globals__:
            value = function.__globals__[name]
            # Through its name, so that the caller follows when the callee is defined again.
            if isinstance(value, BaseKernel) and value.name == lisp_name(name):
                published = Link(value.name, value.module, value.name)
                if published in self.home._code.additions:
                    return self.link(self.home, value.name)
            return value
        if hasattr(builtins, name):
            return getattr(builtins, name)
        self._await(name, function.__globals__, f"({name!r} in {{}})")
        if called:
            return self.link(self.home, lisp_name(name))  # a macro, or a kernel yet to come
        raise LookupError(f"{name} is not defined\ndefine it before the kernel")

    def _await(self, name: str, home: object, test: str) -> None:
        """Has the function translated again once `name` is defined."""
        code = test.format(holder := f"home{id(home)}")
        node = ast.Name(name, lineno=1, col_offset=0, end_lineno=1, end_col_offset=0)
        self.reads[code] = Read(node, code, {holder: home, "is_filled": _is_filled}, False)

    def attribute(self, owner: object, name: str) -> object:
        if isinstance(owner, BaseModule):
            return self._definition(owner, name)
        if owner is sys.modules["clcuda.api"] and not _serves_kernels(owner, name):
            return self._in_language(name)
        is_own = (
            lisp_name(name) in (*OWN_FUNCTIONS, "sample") and owner is sys.modules["clcuda.api"]
        )
        if is_own and lisp_name(name) in self.home._code.namespace.names():
            return self.link(self.home, lisp_name(name))  # the user's definition comes first
        if isinstance(owner, np.ndarray) and callable(getattr(owner, name, None)):
            return DYNAMIC  # the kernel calls the method
        try:
            return getattr(owner, name)
        except AttributeError as error:
            raise LookupError(str(error)) from None

    def item(self, owner: Any, key: Any) -> object:
        if isinstance(owner, Globals | BaseModule) and isinstance(key, str):
            return self._definition(owner._module if isinstance(owner, Globals) else owner, key)
        if _is_vector(owner):
            return DYNAMIC  # the kernel indexes it
        if not isinstance(owner, tuple | Mapping):
            owner = self._table(owner).value
        try:
            return owner[key]
        except LookupError:
            raise LookupError(f"there is no item {key!r}") from None

    def meaning(self, value: object) -> object:
        if isinstance(value, BaseKernel):
            return self.link_to(value)
        if value is Random or value is noise:
            return ArrayFunction("noise" if value is noise else "random-stream")
        if value is tiles or value is ptiles:
            return ArrayFunction(value.__name__)
        if is_type(value):
            return self.type_name(value)
        if isinstance(value, np.generic):
            return Typed(self.type_name(value.dtype).name, value.item())
        if _is_vector(value):
            assert isinstance(value, np.ndarray)
            element = element_type(value.dtype)
            assert isinstance(element, Scalar | Complex)
            return Typed(vector(element, *value.shape).name, value.ravel().tolist())
        if isinstance(value, tuple | list | np.ndarray):
            return self._table(value)
        if isinstance(value, np.ufunc) and value in _UFUNCS:
            return _UFUNCS[value]
        if name := _numpy_name(value):
            return ArrayFunction(name)
        if isinstance(value, FunctionType) and value.__module__ == "clcuda.api.geometry":
            return ArrayFunction(lisp_name(value.__name__))
        if isinstance(value, FunctionType):
            home = value.__globals__.get(DEFAULT_MODULE) or self.home
            for addition in home._code.additions:
                if isinstance(addition, PythonMacro) and addition.function is value:
                    return self.link(home, addition.name)
        return value

    def function(self, value: object) -> Named | None:
        if not isinstance(value, FunctionType) or value is prange or _package(value) == "numpy":
            return None
        return (
            Named(self.name)
            if value is self._function
            else self.link(*self._library.function(value))
        )

    def is_function(self, named: Named) -> bool:
        if link := self.links.get(named.name):
            return link.module._code.namespace.kind_of(link.original) == "kernel"
        return not named.is_built_in

    def parameter_type(self, name: str) -> TypeName | None:
        annotations = self._function.__annotations__
        if self._is_plain:  # as in Python, its annotations convert nothing
            given = annotations.get(name)
            is_const = given is Const or (isinstance(given, str) and given.endswith("Const"))
            return TypeName(CONST if is_const else AUTO)
        if name == "return" and annotations.get(name, "") in (None, "None"):
            return TypeName("void")
        return self.type_name(annotations[name]) if name in annotations else None

    def default(self, name: str) -> object:
        return inspect.signature(self._function, follow_wrapped=False).parameters[name].default

    def type_of(self, expression: str) -> TypeName:
        return self.type_name(expression)

    def type_name(self, value: object) -> TypeName:
        if isinstance(value, str):
            if value not in self._types:
                self._types[value] = self._type_from_text(value)
            return self._types[value]
        self.spells_vectors |= spells_vector(value)
        if value is Random:
            return TypeName("random-state", is_object=True)
        if declared(value) is not None:
            kind = value.record if isinstance(value, StructType) else value
            assert isinstance(kind, type)
            if not issubclass(kind, np.void) or StructType(kind).has_code:
                return TypeName(
                    self.link(*self._library.struct(kind)).name, 0, not issubclass(kind, np.void)
                )
            value = StructType(kind)
        if is_open(value):
            return TypeName(
                CONST if value is Const else AUTO, value._rank if isinstance(value, Array) else 0
            )
        if isinstance(value, Array | Pointer):
            element = self.type_name(value._element)
            if element.is_object:
                raise TypeError(
                    f"{element.name} is generic or refers to an array, so no array can hold one"
                )
            if element.rank:
                raise TypeError("an element cannot be an Array\ngive the outer one a higher rank")
            if isinstance(value, Array):
                return TypeName(element.name, value._rank)
            return TypeName(f"{element.name}*")
        if isinstance(value, TypeName):
            return value
        type_ = element_type(value)
        self._declare(type_)
        return TypeName(type_.name)

    def _type_from_text(self, text: str) -> TypeName:
        """Text is an annotation that Python has put off, or else a type's name in Lisp."""
        try:
            return self.type_name(eval(text, self._function.__globals__, dict(self._scope)))
        except (NameError, SyntaxError, AttributeError) as error:
            name = re.sub(r"\*+$", "", text)
            if name in self.home._code.namespace.structs():
                self._declare(self.home._code.namespace.struct(name))
            elif name not in NAMED and not re.fullmatch("real[234]?", name):
                raise TypeError(f"{text} is not a type: {error}") from None
            return TypeName(text)

    def _declare(self, type_: Scalar | Struct) -> None:
        if isinstance(type_, Struct) and not is_built_in_type(type_):
            if self.structs.setdefault(type_.name, type_) != type_:
                raise TypeError(f"two different structs are named {type_.name}")
            for _, member in type_.fields:
                self._declare(member)

    def _table(self, values: Any) -> Typed:
        """A table is compiled in, so one that is meant to change must be an argument."""
        is_frozen = isinstance(values, np.ndarray) and not values.flags.writeable
        if not (is_frozen or isinstance(values, tuple)):
            raise TypeError(
                f"a kernel cannot capture a {type(values).__name__}, which may change\n"
                "pass an array as an argument, or make a table of constants with tuple(...)"
            )
        if not all(isinstance(x, int | float | np.number) for x in values):
            raise TypeError("a captured table holds numbers, along one axis")
        if not 0 < len(values) <= _LARGEST_TABLE:
            raise TypeError(f"a captured table holds 1 to {_LARGEST_TABLE} numbers")
        table = np.asarray(values)
        return Typed(self.type_name(table.dtype).name, tuple(table.tolist()))

    def _in_language(self, name: str) -> object:
        """A built-in, or a definition of this Python module, which may be yet to come."""
        symbol = lisp_name(name)
        if symbol in _OWN_FORMS or is_built_in(symbol):
            return Named(symbol, True)
        if name in numba_names.NAMES and symbol not in self.home._code.namespace.names():
            return numba_names.NAMES[name]
        return self.link(self.home, symbol)

    def _definition(self, module: BaseModule, name: str) -> object:
        if name == "globals":
            return module.globals
        namespace = module._code.namespace
        if (found := spelled(name, namespace.structs())) is not None:
            has_code = any(x.startswith(f"{found}.") for x in namespace.names())
            if has_code or namespace.is_open(Symbol(found)):
                return TypeName(self.link(module, found).name, 0, namespace.is_open(Symbol(found)))
            return dtype_of(namespace.struct(found))
        if (found := spelled(name, namespace.names())) is None:
            raise LookupError(f"the module defines nothing named {name}")
        return self.link(module, found)

    def link_to(self, kernel: BaseKernel) -> Named:
        return self.link(kernel.module, kernel.name)

    def link(self, module: BaseModule, original: str) -> Named:
        for link in self.links.values():
            if link.module is module and link.original == original:
                return Named(link.name)
        name = original
        while name in self.links or name in self.structs or name in (self.name, *REAL_NAMES):
            name += "+"
        self.links[name] = Link(name, module, original)
        return Named(name)


def struct_form(struct: Struct) -> Form:
    fields = [List((Symbol(name), Symbol(member.name))) for name, member in struct.fields]
    return call(NOWHERE, "defstruct", struct.name, *fields)


def _is_filled(cell: CellType) -> bool:
    return cell != CellType()


def _package(function: FunctionType) -> str:
    return (function.__module__ or "").partition(".")[0]


def _is_vector(value: object) -> bool:
    """Whether a captured array is a vector or a matrix. A read-only one of one axis is a table."""
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "biufc":
        return False
    is_table = value.ndim == 1 and not value.flags.writeable
    return value.ndim in (1, 2) and 0 < value.size <= VECTOR_ELEMENTS and not is_table


def _numpy_name(value: object) -> str:
    is_called_class = any(value is x for x in (np.ndindex, np.finfo, np.iinfo))
    is_function = is_called_class or (callable(value) and not isinstance(value, type))
    name = getattr(value, "__name__", "") if is_function else ""
    for prefix, module in (("np", np), ("np.linalg", np.linalg)):
        if vars(module).get(name) is value is not None:
            return f"{prefix}.{name}"
    return ""


def _is_fixed(read: Read) -> bool:
    """Whether it is a library, or a function or type under its own name: nobody changes those."""
    value = read.value
    if isinstance(value, ModuleType):
        return value.__name__ in _FIXED_MODULES
    name = getattr(read.node, "id", getattr(read.node, "attr", None))
    if isinstance(value, FunctionType) and _package(value) not in _FIXED_MODULES:
        return False
    is_code = isinstance(value, BuiltinFunctionType | FunctionType | np.ufunc) or _numpy_name(value)
    return (
        bool(is_code or (isinstance(value, type) and is_type(value) and not declared(value)))
        and value.__name__ == name
    )
