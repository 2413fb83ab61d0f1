"""Which updates in a parallel loop are made atomic."""

import ast

import pytest

from clcuda.lang.frontend.python.collisions import Collisions


@pytest.mark.parametrize(
    ("before", "body", "atomic"),
    [
        ("pass", "a[i] += 1; b[i, 0] += 1; b[i, 1] += 1", [False, False, False]),
        ("pass", "a[i] += 1; a[i + 1] += 1; b[i] += 1", [True, True, False]),
        ("a, b = b, a", "a[i] += 1; b[i] += 1", [False, False]),
        ("t = a; u = t", "u[i] += 1; a[0] += 1", [True, True]),
        ("t = a if c else b", "t[i] += 1; a[i + 1] += 1; b[i] += 1", [True, True, False]),
        ("t: Row = a", "t[i] += 1; a[i + 1] += 1", [True, True]),
    ],
)
def test_updates_collide_through_any_name_of_their_array(before, body, atomic):
    function = ast.parse(f"{before}\nfor i in prange(n): {body}")
    loop = function.body[-1]
    collisions = Collisions(function, loop, ["i"])
    assert [collisions.may_collide(update.target) for update in loop.body] == atomic
