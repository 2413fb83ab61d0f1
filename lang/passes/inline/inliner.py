"""Replaces calls by copies of their functions' bodies, each with variables of its own."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import Any

from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import ref
from clcuda.lang.ir.exits import without_exits
from clcuda.lang.ir.inlined import Exit, Label
from clcuda.lang.ir.rewriter import Code, Rewriter
from clcuda.lang.ir.types import VOID
from clcuda.lang.ir.walk import replace


def inline_calls(
    program: ir.Program, chosen: Container[str], function: ir.Function | None = None
) -> ir.Body:
    """The body of `function`, or of the entry, with no call left of the functions `chosen`.

    None of those may be recursive. The function's own variables stay the same objects.
    """
    inliner = Inliner(program, chosen)
    body = inliner.body((function or program.entry).body)
    return (*inliner.shared.values(), *body)


class Frame:
    """One copy of a function. `values` gives what stands for each of its variables."""

    def __init__(self, program: ir.Program, function: ir.Function) -> None:
        self.program = program
        self.function = function
        self.values: dict[ir.Var, ir.Expr] = {}
        self.result = None if function.result == VOID else ir.Var(function.name, function.result)
        self.end = Label()


class Inliner(Rewriter):
    def __init__(self, program: ir.Program, chosen: Container[str] = ()) -> None:
        self._chosen = chosen
        self.frame = self._outermost = Frame(program, program.entry)
        self.shared: dict[ir.Var, ir.Let] = {}  # these exist once, however many copies there are
        self.used: set[Label] = set()

    def expand(self, frame: Frame, args: Sequence[ir.Expr], out: Code) -> Any:
        """Appends a copy of the frame's function, and gives its result."""
        caller, self.frame = self.frame, frame
        for param, arg in zip(frame.function.params, args, strict=True):
            self.bind(ir.Let(param, arg, param.span), out)
        source = frame.function.body
        last = source[-1] if source and isinstance(source[-1], ir.Return) else None
        body: Code = [*self.body(source[:-1] if last else source)]
        if frame.end not in self.used and last and last.value:
            out += body
            value: ir.Expr | None = self.returned(self.expression(last.value, out), out)
        else:
            if frame.end in self.used and not (body and isinstance(body[-1], Exit)):
                self.statement(last or ir.Return(), body)
            out += [ir.Let(frame.result, None)] if frame.result else []
            out += self.scoped(frame.end, tuple(body)) if frame.end in self.used else body
            value = ref(frame.result) if frame.result else None
        self.frame = caller
        return value

    def returned(self, value: ir.Expr, out: Code) -> ir.Expr:
        """What stands for the call of a function whose only `Return` is its last statement."""
        return value

    def scoped(self, label: Label, body: ir.Body) -> ir.Body:
        """Code that runs `body`, and goes on after it from each `Exit` with this label."""
        return without_exits(body, lambda node: isinstance(node, Exit))

    def exit(self, label: Label) -> Exit:
        self.used.add(label)
        return Exit(label)

    def copy(self, var: ir.Var) -> ir.Var:
        if self.frame is self._outermost:
            return var
        self.frame.values[var] = ref(copy := replace(var))
        return copy

    def bind(self, node: ir.Let, out: Code) -> None:
        out.append(replace(node, var=self.copy(node.var)))

    def finish(self, node: Any, out: Code) -> Any:
        if isinstance(node, ir.Ref) and node.var in self.frame.values:
            value = self.frame.values[node.var]
            return value if isinstance(value, ir.Const) else replace(value, span=node.span)
        if isinstance(node, ir.Call) and node.function in self._chosen:
            program = self.frame.program
            return self.expand(Frame(program, program.functions[node.function]), node.args, out)
        return node

    def statement(self, node: Any, out: Code) -> None:
        frame = self.frame
        match node:
            case ir.Let(var) if var.space == "shared":
                self.shared[var] = node
            case ir.Let():
                self.bind(self.operands(node, out), out)
            case ir.Eval(value):
                if isinstance(value := self.expression(value, out), ir.Op | ir.Call):
                    out.append(replace(node, value=value))
            case ir.Return(value) if frame is not self._outermost:
                if value and frame.result:
                    result = self.expression(value, out)
                    out.append(ir.Assign(ref(frame.result), result, node.span))
                out.append(self.exit(frame.end))
            case ir.Pfor() | ir.Preduce():
                out.append(self._parallel(node, out))
            case _:
                super().statement(node, out)

    def _parallel(self, node: ir.Pfor | ir.Preduce, out: Code) -> ir.Stmt:
        extents = tuple([self.expression(extent, out) for extent in node.extents])
        node = replace(node, extents=extents, indices=tuple(map(self.copy, node.indices)))
        if isinstance(node, ir.Pfor):
            return replace(node, body=self.body(node.body))
        initial = node.initial and self.expression(node.initial, out)
        body: Code = [*self.body(node.body)]
        value = self.expression(node.value, body)
        var = self.copy(node.var)
        return replace(node, var=var, initial=initial, body=tuple(body), value=value)
