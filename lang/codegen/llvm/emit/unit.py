"""What all the functions of one compiled kernel share: sites, scratch memory and regions."""

from __future__ import annotations

from clcuda.lang.analysis.usage import Usage
from clcuda.lang.codegen.llvm.analysis.layout import Layout
from clcuda.lang.codegen.llvm.builder import Module, constants
from clcuda.lang.codegen.llvm.emit.values import element_of
from clcuda.lang.codegen.llvm.runtime import abi
from clcuda.lang.codegen.llvm.runtime.abi import Kind, Scratch, Site
from clcuda.lang.codegen.llvm.target import CACHE_LINE, Target
from clcuda.lang.errors import CompileError
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.inlined import Routine
from clcuda.lang.ir.layout import size_of
from clcuda.lang.ir.types import FixedArray, Scalar, round_up
from clcuda.lang.limits import LOCAL_BYTES
from clcuda.lang.source import Span

_DUPLICATED_NODES = 1200


class Unit:
    def __init__(
        self,
        program: ir.Program,
        kernel: Routine,
        usage: Usage,
        layout: Layout,
        target: Target,
        *,
        dense: frozenset[int],
        fast_math: bool,
        copied_nodes: int = 0,
    ) -> None:
        self.module = Module()
        self.usage = usage
        self.layout = layout
        self.target = target
        self.fast_math = fast_math
        self.dense = {kernel.params[position] for position in dense}
        declared, own = (
            program.entry.declarations,
            dict(zip(program.entry.params, kernel.params, strict=False)),
        )
        facts = declared.get(ir.STRIDES, ())
        self.strides: dict[tuple[ir.Var, int], int] = {
            (own[facts[at]], facts[at + 1]): facts[at + 2] for at in range(0, len(facts), 3)
        }
        self.is_one_gang = ir.ONE_GANG in declared
        self.is_compact = ir.COMPACT in declared
        self._are_distinct = ir.DISTINCT in declared
        self.sites: list[Site] = []
        self.notes: dict[tuple[Span, str], None] = {}  # what is slow, for the user
        self.scratch_bytes = 0
        self.scratch_regions: list[Scratch] = []
        self.uses_regions = False
        self.has_barriers = False
        self.has_interior = False
        self.launch_shared = False
        self.striped = False  # whether atomics take spin locks in place of locked instructions
        self._offsets: dict[ir.Var, int] = {}
        self._tables: dict[tuple[ir.Number, ...], str] = {}
        self._spare_nodes = _DUPLICATED_NODES + copied_nodes

        # The host's regions are numbered from 1 in the order of the arguments; ours follow.
        hosted = [*kernel.params, *(g.var for g in program.globals if g.var.space == "global")]
        self._regions = {var: 1 + position for position, var in enumerate(hosted)}
        self._first_scratch_region = 1 + len(hosted)
        self.words: dict[ir.Var, int] = {}
        word: int = abi.Request.ARGUMENTS
        for var in hosted:
            self.words[var] = word
            word += abi.words(var.type) if var in usage.parameters else 2

    def alias_tag(self, array: ir.Var) -> str:
        """What tells LLVM that an argument's accesses touch no other argument that has a tag."""
        if not self._are_distinct or array not in self.usage.parameters:
            return ""
        kind = f'!{{!"argument {self.words[array]}", !{{!"arguments"}}, i64 0}}'
        return f", !tbaa !{{{kind}, {kind}, i64 0}}"

    def site(self, site: Site) -> int:
        self.sites.append(site)
        return len(self.sites) - 1

    def may_duplicate(self, nodes: int) -> bool:
        """Whether this much code may be written twice. The allowance bounds the compile time."""
        self._spare_nodes -= nodes if (allowed := nodes <= self._spare_nodes) else 0
        return allowed

    def allocate(self, size: int) -> int:
        offset = self.scratch_bytes
        self.scratch_bytes += round_up(size, CACHE_LINE)
        return offset

    def private_bytes(self, var: ir.Var) -> int:
        """A gang's share of a local that lives in memory."""
        size = size_of(var.type)
        if size > LOCAL_BYTES:
            raise CompileError(f"{var.name} passes the limit of 512 KiB for a thread", var.span)
        return size * self.layout.lanes

    def offset(self, var: ir.Var, copies: int) -> int:
        """Where a variable lies in scratch memory. Shared memory sized at launch lies last."""
        if var not in self._offsets:
            size = self.private_bytes(var) * copies if var.space == "local" else size_of(var.type)
            self._offsets[var] = self.allocate(size)
        return self._offsets[var]

    def region(self, var: ir.Var, copies: int, per_gang: bool) -> int:
        """The number of a variable's region; a recursive function's has one for each depth."""
        self.uses_regions = True
        if var not in self._regions:
            self._regions[var] = self._first_scratch_region + len(self.scratch_regions)
            offset, size = self.offset(var, copies), size_of(var.type)
            if var.space == "shared":
                self.scratch_regions.append(Scratch(var.name, offset, size or None, Kind.SHARED))
            else:
                step = self.private_bytes(var)
                self.scratch_regions += [
                    Scratch(var.name, offset + depth * step, size, Kind.PRIVATE, step * per_gang)
                    for depth in range(1 if per_gang else copies)
                ]
        return self._regions[var]

    def table(self, table: ir.Table) -> str:
        assert isinstance(table.type, FixedArray) and isinstance(table.type.element, Scalar)
        if table.values not in self._tables:
            name = self._tables[table.values] = f"@table{len(self._tables)}"
            items = constants(element_of(table.type.element), table.values)
            self.module.parts[name] = (
                f"{name} = private constant [{items.lanes} x {items.element}] [{items.name[1:-1]}]"
            )
        return self._tables[table.values]
