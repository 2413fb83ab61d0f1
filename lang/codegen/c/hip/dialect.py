"""Where HIP differs from CUDA. One text serves wavefronts of 32 and of 64 lanes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from clcuda.lang.codegen.c.code import Code, call
from clcuda.lang.codegen.c.cuda import CudaSource
from clcuda.lang.codegen.c.cuda.builtins import BUILTINS, MISSING_ATOMICS, RESERVED
from clcuda.lang.codegen.c.cuda.dialect import Cuda
from clcuda.lang.codegen.c.cuda.program import translate
from clcuda.lang.codegen.c.dialect import Spelling
from clcuda.lang.codegen.c.unit import Unit
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import HALF, VOID, Scalar, Struct, Type, Vector

# A wavefront of 64 is two warps. `lanes` is the mask of those of this warp that have come.
_VOTES = "(unsigned)(__ballot({}a) >> (__lane_id() & 32)) & lanes"
_WARP_OPERATIONS = {
    "ballot": (f"return {_VOTES.format('')};",),
    "warp-any": (f"return ({_VOTES.format('')}) != 0;",),
    "warp-all": (f"return ({_VOTES.format('!')}) == 0;",),
    **{
        f"shfl{way}": (f"return __shfl{way.replace('-', '_')}(a, b & 31, 32);",)
        for way in ("", "-up", "-down", "-xor")
    },
    # The lanes run in step already, but the compiler must not move an access past this.
    "syncwarp": (
        '__builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");',
        "__builtin_amdgcn_wave_barrier();",
        '__builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");',
    ),
}


def _extreme(name: str, sign: str) -> dict[str, Any]:
    """Which overloads HIP has for integers depends on its version."""
    on_integers = dict.fromkeys(("int", "uint", "long", "ulong"), (f"return b {sign} a ? b : a;",))
    return on_integers | {"float": f"f{name}f", "double": f"f{name}"}


_BUILTINS: dict[str, Spelling] = {
    **BUILTINS,
    "min": _extreme("min", "<"),
    "max": _extreme("max", ">"),
    "lane-id": ("return __lane_id() & 31;",),
}
_MISSING_ATOMICS = MISSING_ATOMICS | {
    (f"atomic-{name.lower()}", "long"): (
        f"return atomic{name}((unsigned long long *)p, (unsigned long long)a);"
    )
    for name in ("And", "Or", "Xor")
}
_MENTIONED = (
    r"ballot|warp_(any|all)|shfl(_up|_down|_xor)?|syncwarp|select_impl|launch_bounds_impl\d"
)


class Hip(Cuda):
    name = "HIP"
    reserved = f"{RESERVED}|{_MENTIONED}"
    builtins = _BUILTINS
    missing_atomics = _MISSING_ATOMICS
    parameter_bytes = 4096
    preamble = '#pragma clang diagnostic ignored "-Weverything"'
    is_local = "__builtin_amdgcn_is_private"
    after_local = ()
    bounds_kept = 1  # HIP's second bound counts wavefronts, where the language's counts blocks

    def spell(self, kind: Type) -> str:
        # HIP's own vectors are classes, with operators that would clash with the program's.
        return Unit.spell(self, kind) if isinstance(kind, Vector) else super().spell(kind)

    def construct(self, kind: Scalar | Struct, fields: Sequence[Code]) -> Code:
        return Code(f"{self.spell(kind)}{{{', '.join(field.text for field in fields)}}}")

    def convert(self, value: Code, source: Scalar, target: Scalar) -> Code:
        if source == HALF:
            result = "__builtin_bit_cast(_Float16, x.bits)"
        elif target == HALF:
            result = "Half{__builtin_bit_cast(unsigned short, (_Float16)x)}"
        else:  # HIP's conversions are C's casts, which are undefined outside the target's range
            least, most = (self.literal(target, int(end)).text for end in target.limits)
            low, high = (self.literal(source, x).text for x in (target.limits[0], _past(target)))
            whole = self.cast(target, Code("x")).text
            result = f"isnan(x) ? 0 : x <= {low} ? {least} : x >= {high} ? {most} : {whole}"
        return call(self.helper(target, f"to_{target}", {"x": source}, f"return {result};"), value)

    def quicker(self, name: str, lines: Sequence[str]) -> Sequence[str]:
        return lines

    def rounding(self, node: ir.Op, target: Scalar) -> str | None:
        return None

    def cooperate(self, node: ir.Op, args: Sequence[Code]) -> Code:
        if node.name not in _WARP_OPERATIONS:
            return super().cooperate(node, args)
        params = {name: x.type for name, x in zip(("lanes", "a", "b"), node.args, strict=False)}
        body = _WARP_OPERATIONS[node.name]
        return call(self.helper(node.type, node.name.replace("-", "_"), params, *body), *args)

    def fail(self, node: ir.Assert, function: str) -> Code:
        """Ends the whole wavefront, once the lane that reports the failure has done so."""
        body = *_WARP_OPERATIONS["syncwarp"], "__builtin_amdgcn_endpgm();"
        return call(self.helper(VOID, "end_thread", {}, *body))


def _past(kind: Scalar) -> float:
    """The power of two just above an integer type's range, which every float type holds exactly."""
    return float(int(kind.limits[1]) + 1)


def emit(
    program: ir.Program, dense: frozenset[int] = frozenset(), is_guarded: bool = False
) -> CudaSource:
    """As CUDA's `emit`, for a program whose assertions have all become guards."""
    return translate(Hip, program, dense, is_guarded)
