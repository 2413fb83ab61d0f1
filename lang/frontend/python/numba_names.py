"""The names that numba.cuda has inside a kernel, so that its kernels need no other change."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass

from clcuda.lang.frontend.python.expressions import Expressions
from clcuda.lang.frontend.python.resolution import Named, call, lisp_name
from clcuda.lang.frontend.syntax.forms import Form
from clcuda.lang.source import Span


class Group:
    """Names under one name, such as `threadIdx` or `atomic`."""

    def __init__(self, name: str, /, **members: object) -> None:
        self._name = name
        self._members = members

    def __getattr__(self, name: str) -> object:
        if name.startswith("_") or name not in self._members:
            known = ", ".join(vars(self).get("_members", ()))
            raise AttributeError(f"{vars(self).get('_name')} has no {name}\nit has {known}")
        return self._members[name]


@dataclass(frozen=True)
class Function:
    """`make` is given the lowerer, the call's span, and a node for each of `parameters`."""

    parameters: str
    make: Callable[..., Form]

    def lower(self, lowerer: Expressions, node: ast.Call) -> Form:
        operands = by_position(lowerer, node, self.parameters)
        return self.make(lowerer, lowerer.source.span(node), *operands)


def by_position(lowerer: Expressions, node: ast.Call, parameters: str) -> list[ast.expr]:
    """The arguments of a call in the order of `parameters`, all of which it must give."""
    names, named = parameters.split(), {x.arg: x.value for x in node.keywords}
    rest = names[len(node.args) :]
    if len(node.args) > len(names) or named.keys() != set(rest):
        message = f"{ast.unparse(node.func)} takes ({', '.join(names)})"
        raise lowerer.source.error(message, node)
    return [*node.args, *[named[name] for name in rest]]


def _coordinates(name: str, register: str) -> Group:
    return Group(name, **{axis: Named(f"{register}-{axis}", True) for axis in "xyz"})


def _of_grid(is_size: bool) -> Function:
    def along(axis: str, span: Span) -> Form:
        thread, block, threads, blocks = (
            Named(f"{register}-{axis}", True).form(span)
            for register in ("thread-idx", "block-idx", "block-dim", "grid-dim")
        )
        before = call(span, "*", blocks if is_size else block, threads)
        return before if is_size else call(span, "+", before, thread)

    def make(lowerer: Expressions, span: Span, node: ast.expr) -> Form:
        count = lowerer.static(node)
        if type(count) is not int or not 1 <= count <= 3:
            raise lowerer.source.error("the number of axes must be the constant 1, 2 or 3", node)
        parts = [along(axis, span) for axis in "xyz"[:count]]
        return parts[0] if count == 1 else call(span, "%tuple", *parts)

    return Function("ndim", make)


def _atomic(name: str, operands: str = "val", is_indexed: bool = True) -> Function:
    def make(lowerer: Expressions, span: Span, array: ast.expr, *rest: ast.expr) -> Form:
        index, values = (rest[0], rest[1:]) if is_indexed else (ast.Constant(0), rest)
        element = ast.Subscript(array, index, ast.Load())
        ast.fix_missing_locations(ast.copy_location(element, array))
        place = call(span, "pointer", lowerer.value(element))
        return call(span, "%atomic", f":{name}", place, *lowerer.values(values))

    return Function(f"array {'idx' * is_indexed} {operands}", make)


def _shuffle(name: str, operand: str) -> Function:
    """The lanes that reach the call together take part, so the mask says nothing more."""

    def make(lowerer: Expressions, span: Span, mask: ast.expr, *rest: ast.expr) -> Form:
        return call(span, name, *lowerer.values(rest))

    return Function(f"membermask value {operand}", make)


def _vote(outcome: bool, comparison: str = "") -> Function:
    """The lanes of the mask in which the test has `outcome`, or a comparison of them with none."""

    def make(lowerer: Expressions, span: Span, mask: ast.expr, node: ast.expr) -> Form:
        test = lowerer.test(node) if outcome else call(span, "not", lowerer.test(node))
        members = call(span, "uint", lowerer.value(mask))
        lanes = call(span, "logand", members, call(span, "ballot", test))
        return call(span, comparison, lanes, 0) if comparison else lanes

    return Function("membermask predicate", make)


def _count_in_block(outcome: bool, comparison: str = "") -> Function:
    def make(lowerer: Expressions, span: Span, node: ast.expr) -> Form:
        one = call(span, "if", lowerer.test(node), int(outcome), int(not outcome))
        total = call(span, "block-sum", call(span, "int", one))
        return call(span, "if", call(span, comparison, total, 0), 1, 0) if comparison else total

    return Function("predicate", make)


def _select(lowerer: Expressions, span: Span, test: ast.expr, *arms: ast.expr) -> Form:
    return call(span, "if", lowerer.test(test), *lowerer.values(arms))


_UPDATES = "add sub and_ or_ xor exch inc dec min max nanmin nanmax"
NAMES: dict[str, object] = {
    "threadIdx": _coordinates("threadIdx", "thread-idx"),
    "blockIdx": _coordinates("blockIdx", "block-idx"),
    "blockDim": _coordinates("blockDim", "block-dim"),
    "gridDim": _coordinates("gridDim", "grid-dim"),
    "grid": _of_grid(is_size=False),
    "gridsize": _of_grid(is_size=True),
    "warpsize": Named("warp-size", True),
    "laneid": Named("%lane-id", True),
    "shared": Group("shared", array=Named("shared-array", True)),
    "local": Group("local", array=Named("local-array", True)),
    "atomic": Group(
        "atomic",
        **{name: _atomic(name.rstrip("_")) for name in _UPDATES.split()},
        cas=_atomic("cas", "old val"),
        compare_and_swap=_atomic("cas", "old val", is_indexed=False),
    ),
    "threadfence_block": Named("threadfence", True),
    "shfl_sync": _shuffle("shfl", "src_lane"),
    **{
        f"{name}_sync": _shuffle(lisp_name(name), operand)
        for name, operand in (
            ("shfl_up", "delta"),
            ("shfl_down", "delta"),
            ("shfl_xor", "lane_mask"),
        )
    },
    "ballot_sync": _vote(True),
    "any_sync": _vote(True, "/="),
    "all_sync": _vote(False, "="),
    "activemask": Function("", lambda _, span: call(span, "ballot", "t")),
    "syncthreads_count": _count_in_block(True),
    "syncthreads_or": _count_in_block(True, "/="),
    "syncthreads_and": _count_in_block(False, "="),
    "selp": Function("test a b", _select),
}
