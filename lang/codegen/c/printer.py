"""A program as C in some dialect: its device functions and its kernel."""

from __future__ import annotations

from clcuda.lang.analysis.callgraph import postorder
from clcuda.lang.codegen.c.code import UNARY, Code
from clcuda.lang.codegen.c.dialect import Dialect
from clcuda.lang.codegen.c.expressions import Expressions
from clcuda.lang.codegen.c.names import words
from clcuda.lang.codegen.c.statements import Statements
from clcuda.lang.codegen.c.survey import Survey
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import address, entry_key, ref
from clcuda.lang.ir.types import VOID, Array, Pointer, Type
from clcuda.lang.passes.portable.entry import initial_shared_values


class Printer:
    """Prints a program whose entry is void, holds no parallel loop, and is called by nothing.

    The kernel takes the entry's parameters, then a pointer to each global in `survey.pointed`.
    The caller declares the other globals, and puts their names in `variables`.
    """

    def __init__(self, program: ir.Program, dialect: Dialect) -> None:
        self._program = program
        self._dialect = dialect
        self.survey = Survey(program)
        self.survey.check_sizes(dialect)
        self._expressions = Expressions(dialect, self.survey)
        self._out = Statements(self._expressions)
        self.variables = self._expressions.variables
        # The suffix keeps this unmangled symbol apart from the C library's.
        self.kernel = dialect.names.lasting("_".join([*words(program.entry.name), "kernel"]))

    def text(self, dense: frozenset[int]) -> str:
        """`dense` holds the positions of the shaped arrays whose last axis has no gaps."""
        entry, dialect = entry_key(self._program), self._dialect
        (*helpers, _), cycle_heads = postorder(entry, self.survey.calls.__getitem__)
        for key in helpers:
            name = dialect.names.identifier(key + dialect.function_suffix)
            self._expressions.functions[key] = dialect.names.lasting(name)
        for key in filter(cycle_heads.__contains__, helpers):
            with dialect.names.block():
                self._out.write(self._signature(key) + ";")
        for key in helpers:
            self._device_function(key)
        self._kernel(dense)
        return "\n\n".join([*dialect.declarations, "\n".join(self._out.lines)])

    def _bind(self, var: ir.Var) -> tuple[Type, str, bool]:
        """Names a parameter, or the pointer to a global; also gives its type and its `restrict`."""
        name, value = self._out.bind(var), address(ref(var)) if var.space == "global" else ref(var)
        if var.space == "global":
            self.variables[var] = Code(f"*{name}", UNARY)
        is_restricted = var in self.survey.restricted and isinstance(value.type, Pointer)
        return self._dialect.type_of(value), name, is_restricted

    def _signature(self, key: str) -> str:
        function, declare = self._program.functions[key], self._dialect.declare
        bound = map(self._bind, (*function.params, *self.survey.passed[key]))
        listed = ", ".join(declare(t, "__restrict__ " * alone + name) for t, name, alone in bound)
        head = declare(function.result, self._expressions.functions[key])
        return f"{self._dialect.function_prefix}{head}({listed})"

    def _device_function(self, key: str) -> None:
        function, out = self._program.functions[key], self._out
        out.function_name = function.name
        with self._dialect.names.block():
            out.write(self._signature(key) + " {", function.span)
            with out.indented():
                self._describe_arrays(function, frozenset())
                out.body(function.body)
                returns = function.body and isinstance(function.body[-1], ir.Return)
                if function.result != VOID and not returns:
                    nothing = ir.Var("nothing", function.result)
                    out.body((ir.Let(nothing, None), ir.Return(ref(nothing))))
        out.write("}")
        out.write("")

    def _kernel(self, dense: frozenset[int]) -> None:
        entry, out = self._program.entry, self._out
        out.function_name = entry.name
        bound = [self._bind(var) for var in (*entry.params, *self.survey.pointed)]
        received = [self._dialect.receive(*each) for each in bound]
        parameters = [text for texts, _ in received for text in texts]
        out.write(self._dialect.kernel_head(self.kernel, entry, parameters) + " {", entry.span)
        with out.indented():
            for _, statements in received:
                for statement in statements:
                    out.write(statement)
            self._describe_arrays(entry, dense)
            out.body((*initial_shared_values(self._program), *entry.body))
        out.write("}")

    def _describe_arrays(self, function: ir.Function, dense: frozenset[int]) -> None:
        """Tell the C compiler what is known of the shaped arrays."""
        for position, var in enumerate(function.params):
            if not isinstance(var.type, Array):
                continue
            array = self.variables[var].text
            if position in dense and var.type.rank:
                self._out.write(f"{array}.strides[{var.type.rank - 1}] = {var.type.element.size};")
            if var in self.survey.restricted:
                # The qualifier has no effect on a member, so the pointer passes through a local.
                data = self._dialect.names.local(f"{array}-data")
                declaration = self._dialect.declare(var.type.element, f"*__restrict__ {data}")
                self._out.write(f"{declaration} = {array}.data;")
                self._out.write(f"{array}.data = {data};")
