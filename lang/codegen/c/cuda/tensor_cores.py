"""The built-ins for tensor cores, as inline PTX. They need compute capability 8.0."""

from __future__ import annotations

from collections.abc import Sequence

from clcuda.lang.codegen.c.code import Code, call
from clcuda.lang.codegen.c.names import words
from clcuda.lang.codegen.c.unit import Unit
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.constants import integer
from clcuda.lang.ir.types import UINT, VOID, Vector

_SHAPES = {
    "%mma-half": "m16n8k16.row.col.f32.f16.f16.f32",
    "%mma-bfloat16": "m16n8k16.row.col.f32.bf16.bf16.f32",
    "%mma-tf32": "m16n8k8.row.col.f32.tf32.tf32.f32",
}
_SHARED_ADDRESS = "unsigned at = (unsigned)__cvta_generic_to_shared(a);"


def _load_matrices(suffix: str) -> tuple[str, ...]:
    outputs = ", ".join(f'"=r"(r{n})' for n in range(4))
    instruction = f"ldmatrix.sync.aligned.m8n8.x4{suffix}.shared.b16 {{%0,%1,%2,%3}}, [%4];"
    assembly = f'asm volatile("{instruction}" : {outputs} : "r"(at) : "memory");'
    return _SHARED_ADDRESS, "unsigned r0, r1, r2, r3;", assembly, "return {r0, r1, r2, r3};"


_BODIES = {
    "%load-matrices": _load_matrices(""),
    "%load-transposed-matrices": _load_matrices(".trans"),
    "%copy-async": (
        _SHARED_ADDRESS,
        'asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"'
        ' :: "r"(at), "l"(b), "r"(c) : "memory");',
    ),
    "%commit-copies": ('asm volatile("cp.async.commit_group;" ::: "memory");',),
}
NAMES = frozenset({*_SHAPES, *_BODIES, "%wait-for-copies"})
HELPERS = r"mma_(half|bfloat16|tf32) load_(transposed_)?matrices copy_async commit_copies"
HELPERS += r" wait_for_copies_\d+"


def instruction(unit: Unit, node: ir.Op, args: Sequence[Code]) -> Code:
    """The first operand is the mask of lanes, which these have no use for."""
    name, types = "_".join(words(node.name)), [arg.type for arg in node.args[1:]]
    if node.name == "%wait-for-copies":
        pending = integer(node.args[1])
        wait = f'asm volatile("cp.async.wait_group %0;" :: "n"({pending}) : "memory");'
        return call(unit.helper(VOID, f"{name}_{pending}", {}, wait))
    body = _BODIES.get(node.name) or _product(node)
    params = dict(zip("abc", types, strict=False))
    return call(unit.helper(node.type, name, params, *body), *args[1:])


def _product(node: ir.Op) -> list[str]:
    lines: list[str] = []
    registers: list[str] = []
    for name, operand in zip("ab", node.args[1:], strict=False):
        kind = operand.type
        assert isinstance(kind, Vector)
        parts = [f"{name}.{field}" for field, _ in kind.fields]
        if kind.element.size == 2:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [f"{low}.bits | (unsigned){high}.bits << 16" for low, high in pairs]
        for part in parts:
            registers.append(word := f"r{len(registers)}")
            if kind.element == UINT or kind.element.size == 2:
                lines.append(f"unsigned {word} = {part};")
            else:
                rounding = f'asm("cvt.rna.tf32.f32 %0, %1;" : "=r"({word}) : "f"({part}));'
                lines += f"unsigned {word};", rounding
    operands = "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%10,%11,%12,%13}"
    outputs = ", ".join(f'"=f"(c.{field})' for field in "xyzw")
    inputs = ", ".join([*(f'"r"({x})' for x in registers), *(f'"f"(c.{x})' for x in "xyzw")])
    text = f'"mma.sync.aligned.{_SHAPES[node.name]} {operands};" : {outputs} : {inputs}'
    return [*lines, f"asm volatile({text});", "return c;"]
