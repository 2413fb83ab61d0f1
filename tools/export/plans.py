"""A kernel's plan as a C function that makes its launches."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count

from clcuda.api.devices.packing import inputs_of
from clcuda.api.launch.launcher import with_declarations
from clcuda.api.launch.routine import Routine
from clcuda.lang.analysis.effects import has_inner_loops
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import pointer_to
from clcuda.lang.ir.layout import size_of
from clcuda.lang.ir.types import Array, FixedArray
from clcuda.lang.passes.schedule import pfor, preduce, scratch
from clcuda.lang.passes.schedule.layout import Layout
from clcuda.lang.passes.schedule.outline import outline
from clcuda.lang.passes.schedule.plan import (
    ON_HOST,
    Branch,
    Jump,
    Outlined,
    Parallel,
    Repeat,
    Serial,
    Set,
    Steps,
)
from clcuda.tools.export.c_syntax import Spelling, Unexportable, braces
from clcuda.tools.export.examples import Example
from clcuda.tools.export.expressions import Expressions
from clcuda.tools.export.instruction_sets import Processor
from clcuda.tools.export.nests import NestWriter
from clcuda.tools.export.programs import Programs

_LARGE = 4096
_MULTIPROCESSORS = 128  # as on a large GPU
_NARROW = 16  # a pfor whose last extent is at most this has blocks of its own


class PlanWriter:
    """Writes the body of `plan(run, operands, result)`."""

    def __init__(
        self,
        routine: Routine,
        programs: Programs,
        spelling: Spelling,
        likes: Sequence[Sequence[str]],
    ) -> None:
        """`likes` describe the arguments that loop nests are tuned for, beside large ones."""
        self._routine = routine
        self._plan = routine.runner.plan
        self._programs = programs
        self._spelling = spelling
        self._c = Expressions(self._plan, spelling)
        params = self._plan.program.entry.params
        self._examples = [*(Example(params, texts) for texts in likes), Example(params)]
        self._labels = count()
        self._later: dict[ir.Preduce, str] = {}
        self._loops: list[int] = []
        self._jumped_to: set[str] = set()

    def body(self) -> list[str]:
        c, start = self._c, []
        for at, var in enumerate(inputs_of(self._plan.program)):
            start.append(f"memcpy(&{c.name(var)}, operands[{at}], sizeof {c.name(var)});")
        for var in sorted(self._plan.cells, key=lambda cell: (cell.span.start, cell.name)):
            shape, element = (1,), var.type
            if isinstance(var.type, FixedArray):
                shape, element = var.type.shape, var.type.element  # type: ignore[assignment]
            self._programs.most_axes = max(self._programs.most_axes, len(shape))
            view = f"(View){{.rank = {len(shape)}, .shape = {braces(shape)}}}"
            start.append(f"{c.name(var)} = rt_cell(run, {view}, {getattr(element, 'size', 0)});")
        steps = self._steps(self._plan.steps)
        if ON_HOST in c.variables:
            start.append(f"{c.name(ON_HOST)} = run->device == RT_CPU;")
        if scratch.GROUPS in c.variables:
            counts = (
                f"{scratch.GROUPS_A_CORE}, {_MULTIPROCESSORS * scratch.GROUPS_A_MULTIPROCESSOR}"
            )
            start.append(f"{c.name(scratch.GROUPS)} = rt_groups(run, {counts});")
        declared = [f"{c.type_of(v)} {n} = {{0}}; (void){n};" for v, n in c.variables.items()]
        return [*declared, *start, *steps]

    def _steps(self, steps: Steps) -> list[str]:
        c, lines = self._c, []
        for step in steps:
            if isinstance(step, Set):
                for example in self._examples:
                    example.assign(step.var, step.value)
            match step:
                case Set(var=var, value=ir.Allocate(Array(element, rank), extents)):
                    self._programs.most_axes = max(self._programs.most_axes, rank)
                    view = f"(View){{.rank = {rank}, .shape = {braces(map(c, extents))}}}"
                    lines.append(f"rt_scratch(run, &{c.name(var)}, {view}, {element.size});")
                case Set(var=var, value=None):
                    rank = getattr(var.type, "rank", 1)
                    lines.append(f"{c.name(var)} = (View){{.rank = {rank}}};")
                case Set(var=var, value=value) if value:
                    lines.append(f"{c.name(var)} = {c(value)};")
                case Serial():
                    lines.append(self._one_thread(outline(self._plan, step.body)))
                case Parallel(loop=loop):
                    sizes = f"const int64_t extents[] = {braces(map(c, loop.extents))};"
                    body = self._pfor(loop) if isinstance(loop, ir.Pfor) else self._preduce(loop)
                    body = self._unless_tuned(loop, body)
                    lines += ["{", *_indented([sizes, *body]), "}"]
                case Branch():
                    lines += [f"if ((bool){c(step.test)}) {{", *_indented(self._steps(step.then))]
                    lines += ["} else {", *_indented(self._steps(step.otherwise)), "}"]
                case Repeat():
                    lines += self._repeat(step)
                case Jump(kind="return", value=value) if value:
                    type_ = self._spelling.type(value.type)
                    lines.append(f"{{ {type_} value = {c(value)};")
                    lines.append("  if (result) memcpy(result, &value, sizeof value);")
                    lines.append("  return; }")
                case Jump(kind="continue"):
                    self._jumped_to.add(label := f"next{self._loops[-1]}")
                    lines.append(f"goto {label};")
                case Jump():
                    lines.append(f"{step.kind};")
                case _:
                    raise Unexportable(f"a step of its plan, {step}, has no form in C")
        return lines

    def _repeat(self, loop: Repeat) -> list[str]:
        self._loops.append(next(self._labels))
        body = self._steps(loop.body)
        if (label := f"next{self._loops.pop()}") in self._jumped_to:
            body.append(f"{label}:;")
        return ["while (!run->status) {", *_indented(body + self._steps(loop.step)), "}"]

    def _program(self, outlined: Outlined, layout: Layout) -> str:
        routine, block = self._routine, (layout.width, layout.height, 1)
        return self._programs.add(outlined.program, routine.options, [block], not routine.is_pinned)

    def _operands(self, outlined: Outlined) -> str:
        """The launch's operands, with room for the step's own."""
        inputs, own = inputs_of(outlined.program), len(outlined.captures)
        end = len(outlined.program.entry.params)
        captured, stored = (
            [f"&{self._c.name(v)}" for v in part] for part in (outlined[1], inputs[end:])
        )
        return f"(const void *[]){braces([*captured, *['NULL'] * (end - own), *stored, 'NULL'])}"

    def _one_thread(self, outlined: Outlined) -> str:
        program = self._program(outlined, Layout(1))
        return f"rt_launch(run, {program}, {self._operands(outlined)}, &rt_one_thread);"

    def _tilings(self, made: Sequence[tuple[Outlined, Layout]]) -> str:
        rows = [
            braces([self._program(outlined, at), at.width, at.height, at.row_axis or 0])
            for outlined, at in made
        ]
        return self._programs.table("Tiling", rows)

    def _call(self, function: str, tiling: str, range_: str, outlined: Outlined) -> str:
        own = len(outlined.captures)
        return f"{function}(run, {tiling}, {range_}, {self._operands(outlined)}, {own}"

    def _unless_tuned(self, loop: ir.Pfor | ir.Preduce, plain: list[str]) -> list[str]:
        """The first tuned version of a loop nest that suits the launch runs in place of `plain`."""
        routine, rank, c = self._routine, len(loop.indices), self._c
        if routine.declared_block or not has_inner_loops(self._plan.program, loop.body):
            return plain
        values, after = "NULL, 0", ["{}"]
        if isinstance(loop, ir.Preduce):
            if rank > 1:
                return plain
            kept = c.name(ir.Var("values", pointer_to(loop.var.type)))
            values = f"&{kept}, {size_of(loop.var.type)}"
            after = ["{", *_indented([f"View partials = {kept};", self._later_passes(loop)]), "}"]
        unwritten = set(routine.program.entry.params) - set(routine.written)
        writer, programs = NestWriter(self._plan, loop, c, unwritten), self._programs
        fast_math = with_declarations(routine.options, routine.program).fast_math
        calls: dict[tuple[Processor, str], str] = {}
        for example in self._examples:
            for processor, version, test in writer.candidates(
                example, programs.processors, fast_math
            ):
                assert version.outlined and version.tuned
                if (processor, test) in calls:
                    continue
                lanes, group = version.tuned.choice.lanes, version.tuned.group
                program = programs.add_tuned(
                    version.outlined.program, routine.options, lanes, processor
                )
                call = self._call(
                    "rt_nest", f"{program}, {lanes}, {group}", f"{rank}, extents", version.outlined
                )
                supported = f"rt_has{programs.processors.index(processor)}()"
                calls[processor, test] = f"({supported} && {test} && {call}, {values}))"
        if not calls:
            return plain
        start = f"if (run->device == RT_CPU && !rt_is_empty({rank}, extents) && ("
        tries = [f"{call} ||" for call in calls.values()]
        return [start, *_indented(tries), "    false))", *after, "else {", *_indented(plain), "}"]

    def _pfor(self, loop: ir.Pfor) -> list[str]:
        rank, block = len(loop.indices), self._routine.declared_block
        outer = [_LARGE] * (rank - 1)
        wide, narrow = (pfor.choose_layout([*outer, last], block) for last in (_LARGE, _NARROW))
        calls = []
        for layout in dict.fromkeys([wide, narrow]):
            outlined = pfor.outline_pfor(self._plan, loop, layout)
            tiling = self._tilings([(outlined, layout)])
            calls.append(self._call("rt_pfor", tiling, f"{rank}, extents", outlined) + ");")
        if len(calls) == 1:
            return calls
        return [f"if (extents[{rank - 1}] > {_NARROW}) {calls[0]}", f"else {calls[1]}"]

    def _preduce(self, loop: ir.Preduce) -> list[str]:
        """Each tiling that clcuda would choose is there, so that the rounding is the same."""
        plan, rank = self._plan, len(loop.indices)
        results = f", &{self._c.name(loop.var)}, &partials)"

        def layout_for(last: int) -> Layout:
            return preduce.choose_tiling(loop, [*[_LARGE] * (rank - 1), last]).layout

        def first_pass(layout: Layout) -> str:
            layouts = [layout._replace(row_axis=axis) for axis in range(rank - 1)] or [layout]
            made = [(preduce.outline_pass(plan, loop, each, True), each) for each in layouts]
            assert len({(o.captures, o.program.globals) for o, _ in made}) == 1
            tiling = self._tilings(made)
            if rank > 2:
                tiling = f"rt_by_row_axis({tiling}, {rank}, extents)"
            return self._call("rt_reduce", tiling, f"{rank}, extents", made[0][0]) + results

        first = first_pass(wide := layout_for(_LARGE))
        if narrow := [last for last in range(1, wide.width) if layout_for(last) != wide]:
            first = f"extents[{rank - 1}] > {narrow[-1]} ? {first} : {first_pass(layout_for(1))}"
        return [
            "View partials = {0};",
            f"if (rt_is_empty({rank}, extents))",
            "    " + self._one_thread(preduce.outline_empty(plan, loop)),
            f"else if ({first})",
            f"    {self._later_passes(loop)}",
        ]

    def _later_passes(self, loop: ir.Preduce) -> str:
        """Reduces the values in `partials`."""
        if loop not in self._later:
            layout = preduce.choose_tiling(loop, [_LARGE]).layout
            outlined = preduce.outline_pass(self._plan, loop, layout, False)
            tiling = self._tilings([(outlined, layout)])
            self._later[loop] = self._call("rt_reduce", tiling, "1, partials.shape", outlined)
        return f"while ({self._later[loop]}, &{self._c.name(loop.var)}, &partials)) continue;"


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]
