"""The CUDA dialect of C."""

from __future__ import annotations

from collections.abc import Sequence

from clcuda.lang.analysis.alias import PointsTo
from clcuda.lang.codegen.c.atomics import UPDATES, plain_update, swapping_update, word_of
from clcuda.lang.codegen.c.code import POSTFIX, Code, call, string
from clcuda.lang.codegen.c.cuda import tensor_cores
from clcuda.lang.codegen.c.cuda.builtins import BUILTINS, MISSING_ATOMICS, RESERVED
from clcuda.lang.codegen.c.dialect import Dialect
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import (
    FLOAT,
    HALF,
    INT,
    INTEGERS,
    LONG,
    REALS,
    UINT,
    ULONG,
    VECTORS,
    VOID,
    Array,
    Scalar,
    Struct,
    Type,
    Vector,
)
from clcuda.lang.lazy import cached_property

_SCALARS = {
    "bool": "bool", "int8": "signed char", "uint8": "unsigned char", "int16": "short",
    "uint16": "unsigned short", "int": "int", "uint": "unsigned", "long": "long long",
    "ulong": "unsigned long long", "half": "Half", "float": "float", "double": "double",
    "bfloat16": "Bfloat16",
}  # fmt: skip
_BIT_CASTS = {"float": "__uint_as_float", "double": "__longlong_as_double"}
_REGISTERS = {
    "thread-idx": "threadIdx", "block-idx": "blockIdx", "block-dim": "blockDim",
    "grid-dim": "gridDim",
}  # fmt: skip
_INTEGERS = {INT: "int", UINT: "uint", LONG: "ll", ULONG: "ull"}  # in the names of conversions
_ROUNDING_MODES = {"ffloor": "rd", "fceiling": "ru", "ftruncate": "rz", "fround": "rn"}
_ARRAY = """\
template <typename T> struct array{rank} {{
    T *data;
    long long shape[{rank}], strides[{rank}];  // strides are in bytes
    __device__ T &operator()({indices}) const {{
        return *(T *)((char *)data + {offset});
    }}
}};"""
_SINCE_AMPERE = {
    "to_bfloat16": (
        "Bfloat16 h;",
        'asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(h.bits) : "f"(x));',
        "return h;",
    ),
    **{
        f"{name}imum": (f'asm("{name}.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));', "return a;")
        for name in ("min", "max")
    },
}
# Unused names, unreachable code, constant tests, and constant arithmetic that overflows.
_QUIET = (
    "#pragma nv_diag_suppress 39,61,62,63,68,69,111,128,174,175,177,179,181,186,222,514,550,1056"
)
_DOUBLE4 = "struct __align__(16) double4 { double x, y, z, w; };  // CUDA 13 deprecates its own"
_ASSERT_FAIL = """\
#ifndef __CUDACC_RTC__
extern "C" __device__ void __assertfail(const char *, const char *, unsigned, const char *, size_t);
#endif"""


