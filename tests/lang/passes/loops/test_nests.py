"""Tuned loop nests against their plain Python functions, and the choices that are made for them."""

import math

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.api import prange
from clcuda.lang.passes.loops.nests import Nest

F1, F2, F3 = (cu.Array[cu.float32, rank] for rank in (1, 2, 3))
D1, D2 = (cu.Array[cu.float64, rank] for rank in (1, 2))
I1, I2 = (cu.Array[cu.int32, rank] for rank in (1, 2))
random = np.random.default_rng(0)


def whole(*shape, dtype=np.float32, limit=7):
    """Small integers, whose sums are exact in any order."""
    return random.integers(0, limit, shape).astype(dtype)


@pytest.fixture(autouse=True)
def versions(monkeypatch):
    """The versions that are made, on the CPU."""
    made, version = [], Nest.version
    monkeypatch.setattr(Nest, "version", lambda *args: made.append(version(*args)) or made[-1])
    with cu.device("cpu"):
        yield made


def on_lanes(version):
    return [index.name for index in version.tuned.choice.on_lanes]


def agree(function, *arguments, fast_math=False):
    """Compares every array bit for bit, and gives the kernel."""
    kernel, copies = cu.defkernel(fast_math=fast_math)(function), {}
    plain = [copies.setdefault(id(x), x.copy()) if np.ndim(x) else x for x in arguments]
    assert kernel(*arguments) == function(*plain)
    for ours, theirs in zip(arguments, plain, strict=True):
        assert np.asarray(ours).tobytes() == np.asarray(theirs).tobytes()
    return kernel


def product(a: F2, b: F2, c: F2):
    for i in prange(len(a)):
        for k in range(len(b)):
            for j in range(b.shape[1]):
                c[i, j] += a[i, k] * b[k, j]


def test_a_product_holds_its_sums_in_registers_and_rounds_as_written(versions):
    a, b = (random.random(shape, np.float32) for shape in [(23, 70), (70, 133)])
    kernel, (tuned, written) = cu.defkernel(product), np.zeros((2, 23, 133), np.float32)
    kernel(a, b, tuned)
    kernel(a, b, written, block_dim=32)
    assert np.array_equal(tuned, written)
    np.testing.assert_allclose(tuned, a @ b, 1e-5)
    (version,) = versions
    assert on_lanes(version) == ["j"] and version.tuned.reshaping == "interchange"


def row_sums(x: F2, out: F1):
    for i in prange(len(x)):
        total = np.float32(0)
        for j in range(x.shape[1]):
            total += x[i, j]
        out[i] = total


def test_only_fast_math_reorders_a_sum_of_floats(versions):
    agree(row_sums, random.random((9, 300), np.float32), whole(9))
    agree(row_sums, whole(9, 300), whole(9), fast_math=True)
    assert ["j" in on_lanes(version) for version in versions] == [False, True]


def searches(x: D2, first: I1, last: I1, least: D1):
    for i in prange(len(x)):
        low, high, early, late = x[i, 0], -math.inf, 0, -1
        for j in range(x.shape[1]):
            if x[i, j] < low:
                low, early = x[i, j], j
            if high <= x[i, j]:
                high = x[i, j]
                late = j
        first[i], last[i], least[i] = early, late, low


def test_searches_keep_ties_zeros_and_nans_as_written(versions):
    x = whole(6, 203, dtype=np.float64, limit=40) + 1
    x[0, [70, 75]], x[1, [70, 75]] = (0.0, -0.0), (-0.0, 0.0)
    x[2, 0] = x[3, 5] = x[4] = math.nan
    agree(searches, x, whole(6, dtype=np.int32), whole(6, dtype=np.int32), np.zeros(6))
    assert on_lanes(versions[0]) == ["j"]


def dependent(x: I2, k: int):
    for i in prange(len(x)):
        for j in range(x.shape[1] - 1):
            x[i, j] = x[i, j + 1] + 1
        for p in range(x.shape[1]):
            x[i, p] = (x[i, p] + x[i, k]) & 255
        for q in range(3, x.shape[1]):
            x[i, q] += x[i, q - 3]


