"""Atomics that a dialect lacks, as the bodies of functions of a pointer `p` and `a` and `b`."""

from __future__ import annotations

from clcuda.lang.codegen.c.code import Code
from clcuda.lang.codegen.c.dialect import Dialect
from clcuda.lang.codegen.c.operations import convert
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import FLOAT, NARROW_FLOATS, UINT, ULONG, Scalar, is_float

# What each atomic stores, given what it found and its operands.
UPDATES = {
    "atomic-add": "{old} + a",
    "atomic-sub": "{old} - a",
    "atomic-mul": "{old} * {wrapping}a",
    "atomic-div": "{old} / a",
    "atomic-min": "a < {old}{or_nan} ? a : {old}",
    "atomic-max": "a > {old}{or_nan} ? a : {old}",
    "atomic-fmin": "a < {old} || isnan({old}) ? a : {old}",
    "atomic-fmax": "a > {old} || isnan({old}) ? a : {old}",
    "atomic-and": "{old} & a",
    "atomic-or": "{old} | a",
    "atomic-xor": "{old} ^ a",
    "atomic-inc": "{old} >= a ? 0 : {old} + 1",
    "atomic-dec": "{old} == 0 || {old} > a ? a : {old} - 1",
    "atomic-exch": "a",
    "atomic-cas": "{old} == a ? b : {old}",
}


def word_of(kind: Scalar) -> Scalar:
    """The narrowest type with a compare-and-swap that holds a `kind`."""
    return ULONG if kind.size == 8 else UINT


def _updated(dialect: Dialect, node: ir.Op) -> str:
    kind, old = node.type, Code("old")
    assert isinstance(kind, Scalar)
    text = UPDATES[node.name].format(
        old=(convert(dialect, old, kind, FLOAT) if kind in NARROW_FLOATS else old).text,
        wrapping="" if is_float(kind) else f"({dialect.spell(word_of(kind))})",
        or_nan=" || isnan(a)" * is_float(kind),
    )
    return convert(dialect, Code(text), FLOAT, kind).text if kind in NARROW_FLOATS else text


def plain_update(dialect: Dialect, node: ir.Op) -> list[str]:
    """For a thread's own variable, which needs no atomic and can have none."""
    return [
        f"{dialect.spell(node.type)} old = *p;",
        f"*p = {_updated(dialect, node)};",
        "return old;",
    ]


def swapping_update(dialect: Dialect, node: ir.Op, space: str, load: str, swap: str) -> list[str]:
    """A loop round the compare-and-swap named `swap`, whose first guess `load` reads from `word`.

    A narrow element is swapped within its aligned word, which a device allocates whole. The swap
    fails if a neighbour has changed meanwhile, so no write to one is lost.
    """
    kind = node.type
    assert isinstance(kind, Scalar)
    word, spelt, count = dialect.spell(word_of(kind)), dialect.spell(kind), max(4 // kind.size, 1)
    return [
        f"int part = {'(size_t)p % 4 / sizeof *p' if count > 1 else 0};",
        f"{space}{word} *word = ({space}{word} *)(p - part);",
        f"for ({word} guess = {load};;) {{",
        f"    union {{ {word} bits; {spelt} parts[{count}]; }} cell = {{guess}};",
        f"    {spelt} old = cell.parts[part];",
        f"    cell.parts[part] = {_updated(dialect, node)};",
        f"    {word} found = cell.bits == guess ? guess : {swap}(word, guess, cell.bits);",
        "    if (found == guess) return old;",
        "    guess = found;",
        "}",
    ]
