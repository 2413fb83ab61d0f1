"""Refuses what a device lacks, brings a program into the form that WGSL allows, and prints it."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from clcuda.lang import limits
from clcuda.lang.analysis.alias import Memory as Storage
from clcuda.lang.analysis.effects import effect_of
from clcuda.lang.analysis.ranges import Interval, Intervals
from clcuda.lang.analysis.variables import contains
from clcuda.lang.codegen.wgsl.expressions import Expressions
from clcuda.lang.codegen.wgsl.operations import Operations
from clcuda.lang.codegen.wgsl.unit import Target, Unit
from clcuda.lang.errors import CompilerBug
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import ref, rewrite, with_bodies, with_entry
from clcuda.lang.ir.inlined import Shape
from clcuda.lang.ir.layout import size_of
from clcuda.lang.ir.rewriter import Code, Rewriter
from clcuda.lang.ir.types import (
    INT,
    LONG,
    NARROW_FLOATS,
    VOID,
    Array,
    FixedArray,
    Pointer,
    Struct,
    narrow_float_bits,
    round_up,
)
from clcuda.lang.ir.walk import replace
from clcuda.lang.passes.portable.entry import into_entry
from clcuda.lang.passes.portable.maths import EXACT, with_own_maths
from clcuda.lang.passes.portable.narrowing import narrowed
from clcuda.lang.passes.portable.needs import check_needs
from clcuda.lang.passes.portable.predication import predicated

SMALL = 1 << 30
_HEADER_BYTES = 20
_ALWAYS_ROUGH = ("__exp", "__divide")
_ROUGH = (*_ALWAYS_ROUGH, "exp", "exp2", "log", "log2", "sin", "cos")  # with fast maths


class Variant(NamedTuple):
    """What a module is fixed to, of the launches of its kernel."""

    block: Shape
    shared_bytes: int
    # For each array and global in turn, the number of its buffer. Those that share one must say so.
    buffers: tuple[int, ...]
    is_small: bool = False  # whether the threads along x, and all extents, are below `SMALL`
    small_longs: tuple[bool, ...] = ()  # the same of each long parameter's magnitude


class Shader(NamedTuple):
    """The entry is `main`. Its last binding is a uniform buffer, in words of four bytes.

    That holds a zero, the number of the dispatch's first block along x, and the grid's extents.
    Then comes each argument, in whole words: a value's bytes, or an array's offset, with the shape
    and the strides if it is shaped. The offset of each global comes last.
    """

    text: str
    bindings: list[tuple[int, bool]]  # each the number of a buffer, and whether it is written
    argument_bytes: int
    shared_bytes: int
    tables: bytes  # for the buffer whose number is `TABLES`


def emit(
    program: ir.Program, dense: frozenset[int], fast_math: bool, target: Target, variant: Variant
) -> Shader:
    """The WGSL for a void entry that holds no parallel loop, and whose guards are lowered."""
    with limits.deep_recursion():
        check_needs(program, target.abilities)
        program = into_entry(program, _needs_entry)
        body = rewrite(program.entry.body, lambda x: ir.Return() if isinstance(x, ir.Assert) else x)
        program = with_entry(program, body=narrowed(body, _intervals(program.entry, variant)))
        program = predicated(program, variant.block)
        program = with_own_maths(program, target.abilities, _ROUGH if fast_math else _ALWAYS_ROUGH)
        return _Printer(with_bodies(program, _Branches().body), target, variant).shader(
            dense, fast_math
        )


def _needs_entry(node: ir.Node) -> bool:
    return isinstance(node, ir.Assert) or effect_of(node) in ("warp", "barrier")


def _intervals(entry: ir.Function, variant: Variant) -> Intervals:
    most = SMALL if variant.is_small else INT.limits[1]
    given: dict[Any, Interval] = {}
    for axis, n in enumerate(variant.block):
        given["thread-idx", axis], given["block-dim", axis] = Interval(0, n - 1), Interval(n, n)
    if variant.is_small:
        given["block-idx", 0] = given["grid-dim", 0] = Interval(0, SMALL // variant.block[0])
    for var in entry.params:
        if isinstance(var.type, Array):
            given |= {(var, axis): Interval(0, most) for axis in range(var.type.rank)}
    longs = zip([x for x in entry.params if x.type == LONG], variant.small_longs, strict=False)
    return given | {var: Interval(-SMALL, SMALL) for var, is_small in longs if is_small}


class _Branches(Rewriter):
    """WGSL's `select` works out both arms, and takes no struct."""

    def select(self, node: ir.Select, test: ir.Expr, out: Code) -> Any:
        arms = node.then, node.otherwise
        if not (isinstance(node.type, Struct) or contains(arms, (ir.Index, ir.Call))):
            return super().select(node, test, out)
        choice = ref(ir.Var("choice", node.type))
        then, otherwise = (self.body((ir.Assign(choice, arm),)) for arm in arms)
        out += ir.Let(choice.var, None), ir.If(test, then, otherwise)
        return choice


