"""Rules for `printf` and `assert`."""

from __future__ import annotations

import re

from clcuda.lang import limits
from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.syntax.forms import Form, List, String
from clcuda.lang.frontend.syntax.matching import arguments
from clcuda.lang.frontend.syntax.printer import brief
from clcuda.lang.frontend.typecheck.context import Context, a, rule
from clcuda.lang.frontend.typecheck.conversions import convert, promote
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import BOOL, DOUBLE, INT, LONG, UINT, ULONG, is_float, is_integer

_DIRECTIVE = r"%([-+ #0]*[0-9]{0,3}(?:\.[0-9]{0,3})?)(?:hh|h|ll|l|z)?(.?)"
_ESCAPES = {"n": "\n", "t": "\t"}


def _text(form: Form, what: str) -> str:
    """A string's text. Lisp reads "\\n" as "n", which no one who writes it in a format means."""
    if not isinstance(form, String):
        raise CompileError(f"{what} must be a literal string", form.span)
    written = form.span.source.text[form.span.start + 1 : form.span.end - 1].replace("\r\n", "\n")
    text = form.value
    if re.sub(r"(?s)\\(.)", r"\1", written) == text:
        text = re.sub(r"(?s)\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), written)
    if re.search("[\0\ud800-\udfff]", text):
        raise CompileError(f"{what} holds a character that cannot be printed", form.span)
    return text


@rule("printf")
def _printf(cx: Context, form: List, wanted: bool) -> None:
    template, *operands = arguments(form, '"format" value...', 1, 1 + limits.PRINT_ARGUMENTS)
    values = iter(cx.values([item for item in operands if not isinstance(item, String)]))
    pending, args = operands[::-1], []

    def directive(match: re.Match[str]) -> str:
        options, letter = match.groups()
        if match[0] == "%%":
            return "%%"
        if not letter or letter not in "diuxXocfFeEgGs":
            hint = "there are %d %i %u %x %X %o %c %f %e %g %s and %%"
            raise CompileError(f"printf has no directive {match[0]!r}", template.span, hint)
        if not pending:
            raise CompileError(f"printf has no argument for {match[0]}", form.span)
        operand = pending.pop()
        if letter == "s":
            return (f"%{options}s" % _text(operand, "the argument for %s")).replace("%", "%%")
        if isinstance(operand, String):
            raise CompileError(f"{match[0]} cannot print a string", operand.span, "use %s")
        value = _printable(cx, next(values), letter, operand)
        args.append(value)
        return f"%{options}{'u' if letter in 'di' and value.type in (UINT, ULONG) else letter}"

    text = re.sub(_DIRECTIVE, directive, _text(template, "the format"))
    if pending:
        raise CompileError("the format has no directive for this argument", pending[-1].span)
    cx.emit(ir.Print(text, tuple(args), form.span))


def _printable(cx: Context, value: ir.Expr, letter: str, form: Form) -> ir.Expr:
    if letter in "fFeEgG":
        if is_float(value.type):
            return convert(cx, convert(cx, value, value.type), DOUBLE)
    elif is_integer(value.type) or value.type == BOOL:
        value = convert(cx, value, INT) if letter == "c" or value.type == BOOL else value
        value = promote(cx, value)
        if letter in "uxXo" and value.type in (INT, LONG):
            return convert(cx, value, UINT if value.type == INT else ULONG)
        return value
    hint = "use %d for an integer and %f or %g for a float; print a vector field by field"
    raise CompileError(f"%{letter} cannot print {a(value.type)}", form.span, hint)


@rule("assert")
def _assert(cx: Context, form: List, wanted: bool) -> None:
    test, *message = arguments(form, 'test ["message"]', 1, 2)
    text = _text(message[0], "the message") if message else brief(test, 200)
    cx.emit(ir.Assert(cx.test(test), text, form.span))
