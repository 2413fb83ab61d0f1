"""Each write in a parallel loop is the pass's own, or is made atomic, or is refused."""

import copy
import importlib.util
import textwrap

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.lang.analysis.effects import is_atomic
from clcuda.lang.ir import nodes as ir
from clcuda.lang.ir.types import SCALARS, is_number
from clcuda.lang.ir.walk import walk

SOURCE = """\
import clcuda.api as cu
Row, Grid = cu.Array[cu.{dtype}, 1], cu.Array[cu.{dtype}, 2]
Longs = cu.Array[cu.int64, 1]

@cu.defkernel
def bump(y: Row, k: int) -> int:
    y[k] += 1
    return 2

@cu.defkernel
def plus(a: cu.{dtype}, b: cu.{dtype}) -> cu.{dtype}:
    return a + b

@cu.defkernel
def flat(i: int, j: int, m: int) -> int:
    return i * m + j

@cu.defkernel({options})
def run(y: Row, x: Row, a: Grid, b: Longs, c: Longs, n: int, m: int, k: int):
{body}
"""
PASSES = 300


@pytest.fixture
def compiled(tmp_path):
    """A kernel from its body, in which | parts lines and the loop over i may be left out."""

    def load(body, dtype="float64", options=""):
        body = body.replace(" | ", "\n")
        if "prange" not in body:
            body = "for i in prange(n):\n" + textwrap.indent(body, "    ")
        body = textwrap.indent(body.replace("prange", "cu.prange"), "    ")
        path = tmp_path / f"case{len(list(tmp_path.iterdir()))}.py"
        path.write_text(SOURCE.format(body=body, dtype=dtype, options=options))
        spec = importlib.util.spec_from_file_location(path.stem, path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        plain = vars(module) | {x: getattr(module, x).__wrapped__ for x in ("bump", "plus", "flat")}
        return module.run, type(load)(module.run.__wrapped__.__code__, plain)

    return load


def atomics(kernel):
    return [node.name for node in walk(kernel.program().functions.values()) if is_atomic(node)]


def arguments(dtype="float64"):
    rng = np.random.default_rng(0)
    y, x = (rng.integers(1, 50, PASSES).astype(dtype) for _ in "yx")
    grid, bins = rng.integers(1, 50, (7, 7)).astype(dtype), rng.integers(0, 7, PASSES)
    return [y, x, grid, bins, np.zeros(7, np.int64), PASSES, 7, 3]


def agrees(kernel, plain, args):
    expected = copy.deepcopy(args)
    with np.errstate(over="ignore"):
        plain(*expected)
    kernel(*args)
    for found, wanted in zip(args, expected, strict=True):
        if np.asarray(found).dtype.kind == "f":
            np.testing.assert_allclose(found, wanted, rtol=1e-12)
        else:
            np.testing.assert_array_equal(found, wanted)


SHARED = [
    "y[0] = max(y[0], x[i])",
    "y[b[i]] = min(x[i], y[b[i]], 20.0)",
    "bump(y, b[i])",
    "y[b[i]] *= 2",
    "y[b[i]] /= x[i]",
    "y[b[i]] = x[i] + y[b[i]] - 3",
    "y[b[i]] = plus(y[b[i]], x[i])",
    "j = b[i] | y[j] = y[b[i]] + 1",
    "y[int(x[i]) // m] = y[int(x[i]) // m] + 1",
    "y[b[i]] += bump(x, 0)",
    "old = y[0] | new = old + x[i] | y[0] = new",
    "t = y[b[i]] | for j in range(3): |   t += j * x[i] | y[b[i]] = t",
    "t = y[b[i]] | if x[i] > t: |   t = x[i] | y[b[i]] = t",
    "if x[i] > y[b[i]]: y[b[i]] = x[i]",
    "if b[i] < 3 and y[0] >= x[i]: y[0] = x[i]",
    "old = y[0] | if x[i] > old: y[0] = x[i]",
    "if x[i] <= y[b[i]]: continue | y[b[i]] = x[i]",
    "if x[i] >= y[0]: continue | y[0] = x[i]",
    "if x[i] > y[b[i]]: pass | else: y[b[i]] = x[i]",
    "if not x[i] <= y[b[i]]: y[b[i]] = x[i]",
    "for i in prange(m - 1): |  for j in range(i * n // m, (i + 2) * n // m): y[j] *= 2",
    "for i in prange(m - 1): |  for j in range(i * n // m, (i + 1) * n // m + 1): y[j] *= 2",
    "for i in prange(m): |  for j in range(i * k, n if i == m - 2 else i * k + k): y[j] *= 2",
    "y[0] = x[i] if x[i] < y[0] else y[0]",
    "y[0] = y[0] + 1 if x[i] > 9 else y[0]",
    "c[b[i]] |= 1 << i % 9 | c[b[i]] = c[b[i]]|2",
    "c[0] = ~c[0] ^ i",
    "for i in prange(n - 1): |   y[i] += 1 |   y[i + 1] += 2",
    "for i in prange(-n, n): y[i] += 1",
    "for i in prange(n + k): y[i - k] += 1",
    "for i in prange(m): |  for j in prange(m): y[i + j] *= 2",
    "for i in prange(m): |  for j in range(m + 1): y[i * m + j] += 1",
    "for i in prange(m): |  for j in prange(m): |   a[i, j] += 1 |   a[j, i] += 2",
    "y[i // 2] += x[i]",
    "a[b[i], 0], a[b[i], 1] = a[b[i], 0] + 1, a[b[i], 1] + 2",
    "y[i * (k - 3)] += 1",
]


@pytest.mark.parametrize("body", SHARED)
def test_an_update_of_a_shared_element_loses_nothing(compiled, body):
    kernel, plain = compiled(body)
    assert atomics(kernel)
    with cu.device("check"):
        agrees(kernel, plain, arguments())


@pytest.mark.parametrize("dtype", [kind.dtype for kind in SCALARS if is_number(kind)])
def test_updates_of_every_width(device, compiled, dtype):
    """Neighbours that share a word with an updated element are written plainly meanwhile."""
    kernel, plain = compiled(
        "bump(y, 2 * b[i]) | if i < 7: y[2 * i + 1] = 5 | a[0, b[i]] = max(a[0, b[i]], x[i])"
        " | if x[i] < a[1, b[i]]: a[1, b[i]] = x[i] | if i < 9: a[2, b[i]] *= 2"
        " | a[6, 6] -= i < 9",
        dtype,
    )
    args = arguments(dtype)
    args[2][6, 6] = 99
    agrees(kernel, plain, args)


def test_bools_fields_vectors_and_globals(device):
    module = cu.module("""
        (defstruct cell (hits int16) (most float))
        (defglobal total 0)
        (defkernel note (void ((c cell*) (v float)))
          (set (aref c 0) (cell (int16 (+ (cell-hits (aref c 0)) 1)) (cell-most (aref c 0))))
          (set (cell-most (aref c 0)) (max (cell-most (aref c 0)) v)))
        (defkernel run (int ((cells cell*) (flags bool*) (p float3*) (n int)))
          (set total 0)
          (pfor ((i n))
            (note (pointer (aref cells (mod i 2))) (float i))
            (set (aref flags 0) (or (aref flags 0) (= i 7)))
            (set (aref flags 1) (and (/= i 9) (aref flags 1)))
            (set (aref flags 2) (not (aref flags 2)))
            (incf (aref p 0) (float3 1.0 2.0 3.0))
            (when (< i 3) (set (aref p 1) (* (aref p 1) 2.0)))
            (set (float3-x (aref p 2)) (fma 2.0 3.0 (float3-x (aref p 2))))
            (incf total 2))
          (return total))""")
    cells = np.array(
        [(0, np.nan), (1, 500)], np.dtype([("hits", "i2"), ("most", "f4")], align=True)
    )
    flags, p = np.array([False, True, False]), np.ones((3, 3), np.float32)
    assert module.run(cells, flags, p, 101) == 202
    assert cells.tolist() == [(51, 100), (51, 500)]
    assert flags.tolist() == [True, False, True]
    assert p.tolist() == [[102, 203, 304], [8, 8, 8], [607, 1, 1]]


def test_a_struct_that_is_changed_and_stored_back():
    module = cu.module("""
        (defstruct cell (hits int) (most int))
        (defkernel run (void ((cells cell*) (n int)))
          (pfor ((i n))
            (let ((c (aref cells (mod i 2))))
              (incf (cell-hits c))
              (when (> i (cell-most c)) (set (cell-most c) i))
              (set (aref cells (mod i 2)) c))))""")
    cells = np.zeros(2, [("hits", "i4"), ("most", "i4")])
    with cu.device("check"):
        module.run(cells, 101)
    assert cells.tolist() == [(51, 100), (50, 99)]


@pytest.mark.parametrize("body", ["for i in prange(k, n): y[i] *= 2", "y[i + k] += 1"])
def test_a_range_may_not_reach_an_element_from_both_ends(compiled, body):
    kernel, plain = compiled(body)
    agrees(kernel, plain, [*arguments()[:5], PASSES - 5, 0, -5])
    with pytest.raises(cu.KernelError, match="a negative and a positive index"):
        kernel(*arguments()[:5], PASSES + 1, 0, -5)


@pytest.mark.parametrize("stride", [-1, 0, 2, 3, 9])
def test_the_arguments_decide_whether_rows_overlap(stride):
    kernel = cu.defkernel("""
        (defkernel run (void ((y int*) (stride int) (columns int)))
          (pfor ((i 5) (j columns)) (incf (aref y (+ 5 (* i stride) j)))))""")
    y = np.zeros(50, np.int32)
    with cu.device("check"):
        kernel(y, stride, 3)
    hits = [5 + i * stride + j for i in range(5) for j in range(3)]
    assert y.tolist() == np.bincount(hits, minlength=50).tolist()
    (branch,) = [node for node in walk(kernel.program().entry) if isinstance(node, ir.If)]
    assert not any(map(is_atomic, walk(branch.then)))


def test_an_augmented_statement_takes_any_integer(compiled):
    kernel, _ = compiled("y[0] |= 1 << b[i] | y[1] -= b[i] | y[2] ^= i == 5", "uint64")
    y, _, _, bins, *_ = args = arguments("uint64")
    y[:3] = 0
    kernel(*args)
    assert y[:3].tolist() == [127, 2**64 - int(bins.sum()), 1]


@pytest.mark.parametrize("options", ["", 'allow_races=["y"]'])
def test_an_augmented_statement_stays_atomic_if_its_operand_reads_the_element(compiled, options):
    kernel, plain = compiled("y[b[i]] -= x[i] + (y[b[i]] > 99)", options=options)
    assert atomics(kernel) == ["atomic-sub"]
    agrees(kernel, plain, arguments())


def test_a_nan_is_treated_as_the_spelling_says(device, compiled):
    kernel, _ = compiled("if x[i] > y[0]: y[0] = x[i] | if x[i] > y[1]: y[1] = x[i]")
    args = arguments()
    args[0][1] = args[1][5] = np.nan
    kernel(*args)
    np.testing.assert_array_equal(args[0][:2], [49, np.nan])


def test_a_test_that_fails_lets_a_nan_in_and_out(device, compiled):
    kernel, plain = compiled("if x[i] <= y[b[i]]: continue | y[b[i]] = x[i]")
    args = arguments()
    args[0][:3], args[1][0], args[3][0] = np.nan, np.nan, 9
    agrees(kernel, plain, args)


def test_many_workers_lose_no_update(compiled):
    kernel, _ = compiled("y[i % 3] += 1 | x[0] = x[0] * 3 | a[0, 0] ^= 1", "uint16")
    args = arguments("uint16")
    (y, x, a), count = copy.deepcopy(args[:3]), 3 * 100_001
    kernel(*args[:5], count, 0, 0)
    assert args[0][:3].tolist() == [(int(n) + count // 3) % 65536 for n in y[:3]]
    assert (args[1][0], args[2][0, 0]) == (int(x[0]) * pow(3, count, 65536) % 65536, a[0, 0] ^ 1)


@pytest.mark.parametrize(
    "body",
    [
        "y[c[b[i]]] = x[i] | c[b[i]] += 1",
        "at = c[b[i]] | c[b[i]] = at + 1 | y[at] = x[i]",
        "c[b[i]] += 1 | y[c[b[i]] - 1] = x[i]",
    ],
)
def test_a_cursor_gives_each_pass_a_place(compiled, body):
    y, x, _, bins, cursors, *_ = args = arguments()
    ends = np.bincount(bins).cumsum()
    cursors[1:] = ends[:-1]
    with cu.device("check"):
        compiled(body)[0](*args)
    assert cursors.tolist() == ends.tolist()
    for number, part in enumerate(np.split(y, ends[:-1])):
        assert sorted(part) == sorted(x[bins == number])


@pytest.mark.parametrize(
    "body",
    [
        "if x[i] < y[b[i]]: |   c[0] = 1 |   y[b[i]] = x[i]",
        "j = b[i] | old = c[j] | if i < 5 or old < -i: continue | c[j] = -i",
        "if x[i] < y[b[i]] and x[i] > 9: y[b[i]] = x[i]",
        "old = y[b[i]] | if x[i] > 9 and x[i] < old: y[b[i]] = x[i]",
        "if x[i] < y[b[i]]: |   if x[i] > 9: y[b[i]] = x[i]",
    ],
)
def test_a_test_that_guards_more_than_the_update(compiled, body):
    kernel, plain = compiled(body)
    assert atomics(kernel) == ["atomic-min"]
    agrees(kernel, plain, arguments())


PLAIN = [
    # Each pass has its own elements.
    "y[i] += x[i] | y[i] *= 2 | y[i] = max(y[i], 3.0)",
    "bump(y, i)",
    "y[i] -= 0.5 * y[i]",
    "y[n - 1 - i] += 1",
    "for i in prange(k, n): y[i] += 1",
    "for i in prange(0, n, k): y[i] += 1",
    "for i in prange(n // 2): |  y[2 * i] += 1 |  y[2 * i + 1] += y[2 * i]",
    "for i in prange(m): |  y[i] += 1 |  y[i + m] += y[i]",
    "for i in prange(m): |  for j in prange(m): y[flat(i, j, m)] += 1",
    "for i in prange(m): |  for j in range(k): y[j * m + i] += 1",
    "for i in prange(m): |  for j in range(i, m): y[i * m + j] += 1",
    "for i in prange(m): |  for j in prange(k): |   for h in range(k): y[(i * k + j) * k + h] -= 1",
    "for i in prange(0, n, 16): |  for j in range(i, min(i + 16, n)): y[j] += 1",
    "for i in prange(m): |  for j in range(i, n, m): y[j] *= 2",
    "for i in prange(m): |  j = 0 |  while j < m: |   y[i * m + j] *= 2 |   j += 1",
    "for i in prange(m): |  j = 0 |  while j != m: |   y[i * m + j] += 2 |   j += 1",
    "for i in prange(m * m): a[i // m, i % m] += 1",
    "for i in prange(m): |  j = i * m |  j += 2 |  y[j] += 1",
    "for i in prange(m): |  for j in range(m): a[i, b[j]] += 1",
    "for i in prange(6): |  for j in range(c[i], c[i + 1]): y[j] /= 2",
    "for i in prange(k + 1, m): |  for j in prange(k + 1, m): a[i, j] -= a[i, k] * a[k, j]",
    "for i in prange(k + 1, m): |  for j in prange(k + 1, m):"
    " |   y[i * m + j] = y[i * m + j] - y[k * m + j]",
    "for i in prange(m): |  if i != k: |   for j in range(m): a[i, j] -= x[i] * a[k, j]",
    "for i in prange(n // 2): y[i], y[n - 1 - i] = y[n - 1 - i], y[i]",
    "for i in prange(len(y) // 2): y[i], y[-1 - i] = y[-1 - i], y[i]",
    "for i in prange(50): y[i] = y[i + k] + 1",
    "for i in prange(m): y[i] += y[i + m]",
    "for i in prange(k): y[i] = y[i + m]",
    "for i in prange(1, n - 1): |  if i % 2 == k % 2: y[i] = y[i - 1] + y[i + 1]",
    "for i in prange(1, n - 1): y[i] = y[i - 1] + y[i + 1] if i % 2 else y[i]",
    "for i in prange(m): |  for j in range(i): a[j, i] = a[i, j]",
    "for i in prange(m): |  for j in range(m): |   if j == i: break |   a[j, i] = a[i, j] + 1",
    "if i == 0: y[0] = 2 * y[0] + 1",
    "for i in prange(m): |  for j in range(i * n // m, (i + 1) * n // m): y[j] *= 2",
    "for i in prange(m): |  for j in range(i * n // m + 1, (i + 1) * n // m):"
    " |   y[j] = y[j] + y[j - 1]",
    "for i in prange(m): |  for j in range(i * k, n if i == m - 1 else i * k + k): y[j] *= 2",
    "for i in prange(8): y[i % 8] = x[i]",
    # The arguments may keep the passes apart.
    "for i in prange(m): y[(i + 3) % 8] = x[i]",
    "for i in prange(m): y[min(i, 7)] = x[i]",
    # The data may keep the passes apart.
    "for i in prange(m): y[b[i] + 7 * i] = x[i]",
    "if x[i] == -1: y[0] = i",
    "for i in prange(1, n): |  v = y[i] |  if x[i] < 0: v = y[i - 1] + 1 |  y[i] = v",
    # Shared elements get the same value from all.
    "y[0] = k | x[i] = y[0]",
    "y[i] = y[0]",
    "y[i // 2] = x[i // 2]",
    "if c[0] == 0 and x[i] > 9: c[0] = 1",
    "for i in prange(m): |  for j in prange(m): a[i, j] = a[j, i] = x[i] * x[j]",
    "for i in prange(m): |  for j in prange(m): a[min(i, j), max(i, j)] = x[i] + x[j]",
    "for i in prange(m): |  for j in prange(m): a[i, j] = min(a[i, j], a[i, k] + a[k, j])",
    "for i in prange(m): |  for j in range(m):"
    " |   if a[i, k] + a[k, j] < a[i, j]: a[i, j] = a[i, k] + a[k, j]",
]  # fmt: skip


@pytest.mark.parametrize("body", PLAIN)
def test_what_is_right_as_written_stays_plain(compiled, body):
    kernel, plain = compiled(body)
    assert not atomics(kernel)
    agrees(kernel, plain, arguments())


@pytest.mark.parametrize(
    "body",
    [
        "for i in prange(len(c) - m): c[i] += c[i + m]",
        "for i in prange(1, a.shape[1] - 1): a[k, i] = a[m, i - 1] + a[m, i + 1]",
    ],
)
def test_a_loop_that_is_right_for_some_arguments_is_compiled(compiled, body):
    y, x, a, b, _, n, _, k = arguments()
    agrees(*compiled(body), [y, x, a, b, np.arange(7), n, 4, k])


REFUSED = [
    "y[i] = y[i - 1] + 1",
    "y[c[0]] = x[i] | c[0] += 1",
    "if x[i] > 9: |  y[c[0]] = x[i] |  c[0] += 1",
    "for i in prange(k, m): y[i] += y[i - 1]",
    "for i in prange(len(y) - 1): y[i] = y[i + 1]",
    "for i in prange(1, n): y[i] = max(y[i], y[i - 1])",
    "for i in prange(1, n): y[i] = y[i - 1] + 1 if x[i] > 9 else 0",
    "y[i] = y[n - 1 - i]",
    "for i in prange(len(y)): y[i] = y[-1 - i]",
    "y[i] /= y[0]",
    "for i in prange(len(y)): y[i] -= y[k]",
    "y[0] = 2 * y[0] + x[i]",
    "y[0] = x[i]",
    "y[0] += x[i] * y[0]",
    "y[i // 2] = x[i]",
    "y[i // 16] = x[i]",
    "y[i % 8] = x[i]",
    "y[i & 255] = x[i]",
    "for i in prange(len(x)): y[i // 16] = x[i]",
    "y[0] += x[i] | y[0] *= 2",
    "y[0] = 0 | y[0] += x[i]",
    "y[0] = x[i] | x[i] = 2 * y[0]",
    "bump(y, 0) | x[i] = y[0]",
    "if x[i] > y[0]: |  y[0] = x[i] |  c[0] = i",
    "for i in prange(m): |  for j in prange(m): a[i, j] = a[j, i]",
    "for i in prange(1, m): |  for j in range(m): a[i, j] = a[i - 1, j] + a[i, j]",
    "for i in prange(1, m): |  for j in prange(k): y[flat(i, j, k)] = y[flat(i - 1, j, k)]",
    "for i in prange(m): |  for j in prange(m): y[i] = y[i] * 0.5 + a[i, j]",
    "for i in prange(m): |  for j in range(m): y[j] = a[i, j]",
]


@pytest.mark.parametrize("body", REFUSED)
def test_a_dependence_is_refused_unless_it_is_meant(compiled, body):
    with pytest.raises(cu.CompileError, match=r"one pass of a parallel loop writes an element"):
        compiled(body)[0].program()
    compiled(body, options='allow_races=["y", "a", "c"]')[0].program()


def test_the_refusal_shows_both_lines_and_the_remedy():
    module = cu.module("""
        (defkernel before (float ((y float*) (i int)))
          (return (aref y (- i 1))))
        (defkernel run (void ((y float*) (n int)))
          (pfor ((i n))
            (when (> i 0) (set (aref y i) (+ (before y i) 1.0)))))""")
    with pytest.raises(cu.CompileError) as caught:
        module.run.program()
    parts = "(set (aref y i)", "(return (aref y (- i 1)))", "a copy of the array", "allow-races"
    assert all(part in str(caught.value) for part in parts)
    assert f":{caught.value.line - 3}:" in caught.value.hint


def test_allow_races_leaves_all_but_augmented_statements_as_written(compiled):
    kernel, _ = compiled("y[b[i]] = y[b[i]] * 2 | y[b[i]] += 1", options='allow_races=["y"]')
    assert atomics(kernel) == ["atomic-add"]


def test_a_shared_sum_has_a_derivative(compiled):
    y, x, _, bins, *_ = args = arguments()
    with cu.Tape() as tape:
        compiled("y[b[i]] = y[b[i]] + x[i] * x[i]")[0](*args)
    weights = np.arange(float(PASSES))
    np.testing.assert_allclose(tape.vjp([y], [weights], wrt=[x])[0], 2 * x * weights[bins])


@pytest.mark.parametrize("body", ["y[b[i]] *= x[i]", "y[0] /= x[i]", "if x[i] > y[0]: y[0] = x[i]"])
def test_other_shared_updates_refuse_a_derivative(compiled, body):
    y, x, *_ = args = arguments()
    with pytest.raises(cu.CompileError, match="has no derivative"):
        with cu.Tape() as tape:
            compiled(body)[0](*args)
        tape.vjp([y], [1.0], wrt=[x])
