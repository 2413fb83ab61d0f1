"""Lowers calls of the user's functions and structs, and the values that only generic code holds."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from contextlib import suppress

from clcuda.lang.frontend.python import generators, numpy_calls
from clcuda.lang.frontend.python.constants import constant_form
from clcuda.lang.frontend.python.expressions import DYNAMIC
from clcuda.lang.frontend.python.loops import Loops
from clcuda.lang.frontend.python.nested import NestedFunction
from clcuda.lang.frontend.python.resolution import ArrayFunction, Named, TypeName, call
from clcuda.lang.frontend.syntax.forms import Form, List, Symbol

_LONGEST_TUPLE = 8  # a longer one, of numbers, is passed as a table


class Calls(Loops, ABC):
    is_generic = True  # so a variable may hold anything, and a branch may never be compiled

    @abstractmethod
    def nested(self, node: NestedFunction) -> Form:
        """A lambda."""

    def value(self, node: ast.expr) -> Form:
        span, known = self.source.span(node), self.static(node)
        if isinstance(known, tuple) and not (known and all(map(_is_number, known))):
            return self.compile_time(known, node)
        match node:
            case NestedFunction():
                return self.nested(node)
            case ast.Tuple():
                return call(span, "tuple", *map(self._argument, node.elts))
            case ast.List(elts=[_, *_]) | ast.ListComp():
                return numpy_calls.operand(self, node)
            case ast.GeneratorExp():
                return call(span, "funcall", self.nested(generators.as_generator(node)))
            case ast.Subscript(value=ast.Attribute(attr="shape"), slice=ast.Slice()):
                return call(span, "aref", self.value(node.value), self.index(node.slice))
        return super().value(node)

    def constant(self, value: object, node: ast.expr) -> Form:
        if value is None or isinstance(value, str | TypeName | ArrayFunction) or callable(value):
            with suppress(TypeError):
                return constant_form(value, self.resolver, self.source.span(node))
        return super().constant(value, node)

    def compile_time(self, value: object, node: ast.AST) -> Form:
        with self.blaming(node):
            return constant_form(value, self.resolver, self.source.span(node))

    def call(self, node: ast.Call) -> Form:
        span, callee = self.source.span(node), self.meaning(node.func, called=True)
        if (
            self.is_generic
            and self.calls(node, sum, any, all)
            and (own := generators.over_own_prange(self, node))
        ):
            arms = self._call(own[1], callee), self._call(node, callee)
            return call(span, "%if-prange-method", self.value(own[0]), *arms)
        return self._call(node, callee)

    def _call(self, node: ast.Call, callee: object) -> Form:
        span = self.source.span(node)
        if (reduction := generators.as_reduction(self, node)) is not None:
            return call(span, "funcall", self.nested(reduction))
        if callee is DYNAMIC and isinstance(node.func, ast.Attribute):
            owner = self.value(node.func.value)
            return call(span, "%method", f":{node.func.attr}", owner, *self._arguments(node))
        if callee is DYNAMIC:
            return call(span, "funcall", self.value(node.func), *self._arguments(node))
        if isinstance(callee, TypeName) and callee.is_struct:
            return call(span, "%make", self.constant(callee, node.func), *self._arguments(node))
        named = callee if isinstance(callee, Named) else self.resolver.function(callee)
        if named and (named is not callee or node.keywords or self.resolver.is_function(named)):
            return List((named.form(self.source.span(node.func)), *self._arguments(node)), span)
        return super().call(node)

    def _arguments(self, node: ast.Call) -> list[Form]:
        forms = [self._argument(each) for each in node.args]
        for keyword in node.keywords:
            if keyword.arg is None:
                raise self.source.error("unpacking with ** is not supported in a kernel", keyword)
            label = Symbol(f":{keyword.arg}", self.source.span(keyword))
            forms += label, self._argument(keyword.value)
        return forms

    def _argument(self, node: ast.expr) -> Form:
        if isinstance(node, ast.Starred):
            return call(self.source.span(node), "%spread", self._argument(node.value))
        known = self.static(node)
        if isinstance(known, tuple) and len(known) <= _LONGEST_TUPLE:
            return self.compile_time(known, node)
        return self.value(node) if isinstance(node, ast.Tuple) else numpy_calls.operand(self, node)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) or getattr(value, "shape", None) == ()
