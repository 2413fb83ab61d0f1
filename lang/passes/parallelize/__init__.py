"""Makes sequential loop nests parallel, where no dependence forbids it."""

from __future__ import annotations

from clcuda.lang.analysis.effects import is_parallel
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import with_entry
from clcuda.lang.passes.schedule.whole_arrays import with_array_operations
from clcuda.lang.source import Span


def is_requested(program: ir.Program) -> bool:
    """The declaration counts on the entry alone: only there can overlaps be seen at launch."""
    return "parallelize" in program.entry.declarations


def parallelized(program: ir.Program, keeps_tiles: bool = False) -> ir.Program:
    """An equivalent program, provided that no written argument overlaps another or itself."""
    if not is_requested(program):
        return with_array_operations(program, keeps_tiles)
    from clcuda.lang.passes.parallelize.placement import Placement  # slow to import

    made = Placement(program).program
    made = sequential(program) if made is program else _without(made, "parallelize")
    return with_array_operations(made, keeps_tiles)


def sequential(program: ir.Program) -> ir.Program:
    """The program as it was written. A declared block is for parallel loops, not for its body."""
    return _without(program, "parallelize", *(() if is_parallel(program) else ("block-dim",)))


def _without(program: ir.Program, *heads: str) -> ir.Program:
    kept = {head: items for head, items in program.entry.declarations.items() if head not in heads}
    return with_entry(program, declarations=kept)


def explain(program: ir.Program) -> list[tuple[Span, str]]:
    """What `parallelized` does with each loop, in source order."""
    if not is_requested(program):
        return []
    from clcuda.lang.passes.parallelize.placement import Placement

    return Placement(program).explanations()
