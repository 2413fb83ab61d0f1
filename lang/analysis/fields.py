"""Which fields of an element a parallel loop really uses, where it copies the whole of it."""

from __future__ import annotations

from collections.abc import Iterator

from clcuda.lang.analysis.references import LoopReferences, Reference
from clcuda.lang.analysis.terms import term_of
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.layout import field_path
from clcuda.lang.ir.types import Struct, Vector
from clcuda.lang.ir.walk import children, variable_of, walk

Path = tuple[str, ...]
_SOME: Path = ("",)  # fields that cannot be told, which are taken to overlap only the whole


def share_a_field(loop: LoopReferences, writer: Reference, other: Reference) -> bool:
    ours, theirs = ({x.fields + path for path in _parts(loop, x)} for x in (writer, other))
    return any(a[: len(b)] == b[: len(a)] for a in ours for b in theirs)


def _parts(loop: LoopReferences, reference: Reference) -> set[Path]:
    """The parts of its place that a read's value is used for, or that a store changes."""
    kind = reference.place.type
    if not isinstance(kind, Struct) or reference.use == "atomic":
        return {()}
    unknown = () if isinstance(kind, Vector) else _SOME
    lets = [node for node in walk(loop.loop) if isinstance(node, ir.Let)]
    if not isinstance(reference.node, ir.Assign):
        copies = _copies(lets, {reference.node})
        return set(_uses(loop.loop, copies, unknown)) if copies else {unknown}
    reads = {x.node for x in loop.references if x.use == "read" and x.old == reference.old}
    copies = _copies(lets, reads)
    if isinstance(reference.node.value, ir.Ref) and reference.node.value.var in copies:
        places = [x.place for x in walk(loop.loop) if isinstance(x, ir.Assign | ir.Address)]
        return {field_path(x) or unknown for x in places if variable_of(x) in copies}
    stored = reference.value and term_of(reference.value)
    if not stored or stored.name in ("Untraced", "Select"):
        return {unknown}
    parts = map(term_of, stored.operands)
    kept = {x.label[0] for x in parts if x and x.name == "Field" and x.operands == (reference.old,)}
    return {(name,) for name, _ in kind.fields if name not in kept}


def _copies(lets: list[ir.Let], values: set[ir.Expr | ir.Assign]) -> set[ir.Var]:
    found = set[ir.Var]()
    for let in lets:
        if let.value in values or (isinstance(let.value, ir.Ref) and let.value.var in found):
            found.add(let.var)
    return found


def _uses(node: ir.Node, copies: set[ir.Var], unknown: Path) -> Iterator[Path]:
    if isinstance(node, ir.Field | ir.Ref) and variable_of(node) in copies:
        yield field_path(node) or unknown
    elif not (isinstance(node, ir.Let) and node.var in copies):
        for child in children(node):
            yield from _uses(child, copies, unknown)
