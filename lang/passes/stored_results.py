"""Makes a kernel store its result, so that the result stays on the device as an array does."""

from __future__ import annotations

from clcuda.lang.analysis.effects import is_parallel
from clcuda.lang.analysis.verify import checked
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import bind, element, fields, long, pointer_to, ref, rewrite
from clcuda.lang.ir.types import VOID, Struct, Type, is_tuple
from clcuda.lang.ir.walk import replace
from clcuda.lang.passes.schedule.outline import program_of


def item_types(result: Type) -> list[Type]:
    """The type of a result, or of each item in it if it is a tuple."""
    if isinstance(result, Struct) and is_tuple(result):
        return [type_ for _, member in result.fields for type_ in item_types(member)]
    return [] if result == VOID else [result]


def _items(value: ir.Expr) -> list[ir.Expr]:
    if isinstance(value.type, Struct) and is_tuple(value.type):
        return [item for field in fields(value) for item in _items(field)]
    return [value]


def storing_result(program: ir.Program) -> ir.Program:
    """A void program with a further parameter, a pointer, for each of `item_types`."""
    entry = program.entry
    if "derivative" in entry.declarations and not is_parallel(program):  # which holds for calls
        params, start = tuple(map(replace, entry.params)), list[ir.Stmt]()
        call = ir.Call(entry.result, entry.name, tuple(map(ref, params)), entry.span)
        end = ir.Return(bind(start, "result", call))
        kept = {head: items for head, items in entry.declarations.items() if head == "device"}
        entry = replace(entry, params=params, body=(*start, end), declarations=kept)
    places = [ir.Var("result", pointer_to(x), span=entry.span) for x in item_types(entry.result)]

    def stored(node: ir.Node) -> ir.Node | ir.Body:
        if not isinstance(node, ir.Return) or node.value is None:
            return node
        body: list[ir.Stmt] = []
        value = node.value if isinstance(node.value, ir.Ref) else bind(body, "result", node.value)
        for place, item in zip(places, _items(value), strict=True):
            body.append(ir.Assign(element(place, long(0), span=node.span), item, node.span))
        return *body, ir.Return(None, node.span)

    declared = {head: items for head, items in entry.declarations.items() if head != "derivative"}
    entry = replace(
        entry,
        params=(*entry.params, *places),
        result=VOID,
        body=rewrite(entry.body, stored),
        declarations=declared,
    )
    return checked(program_of(entry, program), "storing the result")
