"""Wraps a function in a `pfor` that calls it for each position of its arguments' leading axes."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

from clcuda.lang.analysis.verify import checked
from clcuda.lang.errors import CompileError
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import element, long, pointer_to, ref
from clcuda.lang.ir.types import LONG, VOID, Array, Scalar, Struct, Type
from clcuda.lang.ir.walk import map_body, map_children, replace
from clcuda.lang.limits import deep_recursion
from clcuda.lang.passes.schedule.outline import program_of

# How one argument is read: "whole" as it is; "flat" as contiguous memory, by the loop's only
# index; or by a loop index for each leading axis, None where the axis is broadcast.
Access = Literal["whole", "flat"] | tuple[int | None, ...]


_INHERITED = ("device", "block-dim", "fast-math", "tf32", ir.UNCHECKED)


class Pattern(NamedTuple):
    rank: int
    arguments: tuple[Access, ...]
    result: Access


class _Slice(NamedTuple):
    """An array with its leading indices fixed."""

    array: ir.Var
    leading: tuple[ir.Expr, ...]


def lift(program: ir.Program, pattern: Pattern) -> ir.Program:
    """Its parameters are the function's, an array for the result if any, then the extents."""
    function = program.entry
    indices = tuple(ir.Var(f"i{axis}", LONG) for axis in range(pattern.rank))
    extents = tuple(ir.Var(f"n{axis}", LONG) for axis in range(pattern.rank))
    params: list[ir.Var] = []

    def take(name: str, type_: Type, access: Access) -> ir.Expr | _Slice:
        if access == "whole":
            params.append(ir.Var(name, type_))
            return ref(params[-1])
        if access == "flat" or not access:
            params.append(ir.Var(name, pointer_to(type_)))
            return element(params[-1], ref(indices[0]) if access else long(0))
        leading = tuple(long(0) if axis is None else ref(indices[axis]) for axis in access)
        params.append(ir.Var(name, _with_axes(type_, len(leading))))
        if isinstance(type_, Array):
            return _Slice(params[-1], leading)
        return element(params[-1], *leading)

    accesses = zip(function.params, pattern.arguments, strict=True)
    arguments = [take(var.name, var.type, access) for var, access in accesses]
    slicer = _Slicer(program)
    key = next(name for name, known in program.functions.items() if known is function)
    with deep_recursion():
        call = slicer.call(ir.Call(function.result, key, (), function.span), arguments)
        if function.result == VOID:
            body: ir.Body = (ir.Eval(call),)
        else:
            value, place = ir.Var("value", call.type), take("out", call.type, pattern.result)
            assert isinstance(place, ir.Index)
            body = ir.Let(value, call), ir.Assign(place, ref(value), function.span)
        loop = ir.Pfor(indices, tuple(map(ref, extents)), body, function.span)
        kept = {h: items for h, items in function.declarations.items() if h in _INHERITED}
        entry = ir.Function(function.name, (*params, *extents), VOID, (loop,), function.span, kept)
        return checked(program_of(entry, replace(program, functions=slicer.functions)), "lifting")


def _with_axes(type_: Type, count: int) -> Array:
    if isinstance(type_, Array):
        return Array(type_.element, type_.rank + count)
    assert isinstance(type_, Scalar | Struct)
    return Array(type_, count)


class _Slicer:
    """Copies each function that is given a slice, to take the whole array and the fixed indices."""

    def __init__(self, program: ir.Program) -> None:
        self.functions = dict(program.functions)

    def call(self, call: ir.Call, arguments: list[ir.Expr | _Slice]) -> ir.Call:
        counts = [len(a.leading) if isinstance(a, _Slice) else 0 for a in arguments]
        args: list[ir.Expr] = []
        for argument in arguments:
            if isinstance(argument, _Slice):
                args += ref(argument.array), *argument.leading
            else:
                args.append(argument)
        name = self._copy(call.function, counts) if any(counts) else call.function
        return replace(call, function=name, args=tuple(args))

    def _copy(self, original: str, counts: list[int]) -> str:
        name = f"{original}%slice-{'-'.join(map(str, counts))}"
        if name in self.functions:
            return name
        function = self.functions[name] = self.functions[original]  # it may call itself
        params: list[ir.Var] = []
        slices: dict[ir.Var, _Slice] = {}
        for var, count in zip(function.params, counts, strict=True):
            leading = [ir.Var(f"{var.name}-{axis}", LONG) for axis in range(count)]
            array = replace(var, type=_with_axes(var.type, count)) if count else var
            params += array, *leading
            if count:
                slices[var] = _Slice(array, tuple(map(ref, leading)))

        def sliced(value: ir.Node | None) -> _Slice | None:
            return slices.get(value.var) if isinstance(value, ir.Ref) else None

        def visit(node: ir.Node) -> Any:
            match node:
                case ir.Index() if found := sliced(node.base):
                    indices = (*found.leading, *map(visit, node.indices))
                    return replace(node, base=ref(found.array), indices=indices)
                case ir.Dimension() if found := sliced(node.array):
                    return replace(
                        node, array=ref(found.array), axis=node.axis + len(found.leading)
                    )
                case ir.Let() if found := sliced(node.value):
                    slices[node.var] = found
                    return ()
                case ir.Call():
                    return self.call(node, [sliced(arg) or visit(arg) for arg in node.args])
                case ir.Ref() if sliced(node):
                    message = f"vmap cannot map {node.var.name}: it is chosen among other arrays"
                    raise CompileError(message, node.span)
            return map_children(node, visit)

        body = map_body(function.body, visit)
        self.functions[name] = ir.Function(
            name, tuple(params), function.result, body, function.span
        )
        return name
