"""Checks an entry function and all that it reaches, and gathers them into a program."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from clcuda.lang import limits
from clcuda.lang.analysis.callgraph import callees, closure
from clcuda.lang.analysis.effects import EFFECTS, is_parallel, own_traits
from clcuda.lang.analysis.jumps import leaves
from clcuda.lang.analysis.variables import contains, variables_used
from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.macros.expander import Expander, parameters
from clcuda.lang.frontend.syntax.definitions import Definition
from clcuda.lang.frontend.syntax.forms import Form, List, Symbol, head_of, is_nil
from clcuda.lang.frontend.syntax.matching import distinct, parts, split_body
from clcuda.lang.frontend.syntax.printer import brief
from clcuda.lang.frontend.syntax.signatures import signature
from clcuda.lang.frontend.typecheck import (  # noqa: F401
    arithmetic,
    calls,
    complex_numbers,
    compounds,
    loops,
    names,
    output,
    parallel,
    places,
)
from clcuda.lang.frontend.typecheck.context import (
    RULES,
    Context,
    Evaluated,
    Instance,
    MustStore,
    Unit,
    a,
)
from clcuda.lang.frontend.typecheck.declarations import function_declarations
from clcuda.lang.frontend.typecheck.generic import (  # noqa: F401
    elements,
    generators,
    iteration_rules,
    objects,
    outlining,
    subscripts,
)
from clcuda.lang.frontend.typecheck.generic.cell_marks import has_marks, without_marks
from clcuda.lang.frontend.typecheck.generic.code import Code
from clcuda.lang.frontend.typecheck.generic.functions import call_form, in_order
from clcuda.lang.frontend.typecheck.numpy_rules import function_form
from clcuda.lang.frontend.typecheck.type_syntax import (
    is_generic,
    is_open,
    is_real_name,
    mentions_real,
    parse_type,
)
from clcuda.lang.frontend.typecheck.views.overlaps import settle_overlaps
from clcuda.lang.frontend.typecheck.views.signs import with_plain_indices
from clcuda.lang.frontend.typecheck.whole_program import check_whole_program
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import ref, zero
from clcuda.lang.ir.constants import is_constant
from clcuda.lang.ir.types import BOOL, FLOAT, VOID, Array, Pointer, Scalar, Type
from clcuda.lang.ir.walk import replace, walk
from clcuda.lang.source import Span

_QUALIFIERS = ("device", "constant", "shared", "managed", "restrict")


class _Expanded:
    """A `defkernel` with its macros expanded, and what a glance at it tells."""

    def __init__(self, definition: Definition) -> None:
        expander = Expander(definition.home)
        self.form = expander.kernel(definition.form)
        self.parameters = parameters(self.form)
        self.addressed: set[str] = set()
        types = [self.form[2][0], *(type_ for _, type_ in self.parameters)]
        for form in expander.built_ins:
            if head_of(form) in ("with-shared-memory", "with-local-memory"):
                types += [row[1] for row in form[1]]
            elif is_real_name(head_of(form)):
                types.append(form[0])
            elif head_of(form) == "pointer":
                place: Form = form
                while isinstance(place, List) and places.may_be_field(place):
                    place = place[-1]
                self.addressed |= {place.name} if isinstance(place, Symbol) else set()
        self.generic = any(map(mentions_real, types))


class Checker(Unit):
    """Checks each function of one program when a call first reaches it."""

    def __init__(self, global_of: Callable[[Definition], ir.Global]) -> None:
        super().__init__(global_of)
        self._expanded: dict[Definition, _Expanded] = {}
        self._instances: dict[tuple[Definition, Scalar], Instance] = {}
        self._codes: dict[Definition, Code] = {}
        self._depth = 0

    def program(self, entry: Definition, real: Scalar) -> ir.Program:
        checker = self
        while True:
            try:
                return checker._program(entry, real)
            except MustStore as need:
                assert need.origin not in self.stored
                self.stored.add(need.origin)
                checker = Checker(self._global_of)
                checker.stored = self.stored
            except CompileError as error:
                if not error.span.source.is_python or error.span.expansion:
                    raise
                from clcuda.lang.frontend.typecheck.python import wording  # slow to import

                raise wording.in_python_terms(error) from error.__cause__

    def _program(self, entry: Definition, real: Scalar) -> ir.Program:
        instance = self.instance(entry, real, entry.form.span)
        if instance.result != VOID:
            instance.require_value(instance.span)
        for each in self._instances.values():
            if each.falls_off:
                self._close(each)
        functions = self._reached(instance.key)
        used = variables_used(functions.values())
        globals_ = tuple([found for var, found in self.globals.items() if var in used])
        program = ir.Program(functions[instance.key], functions, globals_)
        check_whole_program(program)
        program = settle_overlaps(program, self.overlaps, self.stored) if self.overlaps else program
        if is_parallel(program):
            from clcuda.lang.frontend.typecheck.shared_writes import (
                settle_shared_writes,  # slow to import
            )

            program = settle_shared_writes(program, self.augmented)
        if has_marks(program):
            from clcuda.lang.frontend.typecheck.shared_cells import (
                settle_shared_cells,  # slow to import
            )

            program = without_marks(settle_shared_cells(program))
        program = self._without_complex_operators(program) if self.has_complex else program
        return replace(program, inlined=tuple([code.span for code in self._codes.values()]))

    def _without_complex_operators(self, program: ir.Program) -> ir.Program:
        for key, function in program.functions.items():
            self.functions[key] = complex_numbers.lowered(self, function)
        functions = self._reached(program.entry.name)
        return ir.Program(functions[program.entry.name], functions, program.globals)

    def _reached(self, entry: str) -> dict[str, ir.Function]:
        """Folding drops branches, and with them calls."""
        known = self.functions
        reached = closure(
            [entry], lambda f: [*callees(known[f]), *known[f].declarations.get("derivative", ())]
        )
        return {key: function for key, function in known.items() if key in reached}

    def check(self, cx: Context, form: Form, wanted: bool) -> ir.Expr | None:
        if isinstance(form, Evaluated):
            return form.value
        if not isinstance(form, List) or not form.items:
            return names.atom(cx, form)
        head = form.items[0]
        if not isinstance(head, Symbol):
            hint = "to group statements, write (progn ...)" if isinstance(head, List) else ""
            raise CompileError(f"{brief(head)} is not the name of a function", head.span, hint)
        found = cx.home.resolve("function", head)
        if found is not None:
            return call_form(cx, found, form, wanted)
        if head.key.startswith("%") and head.key not in RULES:
            # Slow to import, and a program in Lisp alone has no need of them.
            from clcuda.lang.frontend.typecheck.python import atomics, rules  # noqa: F401
        if head.key in ("random-stream", "noise"):
            from clcuda.lang.frontend.typecheck import random_numbers  # noqa: F401  (slow too)
        if head.key in ("tiles", "ptiles"):
            from clcuda.lang.frontend.typecheck import tiles  # noqa: F401  (slow too)
        if head.key in RULES:
            return RULES[head.key](cx, form, wanted)
        if head.key.startswith("np."):
            return function_form(cx, form, wanted)
        if head.key.startswith("."):
            return objects.lisp_member(cx, form, wanted)
        return objects.lisp_object(cx, head, form) or names.call(cx, head, form, wanted)

    def code(self, definition: Definition) -> Code:
        if definition not in self._codes:
            form, addressed = (expanded := _Expanded(definition)).form, expanded.addressed
            self._codes[definition] = Code(
                definition.name, signature(form), form[2][0], form[3:], definition.home, addressed,
                form.span, definition,
            )  # fmt: skip
        return self._codes[definition]

    def settle(self, cx: Context, check: Callable[[Context], object]) -> ir.Body:
        from clcuda.lang.frontend.typecheck.python.inference import settle  # slow to import

        return settle(cx, cx.real, check)

    def combiner(self, cx: Context, definition: Definition, type_: Type, span: Span) -> Instance:
        operands = [ref(ir.Var(name, type_), span) for name in "ab"]
        code = self.code(definition)
        given = in_order(cx, code.name, code.parameters, code.home, operands, {}, span)
        return outlining.instance(cx, code, given, span, [])

    def instance(self, definition: Definition, real: Scalar, span: Span) -> Instance:
        if definition not in self._expanded:
            self._expanded[definition] = _Expanded(definition)
        expanded = self._expanded[definition]
        real = real if expanded.generic else FLOAT
        if (definition, real) in self._instances:
            return self._instances[definition, real]
        if self._depth >= limits.CALL_DEPTH:
            raise CompileError(f"calls nest deeper than the limit of {limits.CALL_DEPTH}", span)
        suffix = f"-{real}" if expanded.generic and self._depth else ""
        cx = Context(self, definition.home, real, definition.name)
        instance = _signature(cx, expanded, self._new_key(definition.name + suffix))
        self._instances[definition, real] = self._keys[instance.key] = instance
        self._depth += 1
        if is_generic(definition):
            given = [ref(param, param.span) for param in instance.params]
            outlining.fill(cx, self.code(definition), given, instance)
            self.finish(instance, cx.out, cx.declared)
        else:
            self._check_body(cx, expanded, instance)
        self._depth -= 1
        return instance

    def _check_body(self, cx: Context, expanded: _Expanded, instance: Instance) -> None:
        declarations, forms = split_body([*expanded.form.items[3:], List()])
        cx.addressed = expanded.addressed
        cx.body(forms[:-1])
        own = function_declarations(cx, declarations)
        for head, items in cx.declared.items():
            own[head] = (*own.get(head, ()), *items)
        self.finish(instance, cx.out, own)

    def finish(
        self, instance: Instance, body: Sequence[ir.Stmt], declarations: Mapping[str, Any]
    ) -> None:
        for node in walk(body):
            if isinstance(node, ir.Make) and compounds.is_compound(node):
                raise CompileError(f"{a(node.type)} cannot be used here", node.span)
        body = with_plain_indices(tuple(body))
        instance.falls_off = instance.result != VOID and not leaves(body)
        function = ir.Function(
            instance.key, instance.params, instance.result, tuple(body), instance.span, declarations
        )
        instance.pure = not instance.falls_off and not own_traits(function).keys() & EFFECTS
        for key in callees(function):
            callee = self._keys[key]
            instance.pure &= callee is None or (callee.pure and callee is not instance)
        self.functions[instance.key], instance.is_finished = function, True

    def _close(self, instance: Instance) -> None:
        """Ends a function that may not return its value, as cl-cuda lets one be written."""
        function, span = self.functions[instance.key], instance.span
        ending: list[ir.Stmt] = []
        if instance.value_used is not None:
            if not contains(function, ir.Return):
                hint = "end it with (return value): the last form's value is not returned by itself"
                message = f"{function.name} never returns {a(function.result)}"
                raise CompileError(message, span, hint)
            message = f"{function.name} ended without returning a value"
            ending.append(ir.Assert(ir.Const(BOOL, False, span), message, span))
        if isinstance(function.result, Pointer):
            raise CompileError(f"{function.name} can end without returning a pointer", span)
        ending.append(ir.Return(zero(function.result, span), span))
        self.functions[instance.key] = replace(function, body=(*function.body, *ending))


def _signature(cx: Context, expanded: _Expanded, key: str) -> Instance:
    distinct([name for name, _ in expanded.parameters])
    params = []
    for name, type_form in expanded.parameters:
        if is_open(type_form, cx.home):
            hint = "kernel.specialised(*arguments) gives the kernel for some arguments"
            raise CompileError(
                f"{key} is generic: its calls decide what {name.name} is", name.span, hint
            )
        type_ = parse_type(type_form, cx.home, cx.real)
        if type_ == VOID:
            raise CompileError("an argument cannot be void", type_form.span)
        params.append(ir.Var(name.name, type_, "local", name.span))
        cx.bind(name, params[-1])
    result = expanded.form[2][0]
    cx.result = VOID if is_open(result, cx.home) else parse_type(result, cx.home, cx.real)
    if isinstance(cx.result, Array):
        raise CompileError("a function cannot return an array", expanded.form[2][0].span)
    return Instance(key, tuple(params), cx.result, expanded.form.span)


def default_value(definition: Definition, position: int) -> object:
    """The default of a parameter, as a launch could be given it."""

    def no_global(other: Definition) -> ir.Global:
        raise CompileError(f"a launch cannot use the global {other.name} as a default", form.span)

    def plain(value: ir.Expr) -> object:
        if isinstance(value, ir.Make):
            return tuple(map(plain, value.fields))
        if not isinstance(value, ir.Const):
            raise CompileError("a launch can use only a constant as a default", form.span)
        return cx.literals.get(value, value.value)

    form = signature(definition.form)[position].default or List()
    cx = Context(Checker(no_global), definition.home)
    return plain(cx.value(Expander(definition.home).expand(form)))


def check_global(definition: Definition) -> ir.Global:
    _, name, init, *given = definition.form.items

    def no_global(other: Definition) -> ir.Global:
        raise CompileError(f"a global's first value cannot use the global {other.name}", init.span)

    cx = Context(Checker(no_global), definition.home)
    value = cx.value(Expander(definition.home).expand(init))
    if cx.out or not is_constant(value):
        hint = "use literals, macros, constructors and arithmetic on them"
        raise CompileError("a global's first value must be a constant", init.span, hint)
    if given and head_of(given[0]) == "quote":
        given = list(parts(given[0], "qualifiers")[1:])
    if given and (isinstance(given[0], List) or is_nil(given[0])):
        given = list(parts(given[0], "a list of qualifiers"))
    for form in given:
        if not isinstance(form, Symbol) or not form.is_keyword or form.key[1:] not in _QUALIFIERS:
            hint = f"there are :{' :'.join(_QUALIFIERS)}"
            raise CompileError(f"unknown qualifier {brief(form)}", form.span, hint)
    qualifiers = frozenset([brief(form)[1:] for form in given] or ["device"])
    if len(clash := sorted(qualifiers & {"constant", "shared", "managed"})) > 1:
        raise CompileError(f"a global cannot be both :{clash[0]} and :{clash[1]}", given[0].span)
    space: ir.Space = "shared" if "shared" in qualifiers else "global"
    return ir.Global(ir.Var(definition.name, value.type, space, name.span), value, qualifiers)
