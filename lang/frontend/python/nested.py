"""Lambdas and the `def`s inside a function, as expressions that read the variables round them."""

from __future__ import annotations

import ast
from typing import TypeVar

from clcuda.lang.frontend.python.liveness import names

N = TypeVar("N", bound=ast.AST)


class NestedFunction(ast.expr):
    """Its children are what it reads where it stands, so its own variables stay out of sight."""

    _fields = ("captured", "defaults")
    captured: list[ast.Name]
    defaults: list[ast.expr]
    definition: ast.FunctionDef

    @classmethod
    def of(cls, definition: ast.FunctionDef) -> NestedFunction:
        own = own_variables(definition)
        reads = {name: x for node in definition.body for name, x in names(node, ast.Load).items()}
        made = ast.copy_location(cls(), definition)
        made.captured = [read for name, read in reads.items() if name not in own]
        given = (*definition.args.defaults, *definition.args.kw_defaults)
        made.defaults, made.definition = [x for x in given if x], definition
        return made


def parameters_of(definition: ast.FunctionDef) -> list[ast.arg]:
    args = definition.args
    return [*args.posonlyargs, *args.args, *filter(None, [args.vararg]), *args.kwonlyargs]


def own_variables(definition: ast.FunctionDef) -> set[str]:
    found = {arg.arg for arg in parameters_of(definition)}
    return found.union(*[names(node, ast.Store) for node in definition.body])


def placed(node: N, where: ast.AST) -> N:
    """`node`, whose parts that have no position take that of `where`."""
    return ast.fix_missing_locations(ast.copy_location(node, where))


def function_of(
    name: str, args: ast.arguments | None, body: list[ast.stmt], where: ast.AST
) -> ast.FunctionDef:
    definition = ast.parse("def f(): pass").body[0]
    assert isinstance(definition, ast.FunctionDef)
    definition.name, definition.args, definition.body = name, args or definition.args, body
    return placed(definition, where)


def of_lambda(node: ast.Lambda) -> ast.FunctionDef:
    return function_of("<lambda>", node.args, [placed(ast.Return(node.body), node.body)], node)


class _Nester(ast.NodeTransformer):
    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        self.generic_visit(node)
        return NestedFunction.of(of_lambda(node))

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        if node.decorator_list:
            return node  # which is refused
        self.generic_visit(node)
        return placed(ast.Assign([ast.Name(node.name, ast.Store())], NestedFunction.of(node)), node)


def with_nested_functions(definition: ast.FunctionDef) -> ast.FunctionDef:
    definition.body = [_Nester().visit(node) for node in definition.body]
    return definition