def test_only_dependences_that_lanes_keep_are_put_on_them(versions):
    kernel = agree(dependent, whole(3, 300, dtype=np.int32), 77)
    assert on_lanes(versions[0]) == ["j", "p"]
    for k in (0, 64, 299, -2):
        x = whole(3, 300, dtype=np.int32)
        dependent(wanted := x.copy(), k)
        kernel(x, k)
        assert np.array_equal(x, wanted)


def coins(ways: I2, weights: cu.Array[cu.int64, 1]):
    for i in prange(len(ways)):
        for t in range(len(weights)):
            w = weights[t]
            for down in range(ways.shape[1] - 80, 70, -1):
                ways[i, down] = (ways[i, down] + ways[i, down - w]) & 1023
            for up in range(71, ways.shape[1] - 80):
                ways[i, up] = (ways[i, up] + 3 * ways[i, up - w]) & 1023


def test_a_distance_that_is_data_is_tested_before_the_loop(versions):
    weights = np.array([*range(-70, 71), 75, 300, 395])  # the last ones count from the end
    kernel = agree(coins, whole(2, 400, dtype=np.int32), weights)
    assert on_lanes(versions[0]) == ["down", "up"]
    down, up = (versions[0].tuned.model.vectorized[x] for x in versions[0].tuned.choice.on_lanes)
    assert down.survey.mirrored and not up.survey.mirrored
    for wild in (-81, 1 << 32, -1 << 63):
        weights[-1] = wild
        with pytest.raises(cu.KernelError, match="out of bounds"):
            kernel(whole(2, 400, dtype=np.int32), weights)


def spans(bounds: cu.Array[cu.int64, 2], low: int, high: int, counts: I1):
    for i in prange(len(counts)):
        for _ in range(bounds[i, 0], bounds[i, 1]):
            counts[i] += 1
        for _ in range(bounds[i, 1], bounds[i, 0], -2):
            counts[i] += 10
        for _ in range(low, high):
            counts[i] += 100
    for _ in prange(low, high):
        counts[0] += 1000


def test_a_range_is_empty_however_far_its_start_is_past_its_stop():
    most = (1 << 63) - 1
    agree(spans, np.array([[most, -most], [2, 7], [7, 2]]), most, -most, whole(3, dtype=np.int32))


def shifted(source: I2, target: I2):
    for i in prange(1, len(source)):
        for j in range(1, source.shape[1]):
            target[i, j] = source[i, j - 1] + 1


def test_one_array_under_two_names_gets_a_version_of_its_own(versions):
    x = whole(4, 200, dtype=np.int32)
    kernel = agree(shifted, x, x.copy())
    shifted(wanted := x.copy(), wanted)
    kernel(x, x)
    assert np.array_equal(x, wanted)
    assert ["j" in on_lanes(version) for version in versions] == [True, False]


def blurred(x: F2, out: F2, r: int):
    rows, columns = x.shape
    for i in prange(rows):
        for j in range(columns):
            total = x[i - 1, j - 1] + x[i, (j + 2) % columns]
            for d in range(-r, r + 1):
                total += x[i, min(max(j + d, 0), columns - 1)]
                if 0 <= j - d < columns:
                    total += x[i, j - d]
            out[i, j] = total


def test_edges_run_apart_from_the_middle(versions):
    agree(blurred, whole(3, 211), whole(3, 211), 2)
    assert on_lanes(versions[0]) == ["j"]
    assert all(found.has_edges for found in versions[0].tuned.model.vectorized.values())


def two_reads(x: F2, y: F2, out: F2):
    for i in prange(len(out)):
        for j in range(out.shape[1]):
            out[i, j] = x[i, j] + y[i, j + 2]


def test_a_launch_that_breaks_a_versions_conditions_reports_the_first_fault():
    kernel = agree(two_reads, whole(4, 200), whole(4, 202), whole(4, 200))
    for x, y, array, index in [(199, 202, "x", 199), (198, 199, "y", 199), (200, 201, "y", 201)]:
        with pytest.raises(cu.KernelError) as error:
            kernel(whole(4, x), whole(4, y), whole(4, 200))
        assert (error.value.array, error.value.index) == (array, index)