class Cuda(Dialect):
    name = "CUDA"
    scalars = _SCALARS
    long_suffix = "LL"
    bit_casts = _BIT_CASTS
    reserved = RESERVED
    function_prefix = "static __device__ "
    table_prefix = "static __device__ const "
    builtins = BUILTINS
    zeros = "{}"
    parameter_bytes = 32764
    has_operators = True
    # What HIP's dialect replaces.
    preamble = _QUIET
    missing_atomics = MISSING_ATOMICS
    is_local = "__isLocal"
    after_local: tuple[str, ...] = (
        'asm("mov.b64 %0, %0;" : "+l"(p));  // or the compiler warns of the case above',
    )
    bounds_kept = 2

    def __init__(self, program: ir.Program, is_guarded: bool) -> None:
        super().__init__()
        self._program, self._is_guarded = program, is_guarded

    @cached_property
    def _points_to(self) -> PointsTo:
        return PointsTo(self._program)

    def spell(self, kind: Type) -> str:
        if isinstance(kind, Vector) and kind in VECTORS:
            if kind.name == "double4":
                self.require(_DOUBLE4)
            return kind.name
        if isinstance(kind, Array):
            indices = ", ".join(f"long long i{axis}" for axis in range(kind.rank))
            offset = " + ".join(f"i{axis} * strides[{axis}]" for axis in range(kind.rank))
            self.require(_ARRAY.format(rank=kind.rank, indices=indices, offset=offset))
            return f"array{kind.rank}<{self.spell(kind.element)}>"
        return super().spell(kind)

    def construct(self, kind: Scalar | Struct, fields: Sequence[Code]) -> Code:
        if kind in VECTORS and kind.name != "double4":
            return call(f"make_{kind}", *fields)
        return Code(f"{self.spell(kind)}{{{', '.join(field.text for field in fields)}}}")

    def coordinate(self, node: ir.Coordinate) -> Code:
        register = Code(f"{_REGISTERS[node.register]}.{'xyz'[node.axis]}")
        return self.cast(INT, register)._replace(unsigned=register)

    def array_element(self, array: Code, kind: Type, indices: Sequence[Code]) -> Code:
        return call(array.within(POSTFIX), *indices)

    def convert(self, value: Code, source: Scalar, target: Scalar) -> Code:
        body: tuple[str, ...]
        if source == HALF:
            instruction = 'asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));'
            body = "float wide;", instruction, "return wide;"
        elif target == HALF:
            register = "f" if source == FLOAT else "d"
            instruction = (
                f'asm("cvt.rn.f16.f{source.bits} %0, %1;" : "=h"(h.bits) : "{register}"(x));'
            )
            body = "Half h;", instruction, "return h;"
        elif _saturates(source, target):
            return call(_conversion(source, target), value)
        elif target in _INTEGERS:
            body = (f"return isnan(x) ? 0 : {_conversion(source, target)}(x);",)
        else:
            (least, most), whole = target.limits, self.convert(Code("x"), source, INT).text
            body = (f"return ({self.spell(target)})max({least}, min({whole}, {most}));",)
        return call(self.helper(target, f"to_{target}", {"x": source}, *body), value)

    def quicker(self, name: str, lines: Sequence[str]) -> Sequence[str]:
        return "#if __CUDA_ARCH__ >= 800", *_SINCE_AMPERE[name], "#else", *lines, "#endif"

    def rounding(self, node: ir.Op, target: Scalar) -> str | None:
        if node.name in _ROUNDING_MODES and _saturates(node.type, target):
            return _conversion(FLOAT, target, _ROUNDING_MODES[node.name])
        return None

    def cooperate(self, node: ir.Op, args: Sequence[Code]) -> Code:
        if node.name in tensor_cores.NAMES:
            return tensor_cores.instruction(self, node, args)
        name, own_name = str(BUILTINS.get(node.name)), node.name.replace("-", "_")
        params = {param: arg.type for param, arg in zip("pab", node.args, strict=False)}
        if missing := self.missing_atomics.get((node.name, str(node.type))):
            name = self.helper(node.type, own_name, params, missing)
        elif node.name in UPDATES and isinstance(node.type, Scalar) and not _is_native(node):
            load = f"*(volatile {self.spell(word_of(node.type))} *)word"
            loop = swapping_update(self, node, "", load, "atomicCAS")
            name = self.helper(node.type, own_name, params, *loop)
        if node.name in UPDATES and self._may_be_local(node):
            body = (
                f"if ({self.is_local}(p)) {{",
                *(f"    {line}" for line in plain_update(self, node)),
                "}",
                *self.after_local,
                f"return {name}({', '.join(params)});",
            )
            name = self.helper(node.type, f"{own_name}_anywhere", params, *body)
        return call(name, *args)

    def _may_be_local(self, atomic: ir.Op) -> bool:
        """The GPU has no atomics on a thread's own variables, which need none."""
        memories = self._points_to.updated[atomic]
        return any(memory.var.space == "local" and not memory.is_argument for memory in memories)

    def shared(self, kind: Type, name: str) -> str:
        return f"__shared__ {self.declare(kind, name)}"

    def dynamic_shared(self) -> Code:
        self.require("extern __shared__ __align__(16) unsigned char dynamic_shared[];")
        return Code("dynamic_shared")

    def fail(self, node: ir.Assert, function: str) -> Code:
        if self._is_guarded:  # barriers and warp operations excuse a thread that has exited
            body = 'asm volatile("exit;" ::: "memory");', "__builtin_unreachable();"
            return call(self.helper(VOID, "end_thread", {}, *body))
        self.require(_ASSERT_FAIL)
        where = string(node.span.source.name), Code(str(max(node.span.line, 0)))
        facts = string(node.message), *where, string(function)
        return call("__assertfail", *facts, Code("sizeof(char)"))

    def kernel_head(self, name: str, entry: ir.Function, parameters: Sequence[str]) -> str:
        declared = entry.declarations.get("launch-bounds", ())[: self.bounds_kept]
        bounds = ", ".join(str(int(n)) for n in declared)
        head = f'extern "C" __global__ void {f"__launch_bounds__({bounds}) " if bounds else ""}'
        return f"{head}{name}({', '.join(parameters)})"


def _is_native(atomic: ir.Op) -> bool:
    if atomic.type in REALS:
        return atomic.name in ("atomic-add", "atomic-exch")
    return atomic.type in INTEGERS and atomic.name in BUILTINS


def _saturates(source: Type, target: Scalar) -> bool:
    """From or to 64 bits, the GPU turns NaN into the top bit rather than 0."""
    return source == FLOAT and target in (INT, UINT)


def _conversion(source: Scalar, target: Scalar, mode: str = "rz") -> str:
    return f"__{source}2{_INTEGERS[target]}_{mode}"
