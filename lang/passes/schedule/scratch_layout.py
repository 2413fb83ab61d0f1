"""Whether passes with scratch should share a CPU's lanes, with their elements side by side.

If not, each pass has its scratch in one piece, along which its inner loops may go on the lanes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container

from clcuda.lang.analysis.alias import array_of, root_of, storage_of
from clcuda.lang.analysis.callgraph import closure
from clcuda.lang.analysis.variables import contains, variables_assigned, variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.walk import is_same, walk

_SHORT = 256  # bytes of one pass's scratch, which leave its inner loops too short for the lanes
_LONGEST = 1 << 18  # and past which those of a gang would be far from any cache


def most_bytes_side_by_side(loop: ir.Pfor, scratch: Container[ir.Var]) -> int:
    """The bytes of scratch for one pass up to which lanes across the passes are the better."""
    accesses = [x for x in walk(loop) if isinstance(x, ir.Index) and array_of(x) in scratch]
    if not _varying(loop).isdisjoint(variables_used([i for x in accesses for i in x.indices])):
        return 0  # every access would be a gather
    inner = [x for x in walk(loop) if isinstance(x, ir.Loop) and not contains(x.body, ir.Loop)]
    return _LONGEST if any(_is_recurrence(x, scratch) for x in inner) else _SHORT


def _varying(loop: ir.Pfor) -> set[ir.Var]:
    """The variables and arrays whose values may differ from pass to pass."""
    readers = defaultdict[ir.Var, set[ir.Var]](set)
    for node in walk(loop):
        if isinstance(node, ir.Let | ir.Assign):
            target = node.var if isinstance(node, ir.Let) else storage_of(node.place)
            sources, targets = variables_used(node), {target} if target else set()
        elif isinstance(node, ir.If | ir.Loop):
            sources, targets = variables_used(node.test), {*variables_assigned(node)}
        else:
            continue
        for source in sources:
            readers[source] |= targets
    return closure(loop.indices, readers.__getitem__)


def _is_recurrence(loop: ir.Loop, scratch: Container[ir.Var]) -> bool:
    """Whether it loads other elements of a scratch array than those that it stores."""
    places = [root_of(x.place) for x in walk(loop) if isinstance(x, ir.Assign)]
    stores = [x for x in places if isinstance(x, ir.Index) and array_of(x) in scratch]
    written = {array_of(x) for x in stores}
    accesses = (x for x in walk(loop) if isinstance(x, ir.Index) and array_of(x) in written)
    return not all(any(is_same(access, store) for store in stores) for access in accesses)
