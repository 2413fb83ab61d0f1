"""What the names around a decorated function mean, and what its module needs to reach them."""

from __future__ import annotations

import ast
import builtins
import math
import re
import sys
from collections.abc import Mapping
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np

from clcuda.api.program.definitions import PythonMacro
from clcuda.api.program.globals import Globals, spelled
from clcuda.api.program.kernel import Kernel
from clcuda.api.program.linking import BaseModule, Link
from clcuda.api.program.modules import DEFAULT_MODULE, Module, default_module
from clcuda.api.program.reads import Read
from clcuda.api.program.type_annotations import Array, Pointer, element_type, is_type
from clcuda.lang.frontend.python import numba_names
from clcuda.lang.frontend.python.expressions import DYNAMIC
from clcuda.lang.frontend.python.numpy_calls import ArrayFunction
from clcuda.lang.frontend.python.resolution import Named, Typed, TypeName, lisp_name
from clcuda.lang.frontend.typecheck.names import is_built_in
from clcuda.lang.ir.types import NAMED, Scalar, Struct, is_built_in_type, vector
from clcuda.lang.limits import VECTOR_ELEMENTS

_LARGEST_TABLE = 4096
_FIXED_MODULES = ("math", "numpy", "clcuda", "clcuda.api")
_OWN_FORMS = ("shared-array", "local-array")
_AS_IN_MATH = """
    sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan atan2 sinh cosh tanh
    asinh acosh atanh hypot copysign isnan isinf isfinite fabs"""
_UFUNCS: dict[object, object] = {
    **{getattr(np, name): getattr(math, name) for name in _AS_IN_MATH.split()},
    np.abs: abs,
    np.floor: Named("ffloor", True),
    np.ceil: Named("fceiling", True),
}


class NameResolver:
    """`scope` holds the variables of the code that defines the function."""

    def __init__(self, function: FunctionType, scope: Mapping[str, Any]) -> None:
        self.default = default_module(function.__globals__)
        self.name = lisp_name(function.__name__)
        self.links: dict[str, Link] = {}
        self.structs: dict[str, Struct] = {}
        self.reads: dict[str, Read] = {}
        self._function = function
        self._scope = scope
        self._types: dict[str, TypeName] = {}  # by their text; they are evaluated once
        closure = function.__closure__ or ()
        self._cells = dict(zip(function.__code__.co_freevars, closure, strict=True))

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
            if isinstance(read.value, Module | Globals | Kernel):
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
                raise LookupError(f"{name} has no value yet\ndefine it first") from None
        if name in function.__globals__:
            value = function.__globals__[name]
            # Through its name, so that the caller follows when the callee is defined again.
            if isinstance(value, Kernel) and value.name == lisp_name(name):
                published = Link(value.name, value.module, value.name)
                if published in self.default._code.additions:
                    return self._link(self.default, value.name)
            return value
        if hasattr(builtins, name):
            return getattr(builtins, name)
        if called:
            return self._link(self.default, lisp_name(name))  # a macro, or a kernel yet to come
        raise LookupError(f"{name} is not defined\ndefine it before the kernel")

    def attribute(self, owner: object, name: str) -> object:
        if isinstance(owner, Module):
            return self._definition(owner, name)
        if owner is sys.modules["clcuda.api"] and not hasattr(owner, name):
            return self._in_language(name)
        try:
            return getattr(owner, name)
        except AttributeError as error:
            raise LookupError(str(error)) from None

    def item(self, owner: Any, key: Any) -> object:
        if isinstance(owner, Globals | Module) and isinstance(key, str):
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
        if isinstance(value, Kernel):
            return self.link_to(value)
        if is_type(value):
            return self._type(value)
        if isinstance(value, np.generic):
            return Typed(self._type(value.dtype).name, value.item())
        if _is_vector(value):
            assert isinstance(value, np.ndarray)
            element = element_type(value.dtype)
            assert isinstance(element, Scalar)
            return Typed(vector(element, *value.shape).name, value.ravel().tolist())
        if isinstance(value, tuple | list | np.ndarray):
            return self._table(value)
        if isinstance(value, np.ufunc) and value in _UFUNCS:
            return _UFUNCS[value]
        if name := _numpy_name(value):
            return ArrayFunction(name)
        if isinstance(value, FunctionType):
            home = value.__globals__.get(DEFAULT_MODULE) or self.default
            for addition in home._code.additions:
                if isinstance(addition, PythonMacro) and addition.function is value:
                    return self._link(home, addition.name)
        return value

    def parameter_type(self, name: str) -> TypeName:
        annotations = self._function.__annotations__
        if name == "return" and annotations.get(name) in (None, "None"):
            return TypeName("void")
        if name not in annotations:
            raise TypeError(f"{name} needs a type\nas in {name}: cu.Array[cu.float32, 1]")
        return self._type(annotations[name])

    def type_of(self, expression: str) -> TypeName:
        return self._type(expression)

    def _type(self, value: object) -> TypeName:
        if isinstance(value, str):
            if value not in self._types:
                self._types[value] = self._type_from_text(value)
            return self._types[value]
        if isinstance(value, Array | Pointer):
            element = self._type(value._element)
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
            return self._type(eval(text, self._function.__globals__, dict(self._scope)))
        except (NameError, SyntaxError, AttributeError) as error:
            name = re.sub(r"\*+$", "", text)
            if name in self.default._code.namespace.structs():
                self._declare(self.default._code.namespace.struct(name))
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
        return Typed(self._type(table.dtype).name, tuple(table.tolist()))

    def _in_language(self, name: str) -> object:
        """A built-in, or a definition of this Python module, which may be yet to come."""
        symbol = lisp_name(name)
        if symbol in _OWN_FORMS or is_built_in(symbol):
            return Named(symbol, True)
        if name in numba_names.NAMES and symbol not in self.default._code.namespace.names():
            return numba_names.NAMES[name]
        return self._link(self.default, symbol)

    def _definition(self, module: Module, name: str) -> object:
        if name == "globals":
            return module.globals
        namespace = module._code.namespace
        if (found := spelled(name, namespace.structs())) is not None:
            return module.dtype(found)
        if (found := spelled(name, namespace.names())) is None:
            raise LookupError(f"the module defines nothing named {name}")
        return self._link(module, found)

    def link_to(self, kernel: Kernel) -> Named:
        return self._link(kernel.module, kernel.name)

    def _link(self, module: BaseModule, original: str) -> Named:
        for link in self.links.values():
            if link.module is module and link.original == original:
                return Named(link.name)
        name = original
        while name in self.links or name in self.structs or name == self.name:
            name += "+"
        self.links[name] = Link(name, module, original)
        return Named(name)


def _is_vector(value: object) -> bool:
    """Whether a captured array is a vector or a matrix. A read-only one of one axis is a table."""
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf":
        return False
    is_table = value.ndim == 1 and not value.flags.writeable
    return value.ndim in (1, 2) and 0 < value.size <= VECTOR_ELEMENTS and not is_table


def _numpy_name(value: object) -> str:
    name = getattr(value, "__name__", "") if callable(value) and not isinstance(value, type) else ""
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
    is_code = isinstance(value, BuiltinFunctionType | FunctionType | np.ufunc) or _numpy_name(value)
    return bool(is_code or (isinstance(value, type) and is_type(value))) and value.__name__ == name
