"""The C for atomics, and for the accesses that no cache or register may hold back."""

from __future__ import annotations

from collections.abc import Sequence

from clcuda.lang.codegen.c.code import Code, call
from clcuda.lang.codegen.c.unit import Unit
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.types import (
    DOUBLE,
    FLOAT,
    HALF,
    LONG,
    UINT16,
    ULONG,
    VOID,
    Pointer,
    Storable,
    Struct,
    Type,
)

_WORD = "(unsigned long long *)p"
# The overloads that CUDA lacks, in terms of those that it has.
_MISSING: dict[tuple[str, Type], str] = {
    ("atomic-add", LONG): f"atomicAdd({_WORD}, (unsigned long long)a)",
    ("atomic-sub", LONG): f"atomicAdd({_WORD}, -(unsigned long long)a)",
    **{("atomic-sub", kind): "atomicAdd(p, -a)" for kind in (ULONG, FLOAT, DOUBLE)},
    ("atomic-exch", LONG): f"atomicExch({_WORD}, (unsigned long long)a)",
    ("atomic-exch", DOUBLE): (
        f"__longlong_as_double(atomicExch({_WORD}, (unsigned long long)__double_as_longlong(a)))"
    ),
    ("atomic-cas", LONG): f"atomicCAS({_WORD}, (unsigned long long)a, (unsigned long long)b)",
}
_UPDATES = {
    "atomic-add": "old + a",
    "atomic-sub": "old - a",
    "atomic-min": "min(old, a)",
    "atomic-max": "max(old, a)",
    "atomic-and": "old & a",
    "atomic-or": "old | a",
    "atomic-xor": "old ^ a",
    "atomic-inc": "old >= a ? 0 : old + 1",
    "atomic-dec": "old == 0 || old > a ? a : old - 1",
    "atomic-exch": "a",
    "atomic-cas": "old == a ? b : old",
}


def load_uncached(unit: Unit, kind: Storable, pointer: Code) -> Code:
    """A load that memory serves each time. C++ copies no volatile struct, so it goes by fields."""
    if parts := _parts(unit, kind):
        loads = (load_uncached(unit, part, Code(f"&p->{name}")).text for name, part in parts)
        value = f"{{{', '.join(loads)}}}"
    else:
        value = f"*({unit.spell(kind)} volatile *)p"
    return call(
        unit.helper(kind, "load_uncached", {"p": Pointer(kind)}, f"return {value};"), pointer
    )


def store_uncached(unit: Unit, kind: Storable, pointer: Code, value: Code) -> Code:
    body = [
        store_uncached(unit, part, Code(f"&p->{name}"), Code(f"a.{name}")).text + ";"
        for name, part in _parts(unit, kind)
    ] or [f"*({unit.spell(kind)} volatile *)p = a;"]
    params: dict[str, Type] = {"p": Pointer(kind), "a": kind}
    return call(unit.helper(VOID, "store_uncached", params, *body), pointer, value)


def _parts(unit: Unit, kind: Storable) -> list[tuple[str, Storable]]:
    if isinstance(kind, Struct):
        return [(unit.field(kind, name), part) for name, part in kind.fields]
    return [("bits", UINT16)] if kind == HALF else []


def atomic(unit: Unit, op: ir.Op, args: Sequence[Code], may_be_local: bool) -> Code:
    """The GPU has no atomics on a thread's own variables, which need none."""
    pointer = op.args[0].type
    assert isinstance(pointer, Pointer)
    if op.name == "atomic-load":
        return load_uncached(unit, pointer.element, *args)
    if op.name == "atomic-store":
        return store_uncached(unit, pointer.element, *args)
    params: dict[str, Type] = {"p": pointer, **dict.fromkeys("ab"[: len(args) - 1], op.type)}
    name, own_name = BUILTINS[op.name].cuda, op.name.replace("-", "_")
    if (op.name, op.type) in _MISSING:
        name = unit.helper(op.type, own_name, params, f"return {_MISSING[op.name, op.type]};")
    if may_be_local:
        body = (
            "if (__isLocal(p)) {",
            f"    {unit.spell(op.type)} old = *p;",
            f"    *p = {_UPDATES[op.name]};",
            "    return old;",
            "}",
            'asm("mov.b64 %0, %0;" : "+l"(p));  // or the compiler warns of the case above',
            f"return {name}({', '.join(params)});",
        )
        name = unit.helper(op.type, f"{own_name}_anywhere", params, *body)
    return call(name, *args)
