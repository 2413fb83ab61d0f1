"""Facts about a whole program that are needed before any of it is written."""

from __future__ import annotations

from collections import Counter

from clcuda.lang import limits
from clcuda.lang.analysis.alias import racing_places, root_of
from clcuda.lang.analysis.callgraph import callees, reaching
from clcuda.lang.analysis.effects import accesses, effect_of
from clcuda.lang.analysis.variables import variables_changed, variables_used
from clcuda.lang.codegen.c.dialect import Dialect
from clcuda.lang.codegen.c.undefined import unsafe_operations
from clcuda.lang.errors import CompileError
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import Array, Pointer, Scalar, Struct, round_up
from clcuda.lang.ir.walk import variable_of, walk
from clcuda.lang.source import Span


class Survey:
    def __init__(self, program: ir.Program) -> None:
        functions = program.functions
        self._program = program
        self._nodes = list(walk(functions.values()))
        self._racing = racing_places(program)
        self.uses = Counter(node.var for node in self._nodes if isinstance(node, ir.Ref))
        self.unsafe = unsafe_operations(functions.values())
        self.calls = {key: callees(function) for key, function in functions.items()}
        # What races is changed by another launch, if not by this one.
        changed = variables_changed(functions.values()) | set(map(variable_of, self._racing))
        in_memory = [item for item in program.globals if item.var.space == "global"]
        unchanged = {item.var for item in in_memory} - changed
        self.constants = {
            item.var for item in in_memory if "constant" in item.qualifiers
        } & unchanged
        self.pointed = [item.var for item in in_memory if item.var not in self.constants]
        self.restricted = unchanged | self._restricted_parameters()
        used = {key: variables_used(function) for key, function in functions.items()}
        # The globals that each function takes a pointer to, after its own parameters.
        users = {v: reaching(program, {k for k in used if v in used[k]}) for v in self.pointed}
        self.passed = {key: [var for var in users if key in users[var]] for key in functions}

    def races(self, place: ir.Expr) -> bool:
        """Whether `place` holds a value that other threads may use meanwhile."""
        return root_of(place) in self._racing and isinstance(place.type, Scalar | Struct)

    def _restricted_parameters(self) -> set[ir.Var]:
        """The parameters declared `restrict` that can be so in C.

        There the word also promises that no other thread changes the memory, so a load may be kept
        across a barrier. Where threads meet, that holds only of what the launch never writes; and
        with a fence or a flag, even that may be another launch's to write.
        """
        program = self._program
        functions = program.functions.values()
        declared = {var for f in functions for var in f.declarations.get("restrict", ())}
        nodes = walk(f for f in functions if ir.REPORTS not in f.declarations)
        effects = {n.name for n in nodes if isinstance(n, ir.Op) and effect_of(n)}
        if self._racing or effects & {"threadfence", "atomic-load"}:
            return set()
        if declared and effects:
            return declared.intersection(program.entry.params) - accesses(program).written
        return declared

    def check_sizes(self, dialect: Dialect) -> None:
        """Raises CompileError if the shared memory or the parameters pass the dialect's limits."""
        variables = {item.var: item.var.span for item in self._program.globals}
        variables |= {node.var: node.span for node in self._nodes if isinstance(node, ir.Let)}
        shared = {var: span for var, span in variables.items() if var.space == "shared"}
        what, hint = "shared memory of fixed size", "make the arrays smaller"
        _check_total(shared, limits.SHARED_BYTES, what, dialect, hint)
        params = {var: var.span for var in self._program.entry.params}
        _check_total(
            params, dialect.parameter_bytes, "parameters", dialect, "pass a pointer instead"
        )


def _check_total(
    spans: dict[ir.Var, Span], limit: int, what: str, dialect: Dialect, hint: str
) -> None:
    total = 0
    for var, span in spans.items():
        if isinstance(var.type, Array | Pointer):
            total = round_up(total, 8) + dialect.pointer_bytes + 16 * getattr(var.type, "rank", 0)
        else:
            total = round_up(total, getattr(var.type, "align", 1)) + getattr(var.type, "size", 0)
        if total > limit:
            message = (
                f"{var.name} brings the {what} to {total} bytes; {dialect.name} allows {limit}"
            )
            raise CompileError(message, span, hint)