def distances(words: I2, query: I1, rows: I2) -> int:
    total = 0
    for w in prange(len(words)):
        for j in range(len(query) + 1):
            rows[w, j] = j
        for i in range(words.shape[1]):
            diagonal, rows[w, 0] = rows[w, 0], i + 1
            for j in range(len(query)):
                changed = diagonal + (0 if words[w, i] == query[j] else 1)
                diagonal = rows[w, j + 1]
                rows[w, j + 1] = min(changed, rows[w, j] + 1, diagonal + 1)
        total += rows[w, len(query)]
    return total


def test_a_pass_works_on_a_copy_of_its_row_and_stores_it_back(versions):
    agree(distances, *(whole(*shape, dtype=np.int32) for shape in [(70, 12), (11,), (70, 13)]))
    assert on_lanes(versions[0]) == ["w"]
    assert any(found.is_packed for found in versions[0].tuned.model.vectorized.values())


def activations(x: D2, out: D1):
    for i in prange(len(x)):
        z = 0.0
        for j in range(x.shape[1]):
            z += x[i, j]
        out[i] = math.log(1 + math.exp(-z))


def test_maths_after_a_rows_sum_runs_across_the_rows(versions):
    x, out = random.random((5003, 40)) - 0.5, np.zeros(5003)
    cu.defkernel(fast_math=True)(activations)(x, out)
    np.testing.assert_allclose(out, np.log1p(np.exp(-x.sum(1))))
    assert versions[0].tuned.reshaping == "fission"


def first_above(x: F2, out: I1):
    for i in prange(len(x)):
        out[i] = -1
        for j in range(x.shape[1]):
            if x[i, j] > 298:
                out[i] = j
                break


def switchings(x: F2, out: I1):
    for i in prange(len(x)):
        is_on, count = False, 0
        for j in range(x.shape[1]):
            if is_on and x[i, j] < 5:
                is_on = False
            elif not is_on and x[i, j] > 295:
                is_on, count = True, count + 1
        out[i] = count


@pytest.mark.parametrize("function", [first_above, switchings])
def test_a_light_scan_along_each_row_stays_on_one_lane(versions, function):
    agree(function, whole(300, 300, limit=300), whole(300, dtype=np.int32))
    assert on_lanes(versions[0]) == []


def least_neighbours(starts: I1, others: I1, labels: I1, out: I1):
    for i in prange(len(out)):
        least, at = labels[i], -1
        for k in range(starts[i], starts[i + 1]):
            if labels[others[k]] < least:
                least = labels[others[k]]
                at = k
        out[i] = least + 100 * at


def test_a_minimum_over_ragged_rows_loads_once_and_still_checks():
    starts = np.cumsum([0, *whole(400, dtype=np.int32)], dtype=np.int32)
    others = whole(starts[-1], dtype=np.int32, limit=800) - 400
    labels, out = whole(2, 400, dtype=np.int32, limit=99)
    kernel = agree(least_neighbours, starts, others, labels, out)
    others[-1] = 400
    with pytest.raises(cu.KernelError) as error:
        kernel(starts, others, labels, out)
    assert error.value.index == 400


@pytest.mark.parametrize("passes", [2, 8])
def test_a_short_heavy_loop_has_a_block_for_each_core(versions, passes):
    agree(row_sums, whole(passes, 3000), whole(passes))
    assert versions[0].grid([passes], cores=2)[0] >= 2


def test_ever_new_sizes_make_few_versions(versions):
    kernel = cu.defkernel(row_sums)
    for columns in [*range(9), 20, 120, 1000]:
        kernel(x := whole(5, columns), out := whole(5))
        assert np.array_equal(out, x.sum(1))
    assert len(versions) <= 7


def by_columns(x: F2, y: F2) -> float:
    top = 0.0
    for i in range(len(x)):
        for j in range(x.shape[1]):
            y[i, j] = x[i, j] + 1
            top = max(top, y[i, j])
        if top > 100:
            return -1.0
    return top


def test_a_serial_nest_is_tuned_unless_its_arrays_overlap(versions):
    kernel = agree(by_columns, whole(5, 100), whole(5, 100))
    assert on_lanes(versions[0]) == ["j"]
    ours, theirs = np.zeros((2, 5, 200), np.float32)
    assert kernel(ours[:, :-1], ours[:, 1:]) == by_columns(theirs[:, :-1], theirs[:, 1:]) == -1
    assert np.array_equal(ours, theirs)


