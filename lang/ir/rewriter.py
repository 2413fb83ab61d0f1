"""A base for passes in which an expression may need statements of its own to run before it."""

from __future__ import annotations

from typing import Any

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import TRUE, negation, ref
from clcuda.lang.ir.walk import map_children, replace

Code = list[Any]


class Rewriter:
    """Rebuilds code in the order in which it runs. Each method appends its statements to `out`.

    Those of a loop's test run on every pass, and those of a `Select`'s arm only if it is chosen.
    """

    def body(self, body: ir.Body) -> ir.Body:
        out: Code = []
        for node in body:
            self.statement(node, out)
        return tuple(out)

    def statement(self, node: Any, out: Code) -> None:
        if isinstance(node, ir.If):
            test = self.expression(node.test, out)
            out.append(ir.If(test, self.body(node.then), self.body(node.otherwise), node.span))
        elif isinstance(node, ir.Loop):
            first: Code = []
            test = self.expression(node.test, first)
            if first:
                first.append(ir.If(negation(test), (ir.Break(),)))
                test = TRUE
            body = (*first, *self.body(node.body))
            out.append(replace(node, test=test, body=body, step=self.body(node.step)))
        else:
            out.append(self.operands(node, out))

    def operands(self, node: Any, out: Code) -> Any:
        return map_children(node, lambda child: self.expression(child, out))

    def expression(self, node: Any, out: Code) -> Any:
        if isinstance(node, ir.Select):
            return self.select(node, self.expression(node.test, out), out)
        return self.finish(self.operands(node, out), out)

    def finish(self, node: Any, out: Code) -> Any:
        """What becomes of an expression whose operands have been rewritten."""
        return node

    def select(self, node: ir.Select, test: ir.Expr, out: Code) -> Any:
        before: tuple[Code, Code] = ([], [])
        then = self.expression(node.then, before[0])
        otherwise = self.expression(node.otherwise, before[1])
        if not any(before):
            return replace(node, test=test, then=then, otherwise=otherwise)
        choice = ref(ir.Var("choice", node.type))
        arms = (*before[0], ir.Assign(choice, then)), (*before[1], ir.Assign(choice, otherwise))
        out += [ir.Let(choice.var, None), ir.If(test, *arms)]
        return choice
