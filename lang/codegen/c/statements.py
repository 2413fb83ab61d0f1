"""Statements as lines of C, with #line directives that lead back to the source."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

from clcuda.lang.analysis.jumps import jumps_out
from clcuda.lang.analysis.variables import count_uses
from clcuda.lang.codegen.c.code import Code, call, string
from clcuda.lang.codegen.c.expressions import Expressions
from clcuda.lang.codegen.c.operations import OPERATORS
from clcuda.lang.errors import CompilerBug
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import address, ref
from clcuda.lang.ir.constants import integer
from clcuda.lang.ir.types import BOOL, LONG, NARROW_FLOATS, ULONG, FixedArray, Pointer, Scalar
from clcuda.lang.source import NOWHERE, Span

_COMPOUND = ("+", "-", "*", "/", "shl", "shr", "logand", "logior", "xor")
_DEEPEST_INDENT = 24


class Goto(ir.Node):
    """A jump to the `Mark` with this label, for a dialect's own passes."""

    label: str


class Mark(ir.Node):
    label: str


class Statements:
    """Collects the lines of the functions."""

    def __init__(self, expressions: Expressions) -> None:
        self.lines: list[str] = []
        self._expressions = expressions
        self._code = expressions.code
        self._dialect = expressions.dialect
        self._depth = 0
        self._file = ""
        self._next_line = 0  # what the C compiler takes the next line's number to be
        self._continue = "continue;"
        self.function_name = ""

    def write(self, text: str, span: Span = NOWHERE) -> None:
        if span is not NOWHERE:
            # The name travels on into PTX, where not even an escaped quote is safe.
            file = re.sub(r"[^\w ./<>:+@~-]", "_", span.source.name[-1000:], flags=re.ASCII)
            line = max(span.line, 1)
            if file != self._file:
                self.lines.append(f'#line {line} "{file}"')
            elif line != self._next_line:
                self.lines.append(f"#line {line}")
            self._file, self._next_line = file, line
        self.lines.append("    " * min(self._depth, _DEEPEST_INDENT) + text)
        self._next_line += 1

    @contextmanager
    def indented(self) -> Iterator[None]:
        self._depth += 1
        with self._dialect.names.block():
            yield
        self._depth -= 1

    def bind(self, var: ir.Var) -> str:
        name = self._dialect.names.local(var.name)
        self._expressions.variables[var] = Code(name)
        return name

    def body(self, body: ir.Body) -> None:
        counter: ir.Let | None = None
        for node, following in zip(body, (*body[1:], None), strict=False):
            if isinstance(node, ir.Let) and self._belongs_to(node, following):
                counter = node
            elif isinstance(node, ir.Loop):
                self._loop(node, counter)
                counter = None
            else:
                self._statement(node)

    def _statement(self, node: ir.Stmt | Goto | Mark) -> None:
        match node:
            case ir.Let() if node.var.space == "shared":
                self._shared(node)
            case ir.Let():
                self.write(self._declaration(node) + ";", node.span)
            case ir.Assign():
                self.write(self._assignment(node) + ";", node.span)
            case ir.Eval():
                unused = "" if isinstance(node.value, ir.Op | ir.Call) else "(void)"
                text = self._code(node.value).text
                self.write(f"{unused}({text});" if unused else f"{text};", node.span)
            case ir.If():
                self._branch(node)
            case ir.Break():
                self.write("break;")
            case ir.Continue():
                self.write(self._continue)
            case ir.Return():
                value = f" {self._expressions.assigned(node.value).text}" if node.value else ""
                self.write(f"return{value};", node.span)
            case ir.Print():
                self._print(node)
            case ir.Assert():
                self._assert(node)
            case Goto():
                self.write(f"goto {node.label};")
            case Mark():
                self.write(f"{node.label}:;")
            case _:
                raise CompilerBug(f"the C printer has no rule for {type(node).__name__}")

    def _declare(self, var: ir.Var) -> str:
        return self._dialect.declare(self._dialect.type_of(ref(var)), self.bind(var))

    def _declaration(self, node: ir.Let) -> str:
        kind = node.var.type
        if node.value:
            value = self._expressions.assigned(node.value).text
        elif isinstance(kind, Scalar) and kind not in NARROW_FLOATS:
            value = self._dialect.literal(kind, 0).text
        else:
            value = "0" if isinstance(kind, Pointer) else self._dialect.zeros
        return f"{self._declare(node.var)} = {value}"

    def _shared(self, node: ir.Let) -> None:
        dialect, array = self._dialect, ref(node.var)
        if isinstance(array.type, FixedArray) and not array.type.shape:
            start = dialect.cast(dialect.type_of(array), dialect.dynamic_shared())
            self.write(f"{self._declare(node.var)} = {start.text};", node.span)
        else:
            self.write(dialect.shared(dialect.type_of(array), self.bind(node.var)) + ";", node.span)
        if node.value:
            self._statement(ir.Assign(array, node.value, node.span))

    def _assignment(self, node: ir.Assign) -> str:
        if self._expressions.survey.races(node.place):
            return self._expressions.uncached(address(node.place), node.value).text
        place, value = self._code(node.place).text, node.value
        if (
            isinstance(value, ir.Op)
            and value.name in _COMPOUND
            and isinstance(value.type, Scalar)
            and value.type != BOOL
            and value not in self._expressions.survey.unsafe
            and type(value.args[0]) is type(node.place)
            and self._code(value.args[0]).text == place
        ):
            sign, operand = OPERATORS[value.name], self._code(value.args[1]).text
            if sign in "+-" and operand.rstrip("uUL") == "1":
                return f"{sign * 2}{place}"
            return f"{place} {sign}= {operand}"
        return f"{place} = {self._expressions.assigned(value).text}"

    def _branch(self, node: ir.If) -> None:
        opening = "if"
        while True:
            test, then, otherwise = node.test, node.then, node.otherwise
            if otherwise and not then:
                test, then, otherwise = ir.Op(BOOL, "not", (test,)), otherwise, then
            self.write(f"{opening} ({self._code(test).text}) {{", node.span)
            with self.indented():
                self.body(then)
            if len(otherwise) != 1 or not isinstance(otherwise[0], ir.If):
                break
            node, opening = otherwise[0], "} else if"
        if otherwise:
            self.write("} else {")
            with self.indented():
                self.body(otherwise)
        self.write("}")

    def _belongs_to(self, let: ir.Let, loop: ir.Stmt | None) -> bool:
        """Whether `let` declares the counter of `loop`, and nothing else uses it."""
        if not isinstance(loop, ir.Loop) or let.var.space != "local":
            return False
        stepped = (node.place for node in loop.step if isinstance(node, ir.Assign))
        if not any(isinstance(place, ir.Ref) and place.var is let.var for place in stepped):
            return False
        uses = count_uses(loop)
        return uses[let.var] == self._expressions.survey.uses[let.var]

    def _loop(self, node: ir.Loop, counter: ir.Let | None) -> None:
        simple = [step for step in node.step if isinstance(step, ir.Assign)]
        in_header = len(simple) == len(node.step)
        needs_label = not in_header and jumps_out(node.body, ir.Continue)
        label = self._dialect.names.lasting("next") if needs_label else ""
        outer, self._continue = self._continue, f"goto {label};" if label else "continue;"
        with self._dialect.names.block():
            start = self._declaration(counter) if counter else ""
            test = self._code(node.test).text
            steps = ", ".join(map(self._assignment, simple)) if in_header else ""
            if node.unroll is not None:
                self.write(f"#pragma unroll {node.unroll or ''}".rstrip())
            header = f"for ({start}; {test}; {steps})" if start or steps else f"while ({test})"
            self.write(header.replace("; )", ";)") + " {", node.span)
            with self.indented():
                if label:  # a block of its own, since a goto may not pass a declaration
                    self.write("{")
                    with self.indented():
                        self.body(node.body)
                    self.write("}")
                    self._statement(Mark(label))
                else:
                    self.body(node.body)
                if not in_header:
                    self.body(node.step)
            self.write("}")
        self._continue = outer

    def _print(self, node: ir.Print) -> None:
        types = (value.type for value in node.args)

        def sized(directive: re.Match[str]) -> str:
            options, letter = directive.groups()
            is_long = letter != "%" and next(types) in (LONG, ULONG)
            return f"%{options}{self._dialect.long_suffix.lower() * is_long}{letter}"

        template = string(re.sub(r"%([-+ #0-9.]*)(.)", sized, node.format))
        self.write(call("printf", template, *map(self._code, node.args)).text + ";", node.span)

    def _assert(self, node: ir.Assert) -> None:
        report = self._dialect.fail(node, self.function_name).text + ";"
        if integer(node.test) == 0:
            self.write(report, node.span)
            return
        self.write(f"if ({self._code(ir.Op(BOOL, 'not', (node.test,))).text}) {{", node.span)
        with self.indented():
            self.write(report)
        self.write("}")
