"""What the names around a decorated function mean, and what its module needs to reach them."""

from __future__ import annotations

import builtins
import math
import re
import sys
from collections.abc import Mapping
from types import FunctionType
from typing import Any

import numpy as np

from clcuda.api.program.definitions import PythonMacro
from clcuda.api.program.globals import Globals, spelled
from clcuda.api.program.kernel import Kernel
from clcuda.api.program.linking import BaseModule, Link
from clcuda.api.program.modules import DEFAULT_MODULE, Module, default_module
from clcuda.api.program.type_annotations import Array, Pointer, element_type, is_type
from clcuda.lang.frontend.python.resolution import Named, Typed, TypeName, lisp_name
from clcuda.lang.frontend.typecheck.names import is_built_in
from clcuda.lang.ir.types import NAMED, Scalar, Struct

_LARGEST_TABLE = 4096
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
        self._function = function
        self._scope = scope
        closure = function.__closure__ or ()
        self._cells = dict(zip(function.__code__.co_freevars, closure, strict=True))

    def find(self, name: str, called: bool) -> object:
        function = self._function
        is_itself = function.__qualname__ == name or name in self._cells
        if name == function.__name__ and is_itself:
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
        raise LookupError(f"{name} is not defined\na kernel captures constants as it is defined")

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
        if isinstance(value, tuple | list | np.ndarray):
            return self._table(value)
        if isinstance(value, np.ufunc):
            return _UFUNCS.get(value, value)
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
            return self._type_from_text(value)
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
        if isinstance(type_, Struct) and NAMED.get(type_.name) != type_:
            if self.structs.setdefault(type_.name, type_) != type_:
                raise TypeError(f"two different structs are named {type_.name}")
            for _, member in type_.fields:
                self._declare(member)

    def _table(self, values: Any) -> Typed:
        """Only what cannot change is captured, since the kernel would not see a change."""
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

    def _in_language(self, name: str) -> Named:
        """A built-in, or a definition of this Python module, which may be yet to come."""
        symbol = lisp_name(name)
        if symbol in _OWN_FORMS or is_built_in(symbol):
            return Named(symbol, True)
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
