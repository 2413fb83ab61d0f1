"""Keeps masks as whole 32-bit lanes, on processors that have no mask registers.

Left to itself, LLVM packs a mask into bytes between basic blocks and unpacks it for each use, which
can double the time of a divergent loop. Here every mask is still a vector of `i1` to its users, but
is the sign of a wide twin, and logic and stack slots work on the twins.
"""

from __future__ import annotations

from clcuda.lang.codegen.llvm.builder import Builder, Module, Operand, Reg


def _is_mask(value: Reg) -> bool:
    return value.element == "i1" and value.lanes > 1


class WideMaskBuilder(Builder):
    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self._twins: dict[Reg, Reg] = {}
        self._mask_slots: set[Reg] = set()

    def _wide(self, mask: Reg) -> Reg:
        if mask in self._twins:
            return self._twins[mask]
        wide = self.convert("sext", mask, "i32")
        if mask.is_constant:
            return wide
        # The fence costs nothing, and stops LLVM from narrowing the logic again.
        fenced = self.intrinsic("arithmetic.fence", self.convert("bitcast", wide, "float"))
        return self.convert("bitcast", fenced, "i32")

    def _narrow(self, wide: Reg) -> Reg:
        self._twins[mask := self.compare("slt", wide, 0)] = wide
        return mask

    def op(self, opcode: str, a: Reg, b: Operand) -> Reg:
        if _is_mask(a) and opcode in ("and", "or", "xor"):
            return self._narrow(super().op(opcode, self._wide(a), self._wide(a.like(b))))
        return super().op(opcode, a, b)

    def select(self, test: Reg, a: Reg, b: Operand) -> Reg:
        if _is_mask(test) and _is_mask(a):
            otherwise = self.op("and", self.invert(test), b)
            return self.op("or", self.op("and", test, a), otherwise)
        return super().select(test, a, b)

    def slot(self, like: Reg, count: int = 1) -> Reg:
        if not _is_mask(like):
            return super().slot(like, count)
        self._mask_slots.add(slot := super().slot(like._replace(element="i32"), count))
        return slot

    def load(self, like: Reg, pointer: Reg, align: int = 0) -> Reg:
        if pointer in self._mask_slots:
            return self._narrow(super().load(like._replace(element="i32"), pointer))
        return super().load(like, pointer, align)

    def store(self, value: Reg, pointer: Reg, align: int = 0) -> None:
        super().store(self._wide(value) if pointer in self._mask_slots else value, pointer, align)
