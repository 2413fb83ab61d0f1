"""Puts the prelude's maths functions in place of built-ins that a driver computes only roughly."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

from clcuda.lang.errors import CompileError
from clcuda.lang.frontend.namespace import library
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import op, with_functions
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.types import DOUBLE, FLOAT, REALS
from clcuda.lang.ir.walk import map_children, replace, walk
from clcuda.lang.passes.portable.needs import Abilities
from clcuda.lang.source import Span

# Declared by the functions that are added, in which every operation must be rounded as written.
EXACT = "%exact"
# Functions of floats that work in doubles, and the versions that do not.
_SINGLE = {
    f"{name}-float": f"{name}-single"
    for name in ("%%positive-power", "%%reduce-angle", "%hypot", "%ldexp", "%erfinv")
}


def with_own_maths(program: ir.Program, abilities: Abilities, kept: Container[str]) -> ir.Program:
    """`program` with no library built-in left, but those on floats that are to be `kept`."""
    made: dict[str, ir.Function] = {}
    lacks_doubles = "float64" in abilities.lacks

    def linked(name: str, home: ir.Program | None, blamed: Span) -> str:
        if lacks_doubles and name in _SINGLE:
            name, home = _SINGLE[name], None
        if (key := f"maths {name}") not in made:
            home = home or library(name)
            function = home.functions[name]
            if lacks_doubles and any(getattr(x, "type", None) == DOUBLE for x in walk(function)):
                hint = "this function works in float64; compute it on the host"
                raise CompileError(f"{abilities.device} has no float64", blamed, hint)
            body = visit(function, home, blamed).body
            made[key] = replace(function, name=key, body=body, declarations={EXACT: ()})
        return key

    def visit(node: Any, home: ir.Program | None, blamed: Span) -> Any:
        blamed = node.span if node.span.is_users else blamed
        node = map_children(node, lambda child: visit(child, home, blamed))
        match node:
            case ir.Call() if home:
                return replace(node, function=linked(node.function, home, blamed))
            case ir.Op(_, "expt", (base, ir.Const(_, 2))):
                return op("*", base, base, span=node.span)
            case ir.Op(kind, name, args) if kind in REALS and not (kind == FLOAT and name in kept):
                if BUILTINS[name].cpu == "library" or name in ("mod", "rem"):
                    return ir.Call(kind, linked(f"%{name}-{kind}", None, blamed), args, node.span)
        return node

    own = {key: visit(f, None, program.entry.span) for key, f in program.functions.items()}
    return with_functions(program, own | made)