def serial_product(a: F2, b: F2, c: F2):
    for i in range(len(a)):
        for j in range(b.shape[1]):
            for k in range(len(b)):
                c[i, j] += a[i, k] * b[k, j]


def test_a_kernel_of_one_thread_is_tuned_for_large_arrays(versions):
    kernel = cu.defkernel(serial_product)
    for size, count in [(5, 0), (5, 0), (130, 1), (130, 1)]:
        kernel(a := whole(size, size), b := whole(size, size), c := np.zeros_like(a))
        assert np.array_equal(c, a @ b) and len(versions) == count


def test_a_capture_replays_tuned_code_and_a_tape_derives_it_as_written(versions):
    x, out = whole(9, 40), whole(9)
    with cu.capture() as recording:
        cu.defkernel(row_sums)(x, out)
    assert len(recording) == len(versions) == 1
    recording.replay()
    assert np.array_equal(out, x.sum(1))
    with cu.Tape() as tape:
        recording.replay()
    (gradient,) = tape.vjp([out], [np.ones_like(out)], wrt=[x])
    assert np.array_equal(gradient, np.ones_like(x))


def test_the_check_device_runs_nests_as_written(versions):
    with cu.device("check"):
        agree(row_sums, whole(4, 50), whole(4), fast_math=True)
    assert not versions


def extent_of(points: I2) -> int:
    total, top = 0, -5
    for i in prange(1, len(points)):
        if points[i, 0] == 3:
            continue
        total += points[i, 0] * points[i, 1]
        top = max(top, points[i, 2] + i)
    return total * 1000 + top


def test_a_long_reduction_of_integers_keeps_no_value_for_each_pass(versions):
    points = whole(140_001, 3, dtype=np.int32)
    kept = np.flatnonzero(points[1:, 0] != 3) + 1
    x, y, z = points[kept].astype(np.int64).T
    assert cu.defkernel(extent_of)(points) == (x * y).sum() * 1000 + (z + kept).max()
    (version,) = versions
    assert version.tuned.model.vectorized[version.tuned.choice.on_lanes[0]].reductions


LISP = """
(defkernel flat (void ((a float*) (b float*) (c float*) (layers int) (n int)))
  (pfor ((layer layers) (i n))
    (dotimes (j n)
      (dotimes (k n)
        (incf (aref c (+ (* (+ (* layer n) i) n) j))
              (* (aref a (+ (* i n) k)) (aref b (+ (* (+ (* layer n) k) n) j))))))))
(defkernel wrapped (void ((x int*) (out int*) (by int)))
  (pfor ((i 3))
    (dotimes (j 40)
      (incf (aref out i) (aref x (min (* j by) 7))))))
"""


def test_flat_indices_under_two_parallel_ones(versions):
    a, b, c = whole(37, 37), whole(2, 37, 37), np.zeros((2, 37, 37), np.float32)
    cu.module(LISP).flat(a, b, c, 2, 37)
    assert np.array_equal(c, a @ b)
    assert on_lanes(versions[0]) == ["j"]


def test_an_index_that_wraps_round_its_type_is_still_checked():
    kernel, x, out = cu.module(LISP).wrapped, np.arange(8, dtype=np.int32), np.zeros(3, np.int32)
    kernel(x, out, 1)
    assert out.tolist() == [np.minimum(np.arange(40), 7).sum()] * 3
    with pytest.raises(cu.KernelError) as error:
        kernel(x, out, 1 << 30)
    assert error.value.index == -(1 << 31)


def window_sums(x: F2, out: F2):
    for i, j in prange(out.shape):
        out[i, j] = x[i, j : j + 5].sum()


def test_a_slice_has_edges_only_for_sizes_that_cut_it_short(versions):
    kernel = agree(window_sums, x := whole(6, 200), whole(6, 196))
    kernel(x, out := whole(6, 200))
    window_sums(x, wanted := whole(6, 200))
    np.testing.assert_array_equal(out, wanted)
    loops = [x.tuned.model.vectorized[x.tuned.choice.on_lanes[0]] for x in versions]
    assert [loop.has_edges for loop in loops] == [False, True]
