"""Generator expressions, and reductions over them, as the functions that they stand for."""

from __future__ import annotations

import ast
import copy
from typing import Any

from clcuda.lang.frontend.python.expressions import DYNAMIC
from clcuda.lang.frontend.python.liveness import names
from clcuda.lang.frontend.python.loops import Loops
from clcuda.lang.frontend.python.nested import NestedFunction, function_of, placed
from clcuda.lang.frontend.python.resolution import prange

# What comes before the loops, in them and after them. The names cannot be the user's.
_REDUCTIONS: dict[Any, tuple[str, str, str]] = {
    sum: ("TOTAL = 0", "TOTAL = TOTAL + ITEM", "return TOTAL"),
    any: ("TOTAL = False", "if ITEM: return True", "return TOTAL"),
    all: ("TOTAL = True", "if not ITEM: return False", "return TOTAL"),
    **{
        function: (
            "TOTAL = 0; FOUND = False",
            f"NEXT = ITEM\nif not FOUND or NEXT {beats} TOTAL: TOTAL = NEXT\nFOUND = True",
            f"assert FOUND, '{function.__name__} is taken over nothing'; return TOTAL",
        )
        for function, beats in ((min, "<"), (max, ">"))
    },
}
# Passes that run at once can only accumulate. They evaluate every item.
_IN_PARALLEL = _REDUCTIONS | {
    any: ("TOTAL = False", "if ITEM: TOTAL |= True", "return TOTAL"),
    all: ("TOTAL = True", "if not ITEM: TOTAL &= False", "return TOTAL"),
}


def as_generator(node: ast.GeneratorExp) -> NestedFunction:
    body = _loops(node, [placed(ast.Expr(ast.Yield(node.elt)), node.elt)])
    return NestedFunction.of(function_of("<generator>", None, body, node))


def own_prange(lowerer: Loops, node: ast.expr) -> tuple[ast.expr, ast.expr] | None:
    """`x` and `x.__prange__()`, if `node` is `cu.prange(x)` and `x` could be the user's struct."""
    match node:
        case ast.Call(args=[ast.Name() | ast.Attribute() as x], keywords=[]):
            is_size = getattr(x, "attr", "") in ("shape", "size")
            if lowerer.calls(node, prange) and not is_size and lowerer.static(x) is DYNAMIC:
                return x, placed(ast.Call(ast.Attribute(x, "__prange__", ast.Load()), [], []), node)
    return None


def over_own_prange(lowerer: Loops, node: ast.Call) -> tuple[ast.expr, ast.Call] | None:
    """`x` and a call like `node` over `x.__prange__()`, for `sum(... in cu.prange(x))`."""
    match node.args:
        case [ast.GeneratorExp(elt=item, generators=[first, *rest]) as source]:
            if found := own_prange(lowerer, first.iter):
                clause = ast.comprehension(first.target, found[1], first.ifs, 0)
                items = placed(ast.GeneratorExp(item, [clause, *rest]), source)
                return found[0], placed(ast.Call(node.func, [items], node.keywords), node)
    return None


def as_reduction(lowerer: Loops, node: ast.Call) -> NestedFunction | None:
    """`sum(...)` and its kin over a generator, unless that is a plain nest of parallel loops."""
    if len(node.args) != 1 or node.keywords:
        return None
    function = next((x for x in _REDUCTIONS if lowerer.calls(node, x)), None)
    if function is None or lowerer.static(source := node.args[0]) is None:
        return None
    if not isinstance(source, ast.GeneratorExp):
        item = ast.Name("item%", ast.Load())
        clause = ast.comprehension(ast.Name(item.id, ast.Store()), source, [], 0)
        source = placed(ast.GeneratorExp(item, [clause]), source)
    elif _is_parallel_nest(lowerer, source):
        return None
    iterable = source.generators[0].iter
    is_parallel = lowerer.calls(iterable, prange) or ast.unparse(iterable).endswith("__prange__()")
    templates = (_IN_PARALLEL if is_parallel else _REDUCTIONS)[function]
    before, inside, after = (_filled(text, source.elt, node) for text in templates)
    body = [*before, *_loops(source, inside), *after]
    return NestedFunction.of(function_of(function.__name__, None, body, node))


def _is_parallel_nest(lowerer: Loops, node: ast.GeneratorExp) -> bool:
    indices = set[str]()
    for clause in node.generators:
        if clause.ifs or indices & names(clause.iter, ast.Load).keys():
            return False
        indices.update(names(clause.target, ast.Store))
        if not lowerer.calls(clause.iter, prange):
            return False
    return True


def _loops(node: ast.GeneratorExp, body: list[ast.stmt]) -> list[ast.stmt]:
    for clause in node.generators[::-1]:
        for test in clause.ifs[::-1]:
            body = [placed(ast.If(test, body, []), test)]
        body = [placed(ast.For(clause.target, clause.iter, body, []), clause.iter)]
    return body


def _filled(template: str, item: ast.expr, where: ast.AST) -> list[ast.stmt]:
    class Filler(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            if isinstance(node, ast.Name) and node.id == "ITEM":
                return copy.copy(item)
            if isinstance(node, ast.Name):
                node.id = f"{node.id.lower()}%"
            return self.generic_visit(ast.copy_location(node, where))

    return [Filler().visit(node) for node in ast.parse(template).body]  # type: ignore[misc]
