"""Gives each warp operation, as a first operand, the mask of the lanes that reach it together.

A GPU schedules the lanes of a warp independently, so the mask must be worked out: lanes vote
wherever they may part. A lane that leaves a loop or a function has to take part in the votes on its
way out, so there a jump only raises a flag. CUDA ignores the lanes of a mask that have left the
kernel or that the block lacks; hence a return from the kernel needs no vote.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from clcuda.lang.analysis.effects import effect_of, traits
from clcuda.lang.analysis.uniformity import Uniformity
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import TRUE, any_of, negation, op, ref, with_functions
from clcuda.lang.ir.types import BOOL, UINT, VOID
from clcuda.lang.ir.walk import children, map_children, replace

_ALL_LANES = ir.Const(UINT, 0xFFFFFFFF)


def with_masks(program: ir.Program) -> ir.Program:
    """`program`, whose entry nothing calls, with masks passed to all that needs them."""
    masked = {name for name, found in traits(program).items() if "warp" in found}
    if not masked:
        return program
    lowering = _Lowering(masked, Uniformity(program.entry, program.functions))
    chosen = {key: f for key, f in program.functions.items() if key in masked}
    made = {key: lowering.function(f, f is program.entry) for key, f in chosen.items()}
    return with_functions(program, made)


def _ballot(mask: ir.Expr, test: ir.Expr) -> ir.Expr:
    return ir.Op(UINT, "ballot", (mask, test))


class _Context(NamedTuple):
    mask: ir.Expr
    flags: Mapping[type, ir.Var]  # the kinds of jump that only raise a flag here
    in_plain_loop: bool = False  # the nearest loop keeps its jumps, so a flagged return breaks


class _Lowering:
    def __init__(self, masked: set[str], uniformity: Uniformity) -> None:
        self._masked = masked
        self._uniformity = uniformity
        self._needs: dict[ir.Node, bool] = {}
        self._exits: dict[ir.Node, frozenset[type]] = {}

    def function(self, function: ir.Function, is_entry: bool) -> ir.Function:
        if is_entry:
            return replace(function, body=self._body(function.body, _Context(_ALL_LANES, {})))
        lanes = ir.Var("lanes", UINT)
        params = (*function.params, lanes)
        if not any(ir.Return in self._jumps(node) for node in function.body[:-1]) and not any(
            isinstance(node, ir.If | ir.Loop) for node in function.body[-1:]
        ):
            body = self._body(function.body, _Context(ref(lanes), {}))
            return replace(function, params=params, body=body)
        returned = ir.Var("returned", BOOL)
        self._result = ir.Var("result", function.result)
        body = self._body(function.body, _Context(ref(lanes), {ir.Return: returned}))
        if function.result != VOID:
            body = (ir.Let(self._result, None), *body, ir.Return(ref(self._result)))
        return replace(function, params=params, body=(ir.Let(returned, None), *body))

    def _needs_mask(self, node: ir.Node) -> bool:
        if node not in self._needs:
            self._needs[node] = (
                effect_of(node) == "warp"
                or (isinstance(node, ir.Call) and node.function in self._masked)
                or any(self._needs_mask(child) for child in children(node))
            )
        return self._needs[node]

    def _jumps(self, node: ir.Node) -> frozenset[type]:
        """The kinds of jump that lead out of `node`."""
        if isinstance(node, ir.Break | ir.Continue | ir.Return):
            return frozenset({type(node)})
        if not isinstance(node, ir.If | ir.Loop):
            return frozenset()
        if node not in self._exits:
            found = frozenset[type]().union(*map(self._jumps, children(node)))
            self._exits[node] = found & {ir.Return} if isinstance(node, ir.Loop) else found
        return self._exits[node]

    def _body(self, body: ir.Body, context: _Context) -> ir.Body:
        lowered: list[ir.Stmt] = []
        for position, node in enumerate(body):
            lowered += self._statement(node, context)
            if isinstance(node, ir.Break | ir.Continue | ir.Return):
                break
            raised = [flag for kind, flag in context.flags.items() if kind in self._jumps(node)]
            if raised and context.in_plain_loop:
                if isinstance(node, ir.Loop):
                    lowered.append(ir.If(any_of(*map(ref, raised)), (ir.Break(),)))
            elif raised and (rest := body[position + 1 :]):
                guarded = ir.If(negation(any_of(*map(ref, raised))), rest)
                return (*lowered, *self._branch(guarded, context, varies=True))
        return tuple(lowered)

    def _statement(self, node: ir.Stmt, context: _Context) -> ir.Body:
        if isinstance(node, ir.If):
            return self._branch(node, context, self._uniformity.varies(node.test))
        if isinstance(node, ir.Loop):
            if self._needs_mask(node) and self._uniformity.is_divergent(node):
                return self._divergent_loop(node, context)
            inner = _Context(context.mask, self._outer_flags(context), in_plain_loop=True)
            body, step = self._body(node.body, inner), self._body(node.step, inner)
            return (replace(node, body=body, step=step),)
        if type(node) in context.flags:
            lowered: ir.Body = (ir.Assign(ref(context.flags[type(node)]), TRUE, node.span),)
            if isinstance(node, ir.Return) and node.value:
                lowered = (ir.Assign(ref(self._result), node.value, node.span), *lowered)
            return (*lowered, ir.Break()) if context.in_plain_loop else lowered
        if self._needs_mask(node):
            return (map_children(node, lambda value: self._given(value, context.mask)),)
        return (node,)

    @staticmethod
    def _given(value: ir.Op | ir.Call, mask: ir.Expr) -> ir.Expr:
        args = (mask, *value.args) if isinstance(value, ir.Op) else (*value.args, mask)
        return replace(value, args=args)

    @staticmethod
    def _outer_flags(context: _Context) -> dict[type, ir.Var]:
        return {kind: flag for kind, flag in context.flags.items() if kind is ir.Return}

    def _branch(self, node: ir.If, context: _Context, varies: bool) -> ir.Body:
        votes: list[ir.Stmt] = []
        test, taking, others = node.test, context, context
        if varies and self._needs_mask(node):
            taken, lanes = ir.Var("taken", BOOL), ir.Var("lanes", UINT)
            test = ref(taken)
            votes += [
                ir.Let(taken, node.test, node.span),
                ir.Let(lanes, _ballot(context.mask, test), node.span),
            ]
            taking = context._replace(mask=ref(lanes))
            rest = op("logand", context.mask, op("lognot", ref(lanes)))
            others = context._replace(mask=rest)
        then, otherwise = self._body(node.then, taking), self._body(node.otherwise, others)
        return (*votes, replace(node, test=test, then=then, otherwise=otherwise))

    def _divergent_loop(self, node: ir.Loop, context: _Context) -> ir.Body:
        lanes = ir.Var("looping", UINT)

        def stay_while(test: ir.Expr) -> ir.Body:
            stays = ir.Var("stays", BOOL)
            return (
                ir.Let(stays, test, node.span),
                ir.Assign(ref(lanes), _ballot(ref(lanes), ref(stays)), node.span),
                ir.If(negation(ref(stays)), (ir.Break(),), (), node.span),
            )

        jumps = frozenset[type]().union(*map(self._jumps, node.body))
        named = ((ir.Break, "broke"), (ir.Continue, "continued"))
        own: dict[type, ir.Var] = {kind: ir.Var(n, BOOL) for kind, n in named if kind in jumps}
        inner = _Context(ref(lanes), self._outer_flags(context) | own)
        body: list[ir.Stmt] = [ir.Let(flag, None) for flag in own.values()]
        if not (isinstance(node.test, ir.Const) and node.test.value):
            body += stay_while(node.test)
        body += self._body(node.body, inner)
        leaving = [flag for kind, flag in inner.flags.items() if kind in jumps - {ir.Continue}]
        if leaving:
            body += stay_while(negation(any_of(*map(ref, leaving))))
        loop = replace(node, test=TRUE, body=tuple(body), step=self._body(node.step, inner))
        return (ir.Let(lanes, context.mask, node.span), loop)
