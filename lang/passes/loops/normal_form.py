"""Brings a parallel loop to the form that the other steps read, and back to plain loops.

In that form there is no call and no `Continue`, each access names its array, and each loop that
counts, the parallel one included, is a `Counted`.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from typing import Any

from clcuda.lang.analysis.callgraph import postorder, reachable, recursive
from clcuda.lang.analysis.effects import is_atomic
from clcuda.lang.analysis.jumps import jumps_out
from clcuda.lang.analysis.variables import (
    contains,
    count_nodes,
    count_uses,
    variables_assigned,
    variables_changed,
    variables_declared,
    variables_used,
)
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import op, ref, replace_jumps, rewrite, substituted
from clcuda.lang.ir.constants import integer
from clcuda.lang.ir.exits import without_exits
from clcuda.lang.ir.inlined import Exit, Label
from clcuda.lang.ir.types import VOID, Array, FixedArray, Pointer
from clcuda.lang.ir.walk import map_body, map_children, renamed, replace, walk, with_new_variables
from clcuda.lang.passes.inline.inliner import inline_calls
from clcuda.lang.passes.parallelize.counted import Counted, Counting

_MOST_NODES = 6000


class Unsupported(Exception):
    """Says why a loop is left as it is."""


def normalized(program: ir.Program, loop: ir.Pfor, arrays: Container[ir.Var]) -> Counted:
    """The nest, with a `Counted` for each parallel index. `arrays` are those of the launch."""
    body = _inlined(program, ir.Function("", (), VOID, loop.body))
    changing = variables_changed(body)
    uses = count_uses(body)

    def tidied(body: ir.Body) -> ir.Body:
        """Puts arrays in place of their other names, and each loop's jumps in order."""
        out: list[ir.Stmt] = []
        body = _with_steps_in_place(_without_single_pass(body), uses)
        while body:
            node, body = body[0], body[1:]
            match node:
                case ir.Let(var, ir.Ref(Array() | Pointer()) as array) if var not in changing:
                    body = substituted(body, {var: array})
                case ir.If():
                    out.append(
                        replace(node, then=tidied(node.then), otherwise=tidied(node.otherwise))
                    )
                case ir.Loop():
                    out.append(replace(node, body=_without_continue(tidied(node.body))))
                case _:
                    out.append(node)
        return tuple(out)

    body = _without_continue(tidied(body))
    _refuse_the_unknown(body, arrays)
    function = ir.Function("", (), VOID, body)
    body = Counting(function, _is_invariant).body(body)
    nest: Any = body
    for index, extent in reversed([*zip(loop.indices, loop.extents, strict=True)]):
        nest = (Counted(index, extent, nest, loop.span),)
    made: Counted = nest[0]
    return made


def as_one_pass(body: ir.Body, lasting: Container[ir.Var]) -> tuple[ir.Body, ir.Body]:
    """Serial code as the declarations of its `lasting` variables, and a pass to follow them.

    The pass works on copies of the variables from outside it, and assigns those last.
    """
    before, inner = list[ir.Stmt](), list[ir.Stmt]()
    for node in body:
        if isinstance(node, ir.Let) and node.var in lasting:
            before.append(replace(node, value=None))
            inner += [ir.Assign(ref(node.var), node.value, node.span)] if node.value else []
        else:
            inner.append(node)
    body = without_exits(tuple(inner), lambda node: isinstance(node, ir.Return))
    outer = variables_assigned(body) - variables_declared(body)
    copies = {x: replace(x) for x in variables_used(body) if x in outer and x.space == "local"}
    loads = [ir.Let(copy, ref(var)) for var, copy in copies.items()]
    stores = [ir.Assign(ref(var), ref(copy)) for var, copy in copies.items()]
    return tuple(before), (*loads, *renamed(body, copies), *stores)


def _is_invariant(value: ir.Expr, body: ir.Body) -> bool:
    is_fixed = variables_changed(body).isdisjoint(variables_used(value))
    return is_fixed and not contains(value, ir.Index)


def _inlined(program: ir.Program, function: ir.Function) -> ir.Body:
    called = reachable(program, function)
    if called & recursive(program):
        raise Unsupported("it calls a recursive function")

    def calls(caller: ir.Function) -> list[ir.Function]:
        return [program.functions[x.function] for x in walk(caller) if isinstance(x, ir.Call)]

    sizes: dict[ir.Function, int] = {}
    for each in postorder(function, calls)[0]:
        sizes[each] = count_nodes(each) + sum(sizes[callee] for callee in calls(each))
    if sizes[function] > _MOST_NODES:
        raise Unsupported("it is very long")
    return inline_calls(program, called, function)


