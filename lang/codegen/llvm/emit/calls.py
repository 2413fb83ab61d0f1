"""The calling convention of functions that are not inlined: every leaf is a vector."""

from __future__ import annotations

from clcuda.lang.codegen.llvm.builder import Reg, i32, lane_bits
from clcuda.lang.codegen.llvm.emit.context import DEPTH, LAUNCH_SHARED, SCRATCH, STOP, Context
from clcuda.lang.codegen.llvm.emit.values import Value, element_of
from clcuda.lang.codegen.llvm.runtime.abi import MAX_DEPTH, Fault, Frame, Site
from clcuda.lang.codegen.llvm.runtime.support import FRAME
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.layout import leaves
from clcuda.lang.ir.types import Type

_MAX_STACK_BYTES = 1 << 20  # well inside the smallest stack that Python gives a thread


def registers(kind: Type, lanes: int, prefix: str = "") -> list[Reg]:
    return [
        Reg(element_of(leaf), lanes, f"{prefix}.{n}") for n, (_, leaf) in enumerate(leaves(kind))
    ]


def passed(part: Reg) -> Reg:
    """Bools travel as ints: unoptimised, LLVM aborts on some masks that cross a call."""
    return part._replace(element="i32") if part.element == "i1" else part


def _send(cx: Context, part: Reg) -> Reg:
    return cx.b.convert("zext", part, passed(part).element)


def receive(cx: Context, part: Reg, like: Reg) -> Reg:
    return cx.b.convert("trunc", part, like.element)


def _record(parts: list[Reg]) -> Reg:
    return Reg("{" + ", ".join(part.type for part in parts) + "}", 0, "zeroinitializer")


def _mask(cx: Context) -> Reg:
    return Reg(lane_bits(cx.layout.lanes), 0, "%mask")


def own_depth(cx: Context) -> Reg:
    return i32(0) if cx.is_kernel else DEPTH


def call(cx: Context, node: ir.Call, args: list[Value]) -> Value:
    b = cx.b
    depth = i32(0) if cx.is_kernel else b.op("add", DEPTH, 1)
    if not cx.is_kernel:
        here = b.convert("ptrtoint", b.slot(depth), "i64")
        stack = b.op("sub", b.convert("ptrtoint", FRAME, "i64"), here)
        full = b.compare("sgt", stack, _MAX_STACK_BYTES)
        with b.when(b.op("or", full, b.compare("uge", depth, MAX_DEPTH)), likely=False):
            cx.fault(cx.unit.site(Site("depth", node.span)), cx.first_active(), (depth, MAX_DEPTH))
    vectors = [cx.lanes.vector(leaf) for value in args for leaf in value]
    vectors = [_send(cx, vector) for vector in vectors]
    return invoke(cx, node.function, node.type, depth, vectors)


def invoke(cx: Context, name: str, result: Type, depth: Reg, args: list[Reg]) -> Value:
    b, parts = cx.b, registers(result, cx.layout.lanes)
    cx.save_fuel()
    common = (FRAME, SCRATCH, LAUNCH_SHARED, depth, b.to_bits(cx.active))
    packed = b.call(name, _record([*map(passed, parts)]), *common, *args, declare=False)
    cx.restore_fuel()
    b.jump_unless(b.compare("eq", b.word(FRAME, Frame.STOPPED), 0), STOP, likely=True)
    return [
        receive(cx, b.value(passed(p).element, p.lanes, f"extractvalue {packed}, {n}"), p)
        for n, p in enumerate(parts)
    ]


def enter(cx: Context, masked: bool) -> None:
    """Start a function with the caller's gang and block."""
    b = cx.b
    positions = (Fault.GANG, Fault.ROW, *range(Fault.BLOCK, Fault.BLOCK + 3))
    cx.gang, cx.row, *cx.block_index = (b.resize(b.word(FRAME, at), "i32") for at in positions)
    cx.mask = b.from_bits(_mask(cx), cx.layout.lanes) if masked else None


def leave(cx: Context, name: str, params: list[Reg], result: Value) -> None:
    """End the function that `enter` started."""
    b, vectors = cx.b, [_send(cx, cx.lanes.vector(leaf)) for leaf in result]
    packed = nothing = _record(vectors)
    for position, vector in enumerate(vectors):
        packed = b.value(packed.element, 0, f"insertvalue {packed}, {vector}, {position}")
    cx.save_fuel()
    b.end(f"ret {packed}")
    b.begin(STOP)
    b.end(f"ret {nothing}")
    listed = ", ".join(map(str, (FRAME, SCRATCH, LAUNCH_SHARED, DEPTH, _mask(cx), *params)))
    b.finish(name, f"internal {packed.type} @{name}({listed}) noinline nounwind")
