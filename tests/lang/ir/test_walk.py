"""Renaming reaches every field that holds a variable, in any kind of node."""

from clcuda.lang.analysis.variables import variables_declared, variables_used
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import long, op, ref
from clcuda.lang.ir.types import LONG
from clcuda.lang.ir.walk import with_new_variables


def test_a_copy_has_its_own_variables_and_shares_the_others():
    total, i, term, size, scale = (ir.Var(x, LONG) for x in ("total", "i", "term", "size", "scale"))
    body = (ir.Let(term, op("*", ref(i), ref(scale))),)
    loop = ir.Preduce(total, "add", None, (i,), (ref(size),), body, ref(term))

    (copy,) = with_new_variables([loop], [total, i, term], {scale: long(3)})

    assert variables_declared(copy).isdisjoint([total, i, term])
    assert set(variables_used(copy)) == {size, copy.indices[0], copy.body[0].var}
    assert copy.body[0].value.args[1].value == 3
    assert set(variables_used(loop)) == {size, i, scale, term}
