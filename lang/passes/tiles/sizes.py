"""Makes parameters of the tile sizes that a kernel leaves open, and says what each is used for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from clcuda.lang.analysis.variables import count_nodes, variables_assigned, variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import ref, rewrite, substitute, with_entry
from clcuda.lang.ir.types import LONG, is_float, is_integer
from clcuda.lang.ir.walk import walk
from clcuda.lang.passes.schedule import host
from clcuda.lang.passes.schedule.inline import inline_parallel_calls
from clcuda.lang.passes.schedule.outline import program_of
from clcuda.lang.passes.tiles.accesses import loads, tiles_in, updates_in
from clcuda.lang.passes.tiles.nodes import TileLoop
from clcuda.lang.passes.tiles.products import as_product


class Choice(NamedTuple):
    """What a device needs to choose the sizes of one loop. The host can evaluate `widths`."""

    sizes: tuple[ir.Var, ...]
    are_parallel: tuple[bool, ...]
    roles: tuple[frozenset[str], ...]
    widths: tuple[ir.Expr, ...]
    itemsize: int


class OpenSizes:
    """`program` takes the sizes after its own parameters. `extents` has the length of each axis."""

    def __init__(self, program: ir.Program) -> None:
        lengths: dict[ir.Var, ir.Expr] = {}

        def change(node: ir.Node) -> ir.Node:
            if not (isinstance(node, ir.Call) and node.function == ir.TILE_SIZE):
                return node
            lengths[size := ir.Var("tile-size", LONG)] = node.args[0]
            return ref(size)

        body = rewrite(inline_parallel_calls(program), change)
        program = with_entry(program, params=(*program.entry.params, *lengths), body=body)
        self.program = program_of(program.entry, program)
        self._changing, self._formulas = variables_assigned(body), dict[ir.Var, ir.Expr]()
        self._definitions = _definitions(body)
        for var, value in self._definitions.items():
            if known := self._of_parameters(value, lengths):
                self._formulas[var] = known
        self.extents = {size: self._of_parameters(x, lengths) for size, x in lengths.items()}

    def _of_parameters(self, value: ir.Expr, sizes: Mapping[ir.Var, object]) -> ir.Expr | None:
        value = substitute(value, self._formulas)
        given = {*self.program.entry.params} - sizes.keys() - self._changing
        is_simple = count_nodes(value) < 64 and host.can_evaluate(value)
        is_total = not any(isinstance(x, ir.Op) and "divide" in x.name for x in walk(value))
        return value if is_simple and is_total and variables_used(value).keys() <= given else None

    def choice(self, loop: TileLoop, counts: tuple[ir.Expr, ...]) -> Choice:
        """`counts` are the extents of the parallel loop."""
        definitions = {**self._definitions, **_definitions(loop.body)}

        def limits(count: ir.Expr | None) -> Iterator[ir.Var]:
            """The open sizes that `count` does not exceed."""
            if isinstance(count, ir.Ref):
                var = count.var
                yield from [var] if var in self.extents else limits(definitions.get(var))
            elif isinstance(count, ir.Op) and count.name in ("min", "max"):
                for part in count.args:
                    yield from limits(part)

        roles: dict[ir.Var, set[str]] = {}
        widths, itemsize, tiles = list[ir.Expr](), 0, tiles_in(loop.body)
        for update in updates_in(loop.body):
            product = as_product(update)
            given = [x for x in (update.place, *loads(update)) if x.base.var not in tiles]  # type: ignore[union-attr]
            lasts = variables_used([x.indices[-1] for x in given])  # type: ignore[union-attr]
            itemsize = max([itemsize, *[x.type.size for x in given if is_float(x.type)]])  # type: ignore[union-attr]
            for index, count in zip(update.indices, update.counts, strict=True):
                own = {"last"} if index in lasts else set()
                own.update(
                    k for k, x in (product._asdict() if product else {}).items() if x is index
                )
                for size in limits(count):
                    roles.setdefault(size, set()).update(own)
                if width := self._of_parameters(substitute(count, definitions), self.extents):
                    widths.append(width)
        parallel = {size for node in walk(counts) for size in limits(node)}  # type: ignore[arg-type]
        sizes = tuple([size for size in self.extents if size in roles])
        return Choice(
            sizes,
            tuple([size in parallel for size in sizes]),
            tuple([frozenset(roles[size]) for size in sizes]),
            tuple(widths),
            itemsize or 4,
        )


def _definitions(body: ir.Body) -> dict[ir.Var, ir.Expr]:
    changing = variables_assigned(body)
    lets = [node for node in walk(body) if isinstance(node, ir.Let) and is_integer(node.var.type)]
    return {let.var: let.value for let in lets if let.value and let.var not in changing}