class _Printer:
    def __init__(self, program: ir.Program, target: Target, variant: Variant) -> None:
        self._program, self._variant, self._unit = program, variant, Unit(target)
        self._globals = [item.var for item in program.globals]
        arrays = [x for x in program.entry.params if isinstance(x.type, Pointer | Array)]
        self._buffers = dict(zip([*arrays, *self._globals], variant.buffers, strict=True))
        self._values = Expressions(program, self._unit, self._buffers, variant.shared_bytes)
        self._code, self._memory = self._values.code, self._values.memory
        self._arguments = self._memory.region("arguments", "arguments", "uniform", _HEADER_BYTES)

    def shader(self, dense: frozenset[int], fast_math: bool) -> Shader:
        values, entry = self._values, self._program.entry
        lines: list[str] = []
        start = [*self._start(dense)]
        for key, function in self._program.functions.items():
            values.operations = Operations(self._unit, fast_math, EXACT in function.declarations)
            if function is entry:
                lines += (
                    f"@compute @workgroup_size{self._variant.block}",
                    "fn main(",
                    "    @builtin(local_invocation_id) thread: vec3u,",
                    "    @builtin(local_invocation_index) number: u32,",
                    "    @builtin(workgroup_id) block: vec3u,",
                    ") {",
                    *_indented(start),
                    *_indented(self._body(entry.body)),
                    "}\n",
                )
            else:
                lines += self._function(key, function)
        self._unit.declarations += [
            "var<private> thread_idx: vec3i;",
            "var<private> block_idx: vec3i;",
            "var<private> lane: i32;",
        ]
        regions = self._memory.regions
        bound = {n: x for n, x in regions.items() if isinstance(n, int) and x.uses}
        self._memory.finish([*bound.values(), self._arguments])
        shared = [x.nbytes for x in regions.values() if x.space == "workgroup" and x.uses]
        return Shader(
            self._unit.text("\n".join(lines)),
            [(number, region.is_written) for number, region in bound.items()],
            round_up(self._arguments.nbytes, 16),
            sum(round_up(nbytes, 16) for nbytes in shared),
            b"".join(map(_table, values.tables)),
        )

    def _argument(self, kind: Any, at: int | None = None) -> str:
        """Reads the arguments' next value, or one of their header."""
        if at is None:
            at = self._arguments.nbytes
            self._arguments.nbytes += round_up(kind.size, 4)
        return self._memory.load((self._arguments,), kind, f"vec2u({at}u, 0u)")

    def _start(self, dense: frozenset[int]) -> Iterator[str]:
        values = self._values
        yield f"unknown_zero = u32({self._argument(INT, 0)});"
        yield "thread_idx = vec3i(thread);"
        yield f"block_idx = vec3i(block) + vec3i({self._argument(INT, 4)}, 0, 0);"
        yield "lane = i32(number % 32u);"
        for axis, letter in enumerate("xyz"):
            values.fixed["thread-idx", axis] = f"thread_idx.{letter}"
            values.fixed["block-idx", axis] = f"block_idx.{letter}"
            values.fixed["block-dim", axis] = f"same_i32({self._variant.block[axis]})"
            values.fixed["grid-dim", axis] = self._argument(INT, 8 + 4 * axis)
        for position, var in enumerate(self._program.entry.params):
            kind = var.type
            if isinstance(kind, Pointer | Array):
                number = values.buffer(self._buffers[var]).number
                value = f"vec2u(u32({self._argument(INT)}), {number}u)"
            else:
                value = self._argument(kind)
            if isinstance(kind, Array):
                layout = [self._argument(INT) for _ in range(2 * kind.rank)]
                if position in dense and kind.rank:
                    values.fixed[var, kind.rank - 1] = layout[-1] = f"{kind.element.size}i"
                value = f"{self._unit.spell(kind)}({', '.join([value, *layout])})"
            yield self._declaration(var, value)
        for var in self._globals:
            values.fixed[var] = f"u32({self._argument(INT)})"

    def _function(self, key: str, function: ir.Function) -> Iterator[str]:
        unit, given = self._unit, [replace(var) for var in function.params]
        listed = ", ".join(f"{self._values.name(x)}: {unit.spell(x.type)}" for x in given)
        arrow = "" if function.result == VOID else f" -> {unit.spell(function.result)}"
        yield f"fn {unit.name(('function', key), key)}({listed}){arrow} {{"
        yield from _indented(map(self._declaration, function.params, map(self._values.name, given)))
        yield from _indented(self._body(function.body))
        if arrow and not (function.body and isinstance(function.body[-1], ir.Return)):
            yield f"    return {unit.spell(function.result)}();"
        yield "}\n"

    def _declaration(self, var: ir.Var, value: str | None) -> str:
        values, kind = self._values, self._unit.spell(var.type)
        if not values.is_in_memory(var):
            return f"var {values.name(var)}: {kind} = {value or f'{kind}()'};"
        if value or not (var.space == "shared" or isinstance(var.type, FixedArray)):
            return values.assignment(ref(var), value or f"{kind}()")
        if var.space == "shared":
            return f"// {values.name(var)} is shared"
        clear = self._memory.access((values.region(Storage(var)),), "put", 4, "vec2u(at, 0u)", "0u")
        return f"for (var at = 0u; at < {size_of(var.type)}u; at += 4u) {{ {clear}; }}"

    def _body(self, body: ir.Body) -> Iterator[str]:
        for node in body:
            yield from self._statement(node)
            if isinstance(node, ir.Return | ir.Break | ir.Continue):
                break

    def _statement(self, node: ir.Stmt) -> Iterator[str]:
        match node:
            case ir.Let(var, value):
                yield self._declaration(var, self._code(value) if value else None)
            case ir.Assign(place, value):
                yield self._values.assignment(place, self._code(value))
            case ir.Eval(ir.Op(_, "syncthreads")):
                yield "storageBarrier(); workgroupBarrier();"
            case ir.Eval(value):
                yield f"{'_ = ' * (value.type != VOID)}{self._code(value)};"
            case ir.If():
                opening, otherwise = "if", (node,)
                while len(otherwise) == 1 and isinstance(branch := otherwise[0], ir.If):
                    yield f"{opening} {self._code(branch.test)} {{"
                    yield from _indented(self._body(branch.then))
                    opening, otherwise = "} else if", branch.otherwise  # type: ignore[assignment]
                yield from ("} else {", *_indented(self._body(otherwise))) if otherwise else ()
                yield "}"
            case ir.Loop():
                yield from self._loop(node)
            case ir.Break() | ir.Continue():
                yield f"{type(node).__name__.lower()};"
            case ir.Return(value):
                yield f"return {self._code(value)};" if value else "return;"
            case _:
                raise CompilerBug(f"the WGSL printer has no rule for {type(node).__name__}")

    def _loop(self, node: ir.Loop) -> Iterator[str]:
        inside = [f"if !{self._code(node.test)} {{ break; }}", *self._body(node.body)]
        step = [*_indented(self._body(node.step))]
        if contains(node.step, ir.Return):  # which `continuing` may not hold
            again = self._unit.name(object(), "again")
            yield f"var {again} = false;"
            inside = [f"if {again} {{", *step, "}", f"{again} = true;", *inside]
        elif step:
            inside += "continuing {", *step, "}"
        yield from ("loop {", *_indented(inside), "}")


def _indented(lines: Any) -> Iterator[str]:
    return (f"    {line}" for line in lines)


def _table(key: tuple[Any, ...]) -> bytes:
    kind, *values = key
    if kind in NARROW_FLOATS:
        values = [narrow_float_bits(kind, value) for value in values]
    if kind.kind == "float" and kind.size > 2:
        data = struct.pack(f"<{len(values)}{'d' if kind.size == 8 else 'f'}", *values)
    else:
        data = b"".join((x % (1 << kind.bits)).to_bytes(kind.size, "little") for x in values)
    return data.ljust(round_up(len(data), 8), b"\0")
