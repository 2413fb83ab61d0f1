"""Statements as lines of C, with #line directives that lead back to the source."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from clcuda.lang.codegen.c.atomics import store_uncached
from clcuda.lang.codegen.c.code import Code, call, literal, string
from clcuda.lang.codegen.c.expressions import Expressions
from clcuda.lang.errors import CompilerBug
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.types import BOOL, HALF, LONG, ULONG, FixedArray, Pointer, Scalar, Type
from clcuda.lang.ir.walk import walk
from clcuda.lang.source import NOWHERE, Span

_COMPOUND = ("+", "-", "*", "/", "shl", "shr", "logand", "logior", "xor")
_DEEPEST_INDENT = 24
_ASSERT_FAIL = """\
#ifndef __CUDACC_RTC__
extern "C" __device__ void __assertfail(const char *, const char *, unsigned, const char *, size_t);
#endif"""


def always_leaves(body: ir.Body) -> bool:
    """Whether control plainly cannot run off the end of `body`."""
    last = body[-1] if body else None
    if isinstance(last, ir.If):
        return always_leaves(last.then) and always_leaves(last.otherwise)
    return isinstance(last, ir.Return)


def _continues(body: ir.Body) -> bool:
    return any(
        isinstance(node, ir.Continue)
        or (isinstance(node, ir.If) and _continues(node.then + node.otherwise))
        for node in body
    )


def _zero(kind: Type) -> str:
    if isinstance(kind, Scalar) and kind != HALF:
        return literal(kind, 0).text
    return "nullptr" if isinstance(kind, Pointer) else "{}"


class Statements:
    """Collects the lines of the functions."""

    def __init__(self, expressions: Expressions) -> None:
        self.lines: list[str] = []
        self._expressions = expressions
        self._code = expressions.code
        self._unit = expressions.unit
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
        with self._unit.names.block():
            yield
        self._depth -= 1

    def bind(self, var: ir.Var) -> str:
        name = self._unit.names.local(var.name)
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

    def _statement(self, node: ir.Stmt) -> None:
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
                value = f" {self._expressions.assigned(node.value)}" if node.value else ""
                self.write(f"return{value};", node.span)
            case ir.Print():
                self._print(node)
            case ir.Assert():
                self._assert(node)
            case _:
                raise CompilerBug(f"the CUDA emitter has no rule for {type(node).__name__}")

    def _declaration(self, node: ir.Let) -> str:
        value = self._expressions.assigned(node.value) if node.value else _zero(node.var.type)
        return f"{self._unit.declare(node.var.type, self.bind(node.var))} = {value}"

    def _shared(self, node: ir.Let) -> None:
        kind = node.var.type
        declaration = self._unit.declare(kind, self.bind(node.var))
        if isinstance(kind, FixedArray) and not kind.shape:
            self._unit.require("extern __shared__ __align__(16) unsigned char dynamic_shared[];")
            self.write(f"{declaration} = ({self._unit.spell(kind)})dynamic_shared;", node.span)
        else:
            self.write(f"__shared__ {declaration};", node.span)
        if node.value:
            self._statement(ir.Assign(ir.Ref(kind, node.var), node.value, node.span))

    def _assignment(self, node: ir.Assign) -> str:
        if kind := self._expressions.survey.racing_type(node.place):
            pointer = self._expressions.address(self._expressions.place(node.place))
            return store_uncached(self._unit, kind, pointer, self._code(node.value)).text
        place, value = self._code(node.place).text, node.value
        if (
            isinstance(value, ir.Op)
            and value.name in _COMPOUND
            and isinstance(value.type, Scalar)
            and value.type != BOOL
            and type(value.args[0]) is type(node.place)
            and self._code(value.args[0]).text == place
        ):
            # A grid's stride stays unsigned, as by hand: a signed one gets the loop unrolled.
            sign, step = BUILTINS[value.name].cuda, value.args[1]
            operand = self._expressions.assigned(step) if sign == "+" else self._code(step).text
            if sign in "+-" and operand in ("1", "1u", "1LL", "1ULL"):
                return f"{sign * 2}{place}"
            return f"{place} {sign}= {operand}"
        return f"{place} = {self._expressions.assigned(value)}"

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
        uses = Counter(node.var for node in walk(loop) if isinstance(node, ir.Ref))
        return uses[let.var] == self._expressions.survey.uses[let.var]

    def _loop(self, node: ir.Loop, counter: ir.Let | None) -> None:
        simple = [step for step in node.step if isinstance(step, ir.Assign)]
        in_header = len(simple) == len(node.step)
        label = "" if in_header or not _continues(node.body) else self._unit.names.lasting("next")
        outer, self._continue = self._continue, f"goto {label};" if label else "continue;"
        with self._unit.names.block():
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
                    self.write(f"{label}:")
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
            return f"%{options}{'ll' * is_long}{letter}"

        template = string(re.sub(r"%([-+ #0-9.]*)(.)", sized, node.format))
        self.write(call("printf", template, *map(self._code, node.args)).text + ";", node.span)

    def _assert(self, node: ir.Assert) -> None:
        self._unit.require(_ASSERT_FAIL)
        self.write(f"if ({self._code(ir.Op(BOOL, 'not', (node.test,))).text}) {{", node.span)
        where = string(node.span.source.name), Code(str(max(node.span.line, 0)))
        facts = string(node.message), *where, string(self.function_name)
        with self.indented():
            self.write(call("__assertfail", *facts, Code("sizeof(char)")).text + ";")
        self.write("}")
