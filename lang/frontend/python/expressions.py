"""Lowers Python's expressions to forms."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count

from clcuda.lang.frontend.python.liveness import names
from clcuda.lang.frontend.python.nested import own_variables
from clcuda.lang.frontend.python.resolution import FUNCTIONS, Named, Resolver, Typed, TypeName, call
from clcuda.lang.frontend.python.source import FunctionSource
from clcuda.lang.frontend.syntax.forms import Form, List, Number, String, Symbol
from clcuda.lang.ir.types import NAMED, Scalar
from clcuda.lang.source import Span

OPERATORS: dict[type, str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "%true-divide", ast.Mod: "mod",
    ast.FloorDiv: "%floor-quotient", ast.Pow: "%power", ast.LShift: "%shift-left",
    ast.RShift: "%shift-right", ast.BitAnd: "logand", ast.BitOr: "logior", ast.BitXor: "logxor",
    ast.Eq: "=", ast.NotEq: "/=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=",
    ast.USub: "-", ast.UAdd: "+", ast.Invert: "lognot", ast.MatMult: "np.matmul",
    ast.Is: "%is", ast.IsNot: "%is-not", ast.In: "%in", ast.NotIn: "%not-in",
}  # fmt: skip
DYNAMIC = object()  # what `static` gives for a value that only the running kernel knows


class Expressions:
    """`hidden` names the variables whose symbols must differ from those of the language."""

    def __init__(self, source: FunctionSource, resolver: Resolver, hidden: frozenset[str]) -> None:
        self.source = source
        self.resolver = resolver
        self.hidden = hidden
        self.variables = own_variables(source.tree)
        self.free_symbols: set[str] = set()
        self._serials = count(1)

    def variable(self, name: str, span: Span) -> Symbol:
        return Symbol(name, span, f"#:{name}" if name in self.hidden else name)

    def temporary(self, name: str, span: Span) -> Symbol:
        return Symbol(name, span, f"#:{name}.{next(self._serials)}")

    @contextmanager
    def blaming(self, node: ast.AST) -> Iterator[None]:
        try:
            yield
        except (LookupError, TypeError) as error:
            message, _, hint = str(error.args[0]).partition("\n")
            raise self.source.error(message, node, hint) from None

    def static(self, node: ast.expr, called: bool = False) -> object:
        """The Python object that `node` names, if it is known before the kernel runs."""
        value = self._static(node, called)
        if value is not DYNAMIC and isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
            self.resolver.note(node)
        return value

    def _static(self, node: ast.expr, called: bool = False) -> object:
        with self.blaming(node):
            match node:
                case ast.Constant():
                    return node.value
                case ast.Name() if node.id not in self.variables:
                    return self.resolver.find(node.id, called)
                case ast.UnaryOp(op=ast.USub()):
                    number = self.static(node.operand)
                    return -number if type(number) is int else DYNAMIC
                case ast.Call(ast.Attribute(ast.Name(), "finfo" | "iinfo"), [kind], []):
                    limits, given = self.static(node.func), self.static(kind)
                    if getattr(limits, "__module__", "") == "numpy" and given is not DYNAMIC:
                        with suppress(ValueError):  # then it is refused as any other call is
                            return limits(given)  # type: ignore[operator]
                case ast.Attribute() if (owner := self._static(node.value)) is not DYNAMIC:
                    if not isinstance(owner, Named):
                        return self.resolver.attribute(owner, node.attr)
                case ast.Subscript() if (owner := self._static(node.value)) is not DYNAMIC:
                    key = self.static(node.slice)
                    if isinstance(owner, type) and isinstance(node.slice, ast.Tuple):
                        sizes = tuple(map(self.static, node.slice.elts))  # as in cu.Vector[T, 3]
                        return DYNAMIC if DYNAMIC in sizes else owner[sizes]  # type: ignore[index]
                    if key is not DYNAMIC and not isinstance(key, Named):
                        return self.resolver.item(owner, key)
        return DYNAMIC

    def meaning(self, node: ast.expr, called: bool = False) -> object:
        value = self.static(node, called)
        with self.blaming(node):
            return value if value is DYNAMIC else self.resolver.meaning(value)

    def type(self, node: ast.expr) -> Form:
        if self.variables & names(node, ast.Load).keys():  # such as x.dtype
            return call(self.source.span(node), "%value", self.value(node))
        with self.blaming(node):
            return self.resolver.type_of(ast.unparse(node)).form(self.source.span(node))

    def operator(self, node: ast.AST, operator: ast.AST) -> str:
        if type(operator) not in OPERATORS:
            raise self.source.unsupported(node, operator)
        return OPERATORS[type(operator)]

    def values(self, nodes: Sequence[ast.expr]) -> list[Form]:
        return [self.value(node) for node in nodes]

    def value(self, node: ast.expr) -> Form:
        span = self.source.span(node)
        if (known := self.meaning(node)) is not DYNAMIC:
            return self.constant(known, node)
        match node:
            case ast.Name():
                return self.variable(node.id, span)
            case ast.BinOp():
                operands = self.values([node.left, node.right])
                return call(span, self.operator(node, node.op), *operands)
            case ast.UnaryOp(op=ast.Not()):
                return call(span, "not", self.test(node.operand))
            case ast.UnaryOp():
                return call(span, self.operator(node, node.op), self.value(node.operand))
            case ast.BoolOp():
                return call(span, type(node.op).__name__.lower(), *self.values(node.values))
            case ast.Compare():
                return self._comparison(node, self.value(node.left), 0)
            case ast.IfExp():
                arms = self.values([node.body, node.orelse])
                return call(span, "if", self.test(node.test), *arms)
            case ast.Attribute():
                return call(span, "%field", f":{node.attr}", self.value(node.value))
            case ast.Subscript(value=ast.Attribute(value=array, attr="shape")):
                return call(span, "%shape", self.value(array), self.value(node.slice))
            case ast.Subscript():
                indices = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
                return call(span, "aref", self.value(node.value), *map(self.index, indices))
            case ast.Call():
                return self.call(node)
        raise self.source.unsupported(node)

    def index(self, node: ast.expr) -> Form:
        span = self.source.span(node)
        if isinstance(node, ast.Slice):
            given = (node.lower, node.upper, node.step)
            bounds = [self.value(x) if x and self.static(x) is not None else ":none" for x in given]
            return call(span, "%slice", *bounds)
        if isinstance(node, ast.List):
            return call(span, "np.array", call(span, "%sequence", *self.values(node.elts)))
        if isinstance(node, ast.Starred):
            return call(span, "%as-tuple", self.value(node.value))
        if (known := self.static(node)) is None or known is ...:
            return Symbol(":ellipsis" if known else ":newaxis", span)
        return self.value(node)

    def test(self, node: ast.expr) -> Form:
        span = self.source.span(node)
        match node:
            case ast.BoolOp():
                return call(span, type(node.op).__name__.lower(), *map(self.test, node.values))
            case ast.Compare() | ast.UnaryOp(op=ast.Not()) | ast.Constant(value=bool()):
                return self.value(node)
        return call(span, "bool", self.value(node))

    def _comparison(self, node: ast.Compare, left: Form, position: int) -> Form:
        """Each operand is evaluated once, and only if the comparisons before it hold."""
        span, name = self.source.span(node), self.operator(node, node.ops[position])
        right = self.value(node.comparators[position])
        if position + 1 == len(node.ops):
            return call(span, name, left, right)
        rows: list[Form] = []
        if isinstance(right, List):
            left, right = self.held("left", left, rows), self.held("middle", right, rows)
        rest = self._comparison(node, right, position + 1)
        return within(rows, call(span, "and", call(span, name, left, right), rest))

    def held(self, name: str, value: Form, rows: list[Form]) -> Form:
        """`value` as it is now, through a binding added to `rows` unless it is a number."""
        if isinstance(value, Number):
            return value
        symbol = self.temporary(name, value.span)
        rows.append(List((symbol, value), value.span))
        return symbol

    def constant(self, value: object, node: ast.expr) -> Form:
        span = self.source.span(node)
        match value:
            case bool():
                return Symbol("t" if value else "nil", span)
            case int():
                return Number(int(value), span)
            case float():
                if not math.isfinite(value):
                    self.free_symbols.update(("nan", "infinity"))
                return Number(float(value), span)
            case complex():
                parts = [self.constant(part, node) for part in (value.real, value.imag)]
                return call(span, "%python-complex", *parts)
            case Named():
                self.free_symbols.add(value.name)
                return value.form(span)
            case Typed(value=tuple()):
                entries = [self.constant(entry, node) for entry in value.value]
                written = self.static(node)
                is_weak = isinstance(written, tuple) and {*map(type, written)} <= {int, float}
                head = "%numbers" if is_weak and value.type == "double" else "%table"
                return call(span, head, value.type, *entries)
            case Typed(value=list()):
                entries = [self.constant(entry, node) for entry in value.value]
                made = call(span, "%make-vector", f":{value.type}", *entries)
                return call(span, "%captured", made)
            case Typed():
                return call(span, value.type, self.constant(value.value, node))
        kind = "type" if isinstance(value, TypeName) else type(value).__name__
        message = f"{ast.unparse(node)} is a {kind}, which a kernel cannot hold"
        hint = "a kernel captures numbers and tuples of numbers; pass an array as an argument"
        raise self.source.error(message, node, hint)

    def call(self, node: ast.Call) -> Form:
        span, callee = self.source.span(node), self.meaning(node.func, called=True)
        if isinstance(callee, TypeName) and not callee.rank:
            return self._construction(callee, node)
        if node.keywords:
            raise self.source.error("a keyword argument is not supported here", node.keywords[0])
        if isinstance(callee, Named):
            operands = [self._operand(operand) for operand in node.args]
            is_atomic = callee.is_built_in and callee.name.startswith("atomic-")
            if is_atomic and node.args and not isinstance(node.args[0], ast.Name | ast.Call):
                operands[0] = call(operands[0].span, "pointer", operands[0])
            return List((callee.form(self.source.span(node.func)), *operands), span)
        if callee is print:
            return self._print(node)
        if any(callee is known for known in FUNCTIONS):
            return FUNCTIONS[callee](span, *self.values(node.args))
        hint = (
            "a kernel calls Python functions, kernels, macros and the functions of math and NumPy"
        )
        raise self.source.error(f"a kernel cannot call {ast.unparse(node.func)}", node.func, hint)

    def _operand(self, node: ast.expr) -> Form:
        """A macro also takes types, text and lists."""
        span, known = self.source.span(node), self.meaning(node)
        if isinstance(known, str):
            return String(known, span)
        if isinstance(known, TypeName):
            return known.form(span)
        if isinstance(node, ast.Tuple | ast.List):
            return List([self._operand(item) for item in node.elts], span)
        return self.value(node)

    def _construction(self, type_: TypeName, node: ast.Call) -> Form:
        span = self.source.span(node)
        if node.keywords and (node.args or not all(keyword.arg for keyword in node.keywords)):
            raise self.source.error("give every field by name, or every field by position", node)
        match node.args:
            case [ast.Constant(value="inf" | "-inf" | "nan" as text)]:
                literal = self.constant(float(text), node)
                return literal if type_.name == "double" else call(span, type_.name, literal)
        operands = self.values(node.args)
        for keyword in node.keywords:
            operands += [Symbol(f":{keyword.arg}", span), self.value(keyword.value)]
        if self.static(node.func, called=True) is int:
            return call(span, "%int", *operands)
        if self.static(node.func, called=True) is complex and not node.keywords:
            return call(span, "%python-complex", *operands or [Number(0, span)])
        if isinstance(NAMED.get(type_.name), Scalar) or type_.name == "real":
            return call(span, type_.name, *operands)
        return call(span, "%construct", f":{type_.name}", *operands)

    def _print(self, node: ast.Call) -> Form:
        span, parts = self.source.span(node), list[Form]()
        for position, operand in enumerate(node.args):
            parts += [String(" ", span)] if position else []
            for part in operand.values if isinstance(operand, ast.JoinedStr) else [operand]:
                if isinstance(part, ast.FormattedValue):
                    if part.format_spec:
                        parts.append(Symbol(f":{ast.unparse(part.format_spec)[2:-1]}", span))
                    part = part.value
                parts.append(self.value(part))
        return call(span, "%print", *parts)


def within(rows: Sequence[Form], form: List) -> List:
    """`form` under the bindings `rows`."""
    return call(form.span, "let*", List(rows, form.span), form) if rows else form
