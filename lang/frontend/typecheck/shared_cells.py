"""Holds the cells of a sparse container to the rules for an array's elements.

A cell's position comes from a table that the loop itself may change, so neither a proof nor a test
before the loop can tell from it which passes meet. The marked indices are judged in its place.
Where an array would get a test, the loop runs in order.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from typing import Any

from clcuda.lang.analysis.affine import Affine
from clcuda.lang.analysis.alias import Memory, racing_memory
from clcuda.lang.analysis.hazards import IDEMPOTENT, contested_writes
from clcuda.lang.analysis.ownership import Ownership
from clcuda.lang.analysis.references import LoopReferences, Reference, parallel_references
from clcuda.lang.analysis.terms import UNTRACED, sources_of, term_of
from clcuda.lang.analysis.witnesses import terms_under
from clcuda.lang.frontend.typecheck.generic.cell_marks import CELL, CELL_INDEX, CELL_TEST, mark_of
from clcuda.lang.frontend.typecheck.parallel import as_one_pass
from clcuda.lang.frontend.typecheck.shared_writes import refuse_dependences
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import FALSE, cast, field, ref, rewrite, with_bodies
from clcuda.lang.ir.types import LONG, Struct
from clcuda.lang.ir.walk import children, map_children, replace

Loop = ir.Pfor | ir.Preduce


def settle_shared_cells(program: ir.Program) -> ir.Program:
    """The updates of `program` that can be atomic already are."""
    names: dict[ir.Var, ir.Var] = {}  # from a loop's first index in the model to that in `program`
    model = with_bodies(program, lambda body: rewrite(body, lambda node: _modelled(node, names)))
    may_race, serial = racing_memory(model), set[ir.Var]()
    for loop in parallel_references(model):
        by_memory, ownership = defaultdict[Memory, list[Reference]](list), Ownership(loop)
        cells = [_by_indices(x) for x in loop.references]
        loop = loop._replace(
            references=[x or y for x, y in zip(cells, loop.references, strict=True)]
        )
        for cell in cells:
            if cell and not may_race(cell.memory):
                by_memory[cell.memory] += _by_field(cell, loop)
        for references in by_memory.values():
            atomics = {x.node for x in references if x.use == "atomic"}
            refuse_dependences(loop, ownership, references, atomics)
            if _needs_order(loop, ownership, references):
                serial.add(names[loop.loop.indices[0]])

    def ordered(node: ir.Node) -> Any:
        return as_one_pass(node) if isinstance(node, Loop) and node.indices[0] in serial else node

    return with_bodies(program, lambda body: rewrite(body, ordered)) if serial else program


def _modelled(node: Any, names: dict[ir.Var, ir.Var]) -> Any:
    """For analysis only: a position is its indices, and a loop over cells counts through them."""
    if mark := mark_of(node):
        cell = ir.Make(node.type, node.args[1:], node.span)
        return {CELL: cell, CELL_TEST: FALSE}.get(mark, node)
    if isinstance(node, ir.If) and node.test is FALSE:
        return node.otherwise
    if isinstance(node, ir.Index) and isinstance(node.indices[0], ir.Make):
        return replace(node, span=node.indices[0].span)
    if not isinstance(node, Loop):
        return node
    marks: dict[Any, Any] = {x: x.args[1:] for x in _own_marks(node)}
    if not marks:
        names[node.indices[0]] = node.indices[0]
        return node
    _, rank = next(iter(marks.values()))
    indices, extents = ([ir.Var(name, LONG) for _ in range(rank.value)] for name in ("i", "extent"))
    names[indices[0]] = node.indices[0]

    def visit(x: Any) -> Any:
        return (
            cast(x.type, ref(indices[marks[x][0].value])) if x in marks else map_children(x, visit)
        )

    loop = map_children(node, visit)
    body = *(ir.Let(index, None) for index in node.indices), *loop.body
    loop = replace(loop, indices=tuple(indices), extents=tuple(map(ref, extents)), body=body)
    return [*(ir.Let(extent, None) for extent in extents), loop]


def _own_marks(node: ir.Node) -> Iterator[Any]:
    """Those in a serial loop are that loop's, as when one loop over cells stands in another."""
    if mark_of(node) == CELL_INDEX:
        yield node
    elif not isinstance(node, ir.Loop):
        for child in children(node):
            yield from _own_marks(child)


def _by_indices(reference: Reference) -> Reference | None:
    term = term_of(reference.indices[0]) if len(reference.indices) == 1 else None
    return (
        reference._replace(indices=term.operands, shape=())
        if term and term.name == "Make"
        else None
    )


def _by_field(cell: Reference, loop: LoopReferences) -> list[Reference]:
    """A read copies the whole cell, of which only some fields may bear on what the loop writes."""
    if cell.use != "read" or not isinstance(cell.place.type, Struct):
        return [cell]
    writers = [x for x in loop.references if x.use != "read"]
    values = [x.value for x in writers if x.value]
    tests = [test for x in writers for test, _ in x.scope.guards]
    found = terms_under(*values, *tests, *(index for x in writers for index in x.indices))
    uses = [term for term in found if cell.old in term.operands]
    if cell.old in values or UNTRACED in sources_of(values) or any(x.name != "Field" for x in uses):
        return [cell]
    return [cell._replace(place=field(cell.place, x.label[0]), old=Affine.of_term(x)) for x in uses]


def _needs_order(loop: LoopReferences, ownership: Ownership, references: list[Reference]) -> bool:
    if any(contested_writes(loop, references, ownership)):
        return True
    writers = [
        x for x in references if x.use != "read" and getattr(x.node, "name", "") not in IDEMPOTENT
    ]
    # Where cells lie a constant step apart, a dependence would have been demonstrated.
    return any(
        any(
            (ours - theirs).value is None for ours, theirs in zip(x.indices, y.indices, strict=True)
        )
        and ownership.may_meet(x, y)
        for x, y in product(writers, [x for x in references if x.use == "read"])
    )
