"""Which values of a Python function's variables may yet be read.

Python has one scope a function. A variable whose value neither enters nor leaves a loop's body can
belong to that body, which is what lets each pass of a parallel loop have its own.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Mapping, Sequence

Live = dict[str, ast.Name]  # each variable, with a place that reads it
Repeated = ast.For | ast.While | ast.With  # a macro may run its body any number of times


def names(node: ast.AST, context: type[ast.expr_context]) -> Live:
    """The names under `node` that are loaded, or stored, less those of generators."""
    if isinstance(node, ast.Name):
        return {node.id: node} if isinstance(node.ctx, context) else {}
    found: Live = {}
    for child in ast.iter_child_nodes(node):
        found = names(child, context) | found
    if isinstance(node, ast.GeneratorExp | ast.ListComp):
        for clause in node.generators:
            found = _without(found, names(clause.target, ast.Store))
        found |= names(node.generators[0].iter, context)
    return found


def _without(live: Live, dead: Iterable[str]) -> Live:
    return {name: live[name] for name in live if name not in dead}


def _stored(body: Sequence[ast.stmt]) -> set[str]:
    return {name for node in body for name in names(node, ast.Store)}


def optional_variables(
    body: Sequence[ast.stmt], parameters: set[str], constants: set[str]
) -> dict[ast.If, set[str]]:
    """For each `if` that is sure to be decided at compile time, what only such `if`s assign."""
    nodes = [node for statement in body for node in ast.walk(statement)]
    constants = constants - _stored(body)
    decided = [x for x in nodes if isinstance(x, ast.If) and _is_decided(x.test, constants)]
    inside = {x for node in decided for x in ast.walk(node)}
    stores = [x for x in nodes if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)]
    elsewhere = parameters | {x.id for x in stores if x not in inside}
    return {node: _stored([node]) - elsewhere for node in decided}


def _is_decided(test: ast.expr, constants: set[str]) -> bool:
    match test:
        case ast.BoolOp():
            return all(_is_decided(each, constants) for each in test.values)
        case ast.UnaryOp(op=ast.Not()):
            return _is_decided(test.operand, constants)
        case ast.Compare(comparators=[ast.Constant(value=None | str())]):
            return True
        case ast.Compare(left=ast.Attribute(attr="ndim"), comparators=[ast.Constant()]):
            return True
        case ast.Compare(left=ast.Attribute(attr="dtype"), comparators=[_]):
            return True
        case ast.Compare(left=ast.Name(id=name), comparators=[ast.Constant()]) | ast.Name(id=name):
            return name in constants
    return False


class Liveness:
    """`optional` has the variables that only tests at compile time decide whether to assign.

    The type checker sees which arm is taken, and refuses a read if that assigned nothing.
    """

    def __init__(self, body: Sequence[ast.stmt], optional: Mapping[ast.If, set[str]] = {}) -> None:
        self._optional = optional
        self.after: dict[ast.stmt, Live] = {}
        self._crossing: dict[ast.stmt, Live] = {}
        self.at_entry = self._before(body, {}, {}, {})

    def own(self, loop: Repeated) -> list[str]:
        """The variables that belong to one pass of `loop`."""
        return [name for name in self.assigned(loop.body) if name not in self._crossing[loop]]

    def assigned(self, body: Sequence[ast.stmt]) -> list[str]:
        """The variables that `body` assigns, less those that belong to a loop in it."""
        return list(dict.fromkeys(self._assigned(body)))

    def _assigned(self, body: Sequence[ast.stmt]) -> Iterator[str]:
        for node in body:
            if isinstance(node, Repeated):
                yield from (x for x in self._assigned(node.body) if x in self._crossing[node])
            elif isinstance(node, ast.If):
                yield from self._assigned([*node.body, *node.orelse])
            elif not isinstance(node, ast.AnnAssign) or node.value:
                yield from list(names(node, ast.Store))[::-1]

    def _before(self, body: Sequence[ast.stmt], live: Live, broken: Live, continued: Live) -> Live:
        for node in reversed(body):
            self.after[node] = live
            match node:
                case ast.If():
                    then = self._before(node.body, live, broken, continued)
                    otherwise = self._before(node.orelse, live, broken, continued)
                    if optional := self._optional.get(node):
                        then = _without(then, optional - _stored(node.body))
                        otherwise = _without(otherwise, optional - _stored(node.orelse))
                    live = otherwise | then | names(node.test, ast.Load)
                case ast.For() | ast.While():
                    live = self._loop(node, live)
                case ast.With():
                    head = live | self._before(node.body, live, broken, continued)
                    self._before(node.body, head, broken, continued)
                    self._crossing[node] = head | broken | continued
                    live = head | names(node.items[0], ast.Load)
                case ast.Break():
                    live = broken
                case ast.Continue():
                    live = continued
                case ast.Return() | ast.Raise():
                    live = names(node, ast.Load)
                case ast.AugAssign():
                    live = live | names(node, ast.Load) | names(node.target, ast.Store)
                case ast.AnnAssign(value=None):
                    pass
                case _:
                    live = _without(live, names(node, ast.Store)) | names(node, ast.Load)
        return live

    def _loop(self, node: ast.For | ast.While, after: Live) -> Live:
        if isinstance(node, ast.For):
            targets, head, first = names(node.target, ast.Store), after, names(node.iter, ast.Load)
            for lazy in [x for x in ast.walk(node.iter) if isinstance(x, ast.GeneratorExp)]:
                head = head | names(lazy, ast.Load)  # it reads them again for each pass
        else:
            endless = isinstance(node.test, ast.Constant) and bool(node.test.value)
            targets, head, first = {}, ({} if endless else after) | names(node.test, ast.Load), {}
        head = head | _without(self._before(node.body, {}, after, {}), targets)
        self._before(node.body, head, after, head)
        self._crossing[node] = head | after
        return head | first
