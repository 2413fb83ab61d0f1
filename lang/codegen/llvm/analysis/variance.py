"""Uniformity on the CPU, where lanes run in step and the layout of threads over them is known."""

from __future__ import annotations

from clcuda.lang.analysis.alias import root_of
from clcuda.lang.analysis.uniformity import Uniformity
from clcuda.lang.analysis.usage import Usage
from clcuda.lang.analysis.variance import LOADED, UNIFORM, VARYING, Level, Variance, of_any
from clcuda.lang.codegen.llvm.analysis.layout import Layout
from clcuda.lang.codegen.llvm.analysis.nodes import LaneExtreme
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.inlined import Routine
from clcuda.lang.ir.types import is_float
from clcuda.lang.ir.walk import children
from clcuda.lang.limits import BLOCK_THREADS

_LAST_THREAD = BLOCK_THREADS - 1


class Variances(Uniformity):
    masks_loops = True

    def __init__(self, routine: Routine, usage: Usage, layout: Layout) -> None:
        self._usage = usage
        self._layout = layout
        self.length = layout.length
        given = {var: UNIFORM if var in usage.parameters else LOADED for var in routine.params}
        super().__init__(routine, given=given)

    def in_memory(self, var: ir.Var) -> bool:
        return self._usage.in_memory(var)

    def derive(self, node: ir.Node) -> Variance:
        found = self._special(node) or super().derive(node)
        if found.level == Level.LANE and self._layout.lanes == 1:
            return Variance(Level.GANG)
        if found.level == Level.ROW and not found.stride and self._layout.segments == 1:
            return found._replace(level=Level.GANG)
        return found

    def _special(self, node: ir.Node) -> Variance | None:
        usage = self._usage
        match node:
            case ir.Ref(_, var):
                return LOADED if var in usage.private else self.variables.get(var, UNIFORM)
            case ir.Coordinate(_, "thread-idx", axis) if not self._layout.linear:
                return self._counting() if axis == 0 else Variance(Level.ROW, most=_LAST_THREAD)
            case ir.Cast(_, value) if is_float(value.type) and self.of(value).level == Level.LANE:
                return LOADED  # as an index, it is no likelier than data to count with the lanes
            case LaneExtreme():
                return Variance(Level.GANG)
            case ir.Op(_, "lane-id"):
                return self._counting()
            case ir.Op(_, "%run-start", (value, ir.Const(_, most))):
                found = self.of(value)
                is_run = found.level == Level.ROW and found.stride == 1 and self.length <= most
                return Variance(Level.ROW, align=found.align) if is_run else found
            case ir.Op(_, "shfl", (_, lane)) if not self.varies(lane):
                return Variance(Level.GANG)
            case ir.AcrossLanes():
                return Variance(Level.GANG)
            case ir.Select(_, test, then, otherwise) if self.of(test).level == Level.ROW:
                if usage.of_body((then, otherwise)).touches_memory:
                    return self.of(then).join(self.of(otherwise)).at_least(Level.LANE)
            case ir.Address(_, place):
                return self._of_address(root_of(place))
            case ir.Index(_, base):
                if not usage.is_direct(base) and (usage.private_escapes or self.varies(base)):
                    return LOADED
                found = of_any([self.of(child) for child in children(node)])
                return LOADED if found.level == Level.LANE else found
        return None

    def _of_address(self, place: ir.Node) -> Variance:
        """A pointer to private memory is the same in each lane, as the lanes are interleaved."""
        if not isinstance(place, ir.Index):
            return UNIFORM
        parts = place.indices if self._usage.is_direct(place.base) else children(place)
        found = of_any([self.of(part) for part in parts])
        return found if found.level <= Level.GANG else VARYING

    def _counting(self) -> Variance:
        return Variance(Level.ROW, int(self.length > 1), self.length, _LAST_THREAD)