def _without_single_pass(body: ir.Body) -> ir.Body:
    """A reduction wraps its pass in a loop that runs once, where a `Break` ends the pass."""
    for position, node in enumerate(body):
        match node:
            case ir.Loop(test, (*inner, ir.Break()), ()) if integer(test):
                if not jumps_out(inner, (ir.Break, ir.Continue)):
                    return *body[:position], *inner, *body[position + 1 :]
    return body


def _with_steps_in_place(body: ir.Body, uses: Mapping[ir.Var, int]) -> ir.Body:
    """In `p, q = p + 1, q + 1`, neither sum needs the variable that holds it."""
    out: list[Any] = list(body)
    for position, node in enumerate(body):
        match node:
            case ir.Let(held, ir.Op(_, "+" | "-", (ir.Ref(_, var), ir.Const())) as step):
                rest = range(position + 1, len(body))
                later = next((n for n in rest if var in variables_changed(body[n])), position)
                match body[later]:
                    case ir.Assign(ir.Ref(), ir.Ref(_, value)) if value is held and uses[held] == 1:
                        out[position], out[later] = None, replace(body[later], value=step)
    return tuple(node for node in out if node)


def _without_continue(body: ir.Body) -> ir.Body:
    if not jumps_out(body, ir.Continue):
        return body
    marked = replace_jumps(body, ir.Continue, lambda _: Exit(Label()))
    return without_exits(marked, lambda node: isinstance(node, Exit))


def _refuse_the_unknown(body: ir.Body, arrays: Container[ir.Var]) -> None:
    targets = {node.args[0] for node in walk(body) if is_atomic(node)}
    for node in walk(body):
        match node:
            case ir.Print():
                raise Unsupported("it prints")
            case ir.Ref(Array() | Pointer(), var) if var not in arrays:
                raise Unsupported("it uses a pointer")
            case ir.Ref(FixedArray(), var) if var.space != "local":
                raise Unsupported("it uses a global array")
            case ir.Assign(place) if any(x.space != "local" for x in variables_changed(node)):
                raise Unsupported(f"it assigns a global at line {place.span.line}")
            case ir.Ref() | ir.Address() if isinstance(node, ir.Ref) or node in targets:
                pass
            case _ if isinstance(getattr(node, "type", None), Pointer | Array):
                raise Unsupported("it uses a pointer")
            case ir.Let(var) if isinstance(var.type, Pointer | Array):
                raise Unsupported("it uses a pointer")
    if not all(isinstance(target, ir.Address) for target in targets):
        raise Unsupported("it uses a pointer")


def declared(code: Iterable[Any]) -> set[ir.Var]:
    code = list(code)
    return variables_declared(code) | {x.index for x in walk(code) if isinstance(x, Counted)}


def loops_in(code: Iterable[Any]) -> list[Counted]:
    return [node for node in walk(code) if isinstance(node, Counted)]


def copied(body: Iterable[Any], values: Mapping[ir.Var, ir.Expr] = {}) -> ir.Body:
    """A copy that declares variables of its own, and has `values` in place of some others."""
    body = tuple(body)
    return with_new_variables(body, declared(body), values)


def rolled(body: ir.Body) -> ir.Body:
    """For a copy that seldom runs: its loops stay loops, unless that keeps an array in memory."""
    if any(isinstance(getattr(node, "type", None), FixedArray) for node in walk(body)):
        return body
    return rewrite(body, kept_as_loop)


def kept_as_loop(node: Any) -> Any:
    return replace(node, unroll=1) if isinstance(node, ir.Loop) else node


def with_nodes(body: Iterable[Any], nodes: Mapping[Any, Any]) -> ir.Body:
    """`body`, with some of its nodes replaced."""

    def visit(node: Any) -> Any:
        return nodes[node] if node in nodes else map_children(node, visit)

    return map_body(body, visit)


def plain_loop(
    loop: Counted, start: ir.Expr, stop: ir.Expr, body: ir.Body, step: int = 1
) -> ir.Body:
    """`body` for the loop's index from `start` below `stop`."""
    index = ref(loop.index)
    advance = ir.Assign(index, op("+", index, step))
    test = op("<", index, stop)
    return ir.Let(loop.index, start), ir.Loop(test, body, (advance,), loop.span, loop.unroll)
