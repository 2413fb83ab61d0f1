"""Passes that meet for some arguments or data give the plain function's result.

The `check` device reports a race if such passes run in parallel.
"""

import copy
import importlib.util
import textwrap

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.api.launch.launcher import Observer, observer
from clcuda.lang.passes.schedule.meetings import fallback
from clcuda.tools.cli import main

SOURCE = """\
import clcuda.api as cu
Row, Grid, Longs = cu.Array[float, 1], cu.Array[float, 2], cu.Array[int, 1]

@cu.defkernel
def blend(y: Row, k: int, v: float):
    y[k] = 0.5 * y[k] + v

@cu.defkernel
def clamped(k: int, most: int) -> int:
    if k > most:
        return most
    return k

@cu.defkernel({options})
def run(y: {row}, x: Row, a: Grid, g: Longs, c: Longs, n: int, m: int, k: int):
{body}
"""
PASSES = 200


def imported(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.fixture
def compiled(tmp_path):
    def load(body, options="", row="Row"):
        body = body.replace(" | ", "\n")
        if "prange" not in body:
            body = "for i in prange(n):\n" + textwrap.indent(body, "    ")
        body = textwrap.indent(body.replace("prange", "cu.prange"), "    ")
        path = tmp_path / f"meeting{len(list(tmp_path.iterdir()))}.py"
        path.write_text(SOURCE.format(body=body, options=options, row=row))
        module = imported(path)
        plain = vars(module) | {x: getattr(module, x).__wrapped__ for x in ("blend", "clamped")}
        return module.run, type(load)(module.run.__wrapped__.__code__, plain)

    return load


def arguments(groups="repeated", n=PASSES, m=7, k=3):
    rng, size = np.random.default_rng(0), 2 * PASSES
    g = {
        "repeated": rng.integers(0, 7, size),
        "one repeat": np.r_[np.arange(n - 1)[::-1], 5],
        "from both ends": np.r_[-1, np.arange(n - 2), size - 1],
        "permutation": rng.permutation(n),
        "ascending": 2 * np.arange(n),
        "distinct": rng.permutation(size)[:n],
    }[groups]
    y, x, a = rng.uniform(-9, 9, size), rng.uniform(0, 9, size), rng.uniform(0, 9, (size, 3))
    return [y, x, a, g, np.zeros(size, np.int64), n, m, k]


def agrees(kernel, plain, args):
    expected = copy.deepcopy(args)
    plain(*expected)
    kernel(*args)
    for found, wanted in zip(args, expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-9)


class Writers(Observer):
    """Notes the threads of each launch that changes `array`."""

    def __init__(self, array):
        self.array, self.threads = array, []

    def launch(self, launcher, session, operands, geometry):
        before = self.array.copy()
        launcher.perform(session, operands, geometry)
        if (before != self.array).any():
            self.threads.append(np.prod(geometry.grid) * np.prod(geometry.block))


def runs_in_parallel(kernel, plain, args):
    token = observer.set(writers := Writers(args[0]))
    try:
        with cu.device("check"):
            agrees(kernel, plain, args)
    finally:
        observer.reset(token)
    (threads,) = writers.threads
    return threads > 1


def each_body(bodies, quick):
    slow = [pytest.param(x, marks=pytest.mark.slow) for x in bodies[quick:]]
    return pytest.mark.parametrize("body", bodies[:quick] + slow)


MEAN = "c[g[i]] += 1 | y[g[i]] += (x[i] - y[g[i]]) / c[g[i]]"
ARGMAX = "if x[i] > y[g[i]]: |  y[g[i]] = x[i] |  c[g[i]] = i"
THROUGH_DATA = [
    MEAN,
    ARGMAX,
    "j = g[i] | if y[j] < 0 or x[i] < y[j]: y[j] = x[i]",
    "j = g[i] | if y[j] < 0: y[j] = x[i] | else: y[j] = min(y[j], x[i])",
    "blend(y, g[i], x[i])",
    "if y[g[i]] < 20: y[g[i]] += x[i]",
    "y[g[i]] += 1 | for j in range(3): a[g[i], j] = 0.5 * a[g[i], j] + x[i]",
    "for i in prange(n // 2): |  for j in range(2 * i, 2 * i + 2): blend(y, g[j], x[j])",
    "for i in prange(n // 4): |  for j in prange(4): blend(y, g[4 * i + j], x[j])",
    "t = 0.0 | for i in prange(n): |  t += y[g[i]] |  y[g[i]] = 2 * y[g[i]] + 1 | x[0] = t",
]


@each_body(THROUGH_DATA, quick=4)
def test_passes_run_in_order_just_if_their_indices_repeat(compiled, body):
    kernel, plain = compiled(body)
    assert not runs_in_parallel(kernel, plain, arguments("repeated"))
    assert runs_in_parallel(kernel, plain, arguments("distinct"))


IN_STEPS = [
    "y[g[i]] *= 0.5 | y[g[i]] += x[i]",
    "t = a[g[i]].copy() | a[g[i]] = 0.5 * t + x[i]",
    "a[g[i]] -= 0.1 * a[g[i]].sum() * x[i]",
    "y[c[g[i]]] -= x[i] | c[g[i]] = i",
    "blend(y, clamped(g[i], k), x[i])",
    "y[g[i]] += x[i] | y[g[i]] = min(y[g[i]], 20.0)",
    "a[g[i]] *= 0.5 | a[g[i]] += x[i]",
    "a[g[i]] = 0.5 * a[g[i], ::-1] + x[i]",
    "y[g[i] : g[i] + 2] = 0.5 * y[g[i] : g[i] + 2] + x[i]",
]


@each_body(IN_STEPS, quick=5)
def test_an_element_that_changes_in_several_steps(compiled, body):
    kernel, plain = compiled(body)
    assert len(kernel.routine().runner.plan.launches) > 1
    agrees(kernel, plain, arguments("repeated"))


ACROSS = [
    "y[i] = y[g[i]] + 1",
    "y[g[i]] += y[i]",
    "if c[g[i]] == 0: |  c[g[i]] = 1 |  y[i] = 0",
    "if x[i] > 3: y[i] = y[i + 1] + 1",
    "if y[i] > y[i + 1]: y[i], y[i + 1] = y[i + 1], y[i]",
    "b = 0 | while x[i] > b: b += 1 | y[b] = 0.5 * y[b] + x[i]",
    "y[g[i]] = y[i]",
    "y[i] = c[g[i]] | c[g[i]] = 1",
    "if c[g[i]]: y[i] = 0 | c[g[i]] = 1",
    "j = g[i] // 4 | if c[j] >> g[i] & 1 == 0: |  c[j] |= 1 << g[i] |  y[i] = 0",
    "if y[i] < 0: y[i] = y[g[i]] + 1",
    "t = 0.0 | for j in range(i): t = max(t, y[j] + 1) | y[i] = t",
    "if y[(i + 1) % n] > 0: y[i] = -1 | else: y[i] = 1",
    "y[i] = 0 | y[g[i]] += x[i]",
    "y[i] = x[i] | y[i + 1] = -x[i]",
    "if y[i] < 0: y[i] = y[i + 1]",
    "if y[i] > 0 and y[i + 1] < 0: y[i], y[i + 1] = -1, 1",
    "s = 0.0 | for j in range(n): s += x[j] * y[j] / 900 | y[i] = s",
    "s = 0.0 | for j in range(i, i + 3): s += y[g[j]] | y[i] = s / 3",
    "h = g[i] % len(c) | while c[h]: h = (h + 1) % len(c) | c[h] = i + 1 | y[i] = 0",
    "t = 0 | for i in prange(n): |  if c[g[i]] == 0: |   c[g[i]] = 1 |   t += 1 | y[0] = t",
]


@each_body(ACROSS, quick=4)
def test_a_pass_that_uses_what_another_changes(compiled, body):
    assert not runs_in_parallel(*compiled(body), arguments("repeated"))


@pytest.mark.parametrize("body", [ACROSS[0], pytest.param(ACROSS[1], marks=pytest.mark.slow)])
def test_every_device_tests_a_read_through_other_indices(device, compiled, body, monkeypatch):
    monkeypatch.setattr(fallback, "_FEW_SHORT_PASSES", 1)
    kernel, plain = compiled(body)
    agrees(kernel, plain, arguments("repeated"))
    (args := arguments("repeated"))[3] += PASSES
    agrees(kernel, plain, copy.deepcopy(args))
    assert device != "cpu" or runs_in_parallel(kernel, plain, args)


def test_each_way_of_showing_that_indices_differ(compiled):
    kernel, plain = compiled("y[g[i]] = 0.5 * y[g[i]] + x[i]")
    for groups in "permutation", "ascending", "distinct", "one repeat", "from both ends":
        expected = groups not in ("one repeat", "from both ends")
        assert runs_in_parallel(kernel, plain, arguments(groups)) == expected, groups


@pytest.mark.parametrize("row", ["Row", "cu.Pointer[float]"])
def test_every_device_orders_them(device, compiled, row, monkeypatch):
    monkeypatch.setattr(fallback, "_FEW_SHORT_PASSES", 1)
    kernel, plain = compiled(ARGMAX, row=row)
    for groups in "repeated", "permutation", "distinct":
        agrees(kernel, plain, arguments(groups))
    args = arguments("distinct")
    with cu.capture() as steps:
        kernel(*args)
    args[3] %= 5
    agrees(lambda *_: steps.replay(), plain, args)


@pytest.mark.parametrize(
    ("body", "apart", "meeting"),
    [
        ("y[min(i, 7)] = x[i]", {"n": 8}, {"n": 9}),
        ("y[(i + 3) % 8] = x[i]", {"n": 8}, {"n": 9}),
        ("y[i % m] = x[i]", {"m": PASSES}, {"m": PASSES - 1}),
        ("y[(i + 1) & 15] = x[i]", {"n": 16}, {"n": 17}),
        ("y[i] = y[i + k] + 1", {"k": PASSES}, {"k": PASSES - 1}),
        ("y[i] = y[i + k] + 1", {"k": 0}, {"k": -PASSES - 1}),
        ("y[2 * i] += y[2 * i + k]", {"n": 99, "k": 3}, {"n": 99, "k": 4}),
        ("if x[i] > 1: y[i] = y[i + k] + 1", {"k": PASSES}, {"k": 9}),
        ("if i < m: y[i] += y[i + k]", {"m": 50, "k": 50}, {"m": 50, "k": 49}),
        ("for i in prange(m): |  for j in range(3): blend(y, i * k + j, x[i])", {}, {"k": 2}),
    ],
)
def test_passes_run_in_order_just_if_the_arguments_make_them_meet(compiled, body, apart, meeting):
    kernel, plain = compiled(body)
    assert runs_in_parallel(kernel, plain, arguments(**apart))
    assert not runs_in_parallel(kernel, plain, arguments(**meeting))


@pytest.mark.parametrize(
    ("body", "options"),
    [
        ("y[g[i]] = x[i]", ""),
        ("y[g[i]] += x[i]", ""),
        ("y[g[i]] += x[i] | y[c[i]] -= x[i]", ""),
        ("a[g[i]] += x[:k].sum() | a[g[i]] -= x[i]", ""),
        ("y[0] += x[i] | y[1] = max(y[1], x[i])", ""),
        ("y[i] *= 0.5 | y[i] += x[i]", ""),
        ("a[g[i]] = x[:3].copy()", ""),
        ("if c[g[i]] == -1: c[g[i]] = i", ""),
        ("if x[i] < y[g[i]]: |  y[g[i]] = x[i] |  c[0] = 1", ""),
        ("y[g[i]] = min(y[g[i]], y[c[i]]) | y[c[i]] = min(y[g[i]], y[c[i]])", ""),
        ("if i == 0: y[0] = 2 * y[0] + 1", ""),
        ("if x[i] <= y[g[i]]: continue | y[g[i]] = x[i]", ""),
        ("for i in prange(m): |  for j in range(k): y[i * n + j] += 1", ""),
        ("j = min(i, m) | y[j] = x[j]", ""),
        ("for i in prange(m): |  for j in prange(m): a[i, j] = a[j, i] = x[i] * x[j]", ""),
        ("for i in prange(m): |  for j in range(m): a[i, j] = min(a[i, j], a[i, k] + a[k, j])", ""),
        ("if i % 2 == k: y[i] = y[i - m] + y[i + m]", ""),
        ("if c[i] == k and c[g[i]] == -1: c[g[i]] = c[i] + 1", ""),
        ("y[g[i]] = min(y[g[i]], y[i] + x[i])", ""),
        ("t = y[i] | for j in range(k): t = min(t, y[g[j]] + x[j]) | y[i] = t", ""),
        ("for j in range(g[i] + 1, g[i + 1]): y[j] += y[j - 1]", ""),
        ("j = i // m * 2 * m + i % m | y[j], y[j + m] = y[j] + y[j + m], y[j] - y[j + m]", ""),
        ("blend(y, g[i], x[i])", 'allow_races=["y"]'),
    ],
)
def test_what_needs_no_order_is_one_launch(compiled, body, options):
    assert len(compiled(body, options)[0].routine().runner.plan.launches) == 1


def test_a_bad_index_is_reported_at_its_own_line(compiled):
    args = arguments("distinct")
    args[3][9] = 10**9
    with pytest.raises(cu.KernelError, match="index 1000000000 is out of bounds for y"):
        compiled("y[g[i]] = 0.5 * y[g[i]] + x[i]")[0](*args)


@pytest.mark.parametrize("groups", ["repeated", "permutation"])
def test_the_derivative_follows_the_order(compiled, groups):
    y, x, _, g, *_ = args = arguments(groups)
    with cu.Tape() as tape:
        compiled("y[g[i]] = 0.5 * y[g[i]] + x[i]")[0](*args)
    later = [np.count_nonzero(g[i + 1 : PASSES] == g[i]) for i in range(PASSES)]
    np.testing.assert_allclose(tape.vjp([y], [1.0], wrt=[x])[0][:PASSES], 0.5 ** np.array(later))


@pytest.mark.parametrize("few", [1, PASSES])
def test_a_repeated_launch_looks_at_the_indices_again(compiled, monkeypatch, few):
    monkeypatch.setattr(fallback, "_FEW_SHORT_PASSES", few)
    kernel, plain = compiled(MEAN)
    args = arguments("permutation")
    for step in range(6):
        args[3] //= 1 if step < 4 else 5
        agrees(kernel, plain, args)


@pytest.mark.slow
def test_an_exported_kernel_orders_them(tmp_path, export_device):
    (tmp_path / "meeting.lisp").write_text("""
        (defkernel run (void ((y double*) (g long*) (n int)))
          (pfor ((i n)) (set (aref y (aref g i)) (+ 1 (* 2 (aref y (aref g i)))))))""")
    flags = ["--no-gpu"] if export_device == "cpu" else ["--arch", "sm_90"]
    source = str(tmp_path / "meeting.lisp")
    assert main(["export", source, "-o", str(tmp_path), "--python", *flags]) == 0
    module = imported(tmp_path / "meeting.py")
    n = 2 * fallback._FEW_SHORT_PASSES if export_device == "cpu" else 300
    for g in np.arange(n)[::-1].copy(), np.arange(n) // 5:
        module.run(y := np.zeros(n), g, n)
        assert (y == 2.0 ** np.bincount(g, minlength=n) - 1).all()


def test_a_relaxation_with_predecessors_over_rows_of_structs():
    kernel = cu.defkernel("""
        (defstruct label (distance float) (parent int))
        (defkernel relax (void ((rows int*) (targets int*) (start float*) (best label*) (n int)))
          (pfor ((u n))
            (do ((j (aref rows u) (+ j 1))) ((>= j (aref rows (+ u 1))))
              (let ((v (aref targets j)) (d (+ (aref start u) 1)))
                (when (< d (label-distance (aref best v)))
                  (set (label-distance (aref best v)) d (label-parent (aref best v)) u))))))""")
    rng, rows = np.random.default_rng(0), np.arange(0, 303, 3, dtype="i")
    start = rng.permutation(100).astype("f")
    for targets in rng.permutation(300).astype("i"), np.arange(300, dtype="i") % 7:
        best = np.full(300, np.array((999, -1), [("distance", "f"), ("parent", "i")]))
        with cu.device("check"):
            kernel(rows, targets, start, best, 100)
        for v in set(targets):
            assert best["parent"][v] == min(np.flatnonzero(targets == v) // 3, key=start.item)


@pytest.mark.parametrize("moves", [False, True])
def test_bodies_that_are_copied_whole_meet_only_in_a_field_that_others_read(moves):
    @cu.defstruct
    class Body:
        at: float
        speed: float

    @cu.defkernel
    def step(bodies: cu.Array[Body, 1]):
        for i in cu.prange(len(bodies)):
            own = bodies[i]
            for j in range(len(bodies)):
                other = bodies[j]
                own.speed += (other.at - own.at) / 100
            if moves:
                own.at += own.speed
            bodies[i] = own

    bodies, at, speed = np.zeros(40, Body), np.arange(40.0) ** 2, np.zeros(40)
    bodies["at"] = at
    for i in range(40):
        speed[i] = (at - at[i]).sum() / 100
        at[i] += moves * speed[i]
    step(bodies)
    np.testing.assert_allclose([bodies["at"], bodies["speed"]], [at, speed])
    assert (len(step.routine().runner.plan.launches) > 1) == moves


@pytest.mark.slow
def test_smoothing_in_place_over_the_neighbours_in_a_grid():
    @cu.defkernel
    def smooth(grid, points, y):
        for i in cu.prange(grid):
            total = 0.0
            for j in grid.near(points[i]):
                total += y[j]
            y[i] = total / 9

    points = np.random.default_rng(0).random((60, 2))
    grid, (found, wanted) = cu.HashGrid(points, 0.3), np.ones((2, 60))
    smooth.__wrapped__(grid, points, wanted)
    with cu.device("check"):
        smooth(grid, points, found)
    np.testing.assert_allclose(found, wanted)
