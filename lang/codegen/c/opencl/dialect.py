"""The OpenCL dialect of C."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from clcuda.lang.codegen.c.atomics import UPDATES, plain_update, swapping_update
from clcuda.lang.codegen.c.code import POSTFIX, UNARY, Code, binary, call
from clcuda.lang.codegen.c.dialect import Dialect
from clcuda.lang.codegen.c.names import words
from clcuda.lang.codegen.c.opencl import builtins as spellings
from clcuda.lang.codegen.c.opencl.spaces import SpacedPointer, Spaces
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import (
    HALF,
    INTEGERS,
    VOID,
    Array,
    FixedArray,
    Pointer,
    Scalar,
    Struct,
    Type,
    Vector,
)
from clcuda.lang.ir.walk import walk

# OpenCL's own bool has no fixed size, and its half needs an extension.
_SCALARS = {name: name for name in ("int", "uint", "long", "ulong", "float", "double")} | {
    "bool": "uchar", "int8": "char", "uint8": "uchar", "int16": "short", "uint16": "ushort",
    "half": "struct Half", "bfloat16": "struct Bfloat16",
}  # fmt: skip
_BIT_CASTS = {"float": "as_float", "double": "as_double"}
_QUALIFIERS = {"global": "__global ", "shared": "__local ", "local": "__private "}
_REGISTERS = {
    "thread-idx": "get_local_id", "block-idx": "get_group_id", "block-dim": "get_local_size",
    "grid-dim": "get_num_groups",
}  # fmt: skip
_ATOMIC_NAMES = {"atomic-exch": "xchg", "atomic-cas": "cmpxchg"}


class OpenCl(Dialect):
    name = "OpenCL"
    scalars = _SCALARS
    long_suffix = "L"
    bit_casts = _BIT_CASTS
    reserved = spellings.RESERVED
    function_prefix = "static "
    table_prefix = "__constant "
    struct_prefix = "struct "
    builtins = spellings.BUILTINS
    zeros = "{0}"
    pointer_bytes = 16
    function_suffix = " function"

    def __init__(self, program: ir.Program, parameter_bytes: int) -> None:
        super().__init__()
        self.require(spellings.EXTENSIONS)
        self.parameter_bytes = parameter_bytes
        self._spaces = Spaces(program)
        self._helpers: dict[tuple[object, ...], str] = {}
        # The kernel's last parameters, by name: local memory of the size that the launch asks for,
        # and local memory for warp operations.
        self.extras: dict[str, str] = {}
        for node in walk(program.entry):
            match node:
                case ir.Let(ir.Var(type=FixedArray(shape=()))):
                    self.extras["dynamic_shared"] = "__local ulong2 *"
                case ir.Op(_, "syncthreads", (_, *_)):
                    self.extras["slots"] = "__local ulong *"

    def helper(self, result: Type, name: str, params: Mapping[str, Type], *body: str) -> str:
        """C has no overloads, so each gets a name of its own."""
        if (key := (name, result, *params.values())) not in self._helpers:
            last = [getattr(kind, "element", kind) for kind in params.values()][-1:]
            self._helpers[key] = self.names.lasting("_".join(words(f"{name} {[*last, 'op'][0]}")))
        body = (*spellings.CONTRACTION, *body) if isinstance(result, Vector) else body
        return super().helper(result, self._helpers[key], params, *body)

    def spell(self, kind: Type) -> str:
        match kind:
            case SpacedPointer(Pointer(), "global"):
                return "__global long *"  # see `loaded`
            case SpacedPointer(Pointer() as element, space):
                return f"{self.spell(element)}{_QUALIFIERS[space]}*"
            case SpacedPointer(element, space):
                return f"{_QUALIFIERS[space]}{self.spell(element)} *"
            case Array(_, rank):
                members = f"__global char *data; long shape[{rank}], strides[{rank}];"
                self.require(f"struct array{rank} {{ {members} }};  // strides are in bytes")
                return f"struct array{rank}"
        return super().spell(kind)

    def construct(self, kind: Scalar | Struct, fields: Sequence[Code]) -> Code:
        return Code(f"({self.spell(kind)}){{{', '.join(field.text for field in fields)}}}")

    def type_of(self, value: ir.Expr) -> Type:
        return self._spaces.type_of(value)

    def loaded(self, node: ir.Expr, code: Code) -> Code:
        """The host has no addresses, so an entry of a list of arrays is an offset from itself."""
        if not self._spaces.is_list_entry(node):
            return code
        target = Code(f"((__global char *)&{code.text} + {code.text})")
        return self.cast(self.type_of(node), target)

    def coordinate(self, node: ir.Coordinate) -> Code:
        return self.cast(node.type, Code(f"{_REGISTERS[node.register]}({node.axis})"))

    def array_element(self, array: Code, kind: Type, indices: Sequence[Code]) -> Code:
        name = array.within(POSTFIX)
        steps = [binary(i, "*", Code(f"{name}.strides[{axis}]")) for axis, i in enumerate(indices)]
        start = " + ".join([f"{name}.data", *(step.text for step in steps)])
        return Code(f"*(__global {self.spell(kind)} *)({start})", UNARY)

    def convert(self, value: Code, source: Scalar, target: Scalar) -> Code:
        if source == HALF:
            body = ["return vload_half(0, (const half *)&x.bits);"]
        elif target == HALF:
            body = ["struct Half h;", "vstore_half_rte(x, 0, (half *)&h.bits);", "return h;"]
        else:
            return call(f"convert_{self.spell(target)}_sat", value)
        return call(self.helper(target, f"to_{target}", {"x": source}, *body), value)

    def builtin(self, name: str, result: Type, types: Sequence[Type], args: Sequence[Code]) -> Code:
        if name == "lane-id":
            self.require(spellings.THREAD_NUMBER)
        return super().builtin(name, result, types, args)

    def cooperate(self, node: ir.Op, args: Sequence[Code]) -> Code:
        if node.name in UPDATES:
            return self._atomic(node, args)
        if node.type == VOID:
            return self.builtin(node.name, VOID, (), ())
        self.require(spellings.THREAD_NUMBER)
        self.require(spellings.MEETING_FUNCTIONS)
        return call(spellings.MEETINGS[node.name], Code("slots"), *args)

    def _atomic(self, node: ir.Op, args: Sequence[Code]) -> Code:
        pointer, kind = self.type_of(node.args[0]), node.type
        assert isinstance(pointer, SpacedPointer) and isinstance(kind, Scalar)
        prefix = "atom" if kind.bits == 64 else "atomic"
        if pointer.space == "local":
            body = plain_update(self, node)
        elif kind in INTEGERS and node.name not in ("atomic-inc", "atomic-dec", "atomic-mul"):
            return call(f"{prefix}_{_ATOMIC_NAMES.get(node.name, node.name[7:])}", *args)
        else:
            # A plain load would race with the other updates.
            swap, space = f"{prefix}_cmpxchg", _QUALIFIERS[pointer.space]
            body = swapping_update(self, node, space, f"{swap}(word, 0, 0)", swap)
        params = {
            "p": pointer,
            **{x: arg.type for x, arg in zip("ab", node.args[1:], strict=False)},
        }
        return call(self.helper(kind, node.name, params, *body), *args)

    def shared(self, kind: Type, name: str) -> str:
        return self.declare(kind, f"__local {name}")  # before a pointer's type, it is the target's

    def dynamic_shared(self) -> Code:
        return Code("dynamic_shared")

    def kernel_head(self, name: str, entry: ir.Function, parameters: Sequence[str]) -> str:
        extras = (kind + extra for extra, kind in self.extras.items())
        return f"__kernel void {name}({', '.join([*parameters, *extras])})"

    def receive(self, kind: Type, name: str, is_restricted: bool) -> tuple[list[str], list[str]]:
        if not isinstance(kind, Pointer | Array):
            return [self.declare(kind, name)], []
        axes = range(kind.rank if isinstance(kind, Array) else 0)
        parts = ["buffer", "offset", *(f"{what}{n}" for what in ("shape", "stride") for n in axes)]
        buffer, offset, *layout = (self.names.local(f"{name} {part}") for part in parts)
        parameters = [f"__global char *{buffer}", *(f"long {part}" for part in (offset, *layout))]
        if isinstance(kind, Array):
            shape, strides = ", ".join(layout[: kind.rank]), ", ".join(layout[kind.rank :])
            value = f"{{{buffer} + {offset}, {{{shape}}}, {{{strides}}}}}"
        else:
            value = f"({self.spell(kind)})({buffer} + {offset})"
        return parameters, [f"{self.declare(kind, name)} = {value};"]
