"""Lowers calls of NumPy's functions and of methods, whose arguments may be sequences and types."""

from __future__ import annotations

import ast

from clcuda.lang.frontend.python.expressions import Expressions, within
from clcuda.lang.frontend.python.resolution import ArrayFunction, TypeName, call
from clcuda.lang.frontend.syntax.forms import Form, List, Number, Symbol
from clcuda.lang.limits import VECTOR_ELEMENTS


def lower_call(lowerer: Expressions, node: ast.Call) -> Form | None:
    span, callee = lowerer.source.span(node), lowerer.meaning(node.func, called=True)
    is_unary = len(node.args) == 1 and not node.keywords
    if isinstance(callee, ArrayFunction):
        if callee.name in ("np.shape", "np.size", "np.ndim") and is_unary:
            return call(span, "%field", f":{callee.name[3:]}", *lowerer.values(node.args))
        return call(span, callee.name, *_operands(lowerer, node))
    if callee is divmod and len(node.args) == 2 and not node.keywords:
        rows: list[Form] = []
        pair = [lowerer.held("operand", value, rows) for value in lowerer.values(node.args)]
        results = call(span, "%floor-quotient", *pair), call(span, "mod", *pair)
        return within(rows, call(span, "tuple", *results))
    if callee is tuple and is_unary:
        if isinstance(node.args[0], ast.Starred):
            raise lowerer.source.unsupported(node.args[0])
        return call(span, "%as-tuple", *_operands(lowerer, node))
    if isinstance(callee, TypeName) and callee.is_vector and not node.keywords:
        return call(span, "%make-vector", f":{callee.name}", *_operands(lowerer, node))
    return None


def _operands(lowerer: Expressions, node: ast.Call) -> list[Form]:
    forms = [operand(lowerer, each) for each in node.args]
    for keyword in node.keywords:
        if keyword.arg is None:
            raise lowerer.source.error("unpacking with ** is not supported in a kernel", keyword)
        forms += (
            Symbol(f":{keyword.arg}", lowerer.source.span(keyword)),
            operand(lowerer, keyword.value),
        )
    return forms


def operand(lowerer: Expressions, node: ast.expr) -> Form:
    span = lowerer.source.span(node)
    if isinstance(node, ast.List | ast.Tuple):
        head = "%list" if isinstance(node, ast.List) else "%sequence"
        return call(span, head, *[operand(lowerer, item) for item in node.elts])
    if isinstance(node, ast.Starred):
        return call(span, "%spread", operand(lowerer, node.value))
    if isinstance(node, ast.ListComp):
        return call(span, "%list", *_unrolled(lowerer, node))
    return lowerer.value(node)


def _unrolled(lowerer: Expressions, node: ast.ListComp) -> list[Form]:
    """The items of `[item for i in range(constants)]`."""
    clause, *others = node.generators
    header, span = clause.iter, lowerer.source.span(node)
    is_range = isinstance(header, ast.Call) and lowerer.static(header.func, True) is range
    bounds = [lowerer.static(bound) for bound in getattr(header, "args", ())]
    integers = [bound for bound in bounds if type(bound) is int]
    if not (is_range and integers == bounds and 1 <= len(bounds) <= 3 and 0 not in bounds[2:]):
        raise lowerer.source.error("a list comprehension runs over a constant range", header)
    if others or clause.ifs or not isinstance(clause.target, ast.Name):
        raise lowerer.source.error("a list comprehension has one variable, and no if", node)
    if len(numbers := range(*integers)) > VECTOR_ELEMENTS:
        raise lowerer.source.error(f"a list has at most {VECTOR_ELEMENTS} items", node)
    name, outer = clause.target.id, lowerer.variables
    lowerer.variables = outer | {name}
    item, index = operand(lowerer, node.elt), lowerer.variable(name, span)
    lowerer.variables = outer
    rows = [List((List((index, Number(n, span)), span),), span) for n in numbers]
    return [call(span, "symbol-macrolet", row, item) for row in rows]
