"""Affine forms, against what the expressions evaluate to."""

import random

import pytest

from clcuda.lang.analysis.affine import Affine, Linearizer, slope
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.builder import cast, op, ref
from clcuda.lang.ir.types import INT, LONG, UINT

I, J, U = ir.Var("i", INT), ir.Var("j", INT), ir.Var("u", UINT)  # noqa: E741


class Named(Linearizer):
    def opaque(self, value, operands):
        return Affine.of_term(value.var.name if isinstance(value, ir.Ref) else "other")


def made(rng, depth):
    """A random affine expression, and the same as Python text."""
    if not depth:
        n = rng.randint(-9, 9)
        return rng.choice([(ref(I), "i"), (ref(J), "j"), (ir.Const(INT, n), f"({n})")])
    (a, left), (b, right), n = made(rng, depth - 1), made(rng, depth - 1), rng.randint(-3, 3)
    return rng.choice(
        [
            (op("+", a, b), f"({left} + {right})"),
            (op("-", a, b), f"({left} - {right})"),
            (op("*", a, n), f"({left} * {n})"),
            (op("*", op("min", ir.Const(INT, n), 1), a), f"(min({n}, 1) * {left})"),
            (op("%negate", a), f"(-{left})"),
        ]
    )


def test_a_form_has_the_value_of_its_expression():
    rng = random.Random(1)
    for _ in range(200):
        value, text = made(rng, 3)
        form, at = Named().form(cast(LONG, value)), {"i": rng.randint(-50, 50), "j": 7}
        assert form.constant + sum(n * at[term] for term, n in form.terms.items()) == eval(text, at)


@pytest.mark.parametrize(
    "value",
    [
        op("*", ref(I), ref(J)),
        op("/", ref(I), 2),
        op("+", ref(U), 1),
        op("shl", ref(I), 3),
        cast(UINT, ref(I)),
        cast(INT, cast(LONG, ref(I))),
        op("-", ir.Const(UINT, 0), 1),
        op("/", ir.Const(INT, 1), 0),
    ],
)
def test_what_is_not_linear_or_may_wrap_is_a_term(value):
    assert Named().form(value) == Affine.of_term("other")


def test_terms_cancel_only_if_they_are_known_to_be_equal():
    difference = op("-", ref(I), ref(I))
    assert Named().form(difference).value == 0
    assert Linearizer().form(difference).value is None


def test_slopes_ignore_wrapping():
    assert slope(op("shl", ref(U), 3), [2, 0]) == 16
    assert slope(op("-", ref(U), ref(U)), [2, 5]) == -3
    assert slope(op("*", ref(I), ref(J)), [1, 0]) is None
    assert slope(op("shl", ref(I), 32), [1, 0]) is None
