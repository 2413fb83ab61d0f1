import copy
import pickle

import numpy as np
import pytest

import clcuda.api as cu
from tests.support.slow_devices import on_each_device

HUGE = (2**20, 4096, 2**31 - 1)


@cu.defkernel
def scatter(field: cu.SparseGrid, cells, amounts, passes):
    for n in cu.prange(len(cells)):
        passes[n] += 1
        if len(field.shape) == 3:
            field[cells[n, 0], cells[n, 1], cells[n, 2]] += amounts[n]
        else:
            field[cells[n, 0], cells[n, 1]] += amounts[n]


@cu.defkernel
def total(field) -> float:
    return sum(field[i, j, k] for i, j, k in cu.prange(field))


@cu.defkernel
def laplacian(a, b):
    for i, j, k in cu.prange(a):
        across = a[i - 1, j, k] + a[i + 1, j, k] + 2 * a[i, j - 1, k] + a[i, j + 1, k]
        b[i, j, k] = across + a[i, j, k - 1] + 3 * a[i, j, k + 1] - 6 * a[i, j, k]


def scattered(field, count, seed=0, repeats=3):
    """Adds to `count` cells, each from several passes. Gives the cells and what each gained."""
    random = np.random.default_rng(seed)
    cells = np.unique(random.integers(0, field.shape, (count, field.ndim)), axis=0)
    amounts = random.integers(1, 9, len(cells)).astype(np.float32)
    passes = np.zeros((repeats * len(cells), 2), np.int32)[:, 0]
    scatter(field, np.repeat(cells, repeats, 0), np.repeat(amounts, repeats), passes)
    assert (passes == 1).all(), "a launch that was repeated has left traces"
    return cells, repeats * amounts


def blocks_of(field, cells):
    return len(np.unique(cells // field.block, axis=0))


def active_cells(dense, block):
    counts = [-(-n // side) for n, side in zip(dense.shape, block, strict=True)]
    is_active = np.zeros(counts, bool)
    is_active[tuple((np.argwhere(dense) // block).T)] = True
    return np.kron(is_active, np.ones(block, bool))[tuple(map(slice, dense.shape))]


@on_each_device
def test_writes_activate_blocks_and_none_is_lost_as_the_grid_grows(device):
    field, expected = cu.SparseGrid(cu.float32, (37, 50, 300)), np.zeros((37, 50, 300), np.float32)
    for seed, count in enumerate([10, 90, 400]):
        cells, sums = scattered(field, count, seed)
        expected[tuple(cells.T)] += sums
        assert field.active_blocks == blocks_of(field, np.argwhere(expected))
    assert np.array_equal(field.to_dense(), expected)
    assert total(field) == expected.sum()


@pytest.mark.slow
def test_an_attempt_that_fills_the_grid_leaves_nothing_in_later_loops_arrays(device):
    @cu.defkernel
    def find_gaps(field, is_gap):
        for n in cu.prange(len(is_gap)):
            field[0, 16 * n] = n % 2
        for n in cu.prange(len(is_gap)):
            if field[0, 16 * n] == 0:
                is_gap[n] = 1

    is_gap = cu.asblock(np.zeros(40, np.int32), copy=True)
    find_gaps(cu.SparseGrid(cu.float32, (100, 700)), is_gap)
    assert np.asarray(is_gap).tolist() == [1, 0] * 20


@pytest.mark.slow
def test_a_huge_grid_takes_little_memory(device):
    field = cu.SparseGrid(cu.float32, HUGE, capacity=200)
    cells, sums = scattered(field, 200, repeats=40)
    assert [field[cell] for cell in cells] == sums.tolist()
    assert field.active_blocks == 200 and field.nbytes < 4 << 20
    assert field[0, 0, 0] == field[-1, 0, 0] == field[cells[0] + [2**32, 0, 0]] == 0


@pytest.mark.slow
def test_one_percent_of_a_grid_takes_under_three_percent_of_the_memory():
    @cu.defkernel
    def fill(field):
        for i, j, k in cu.prange((56, 56, 54)):
            field[i + 3, j + 101, k + 37] = 1

    fill(field := cu.SparseGrid(cu.float32, (256, 256, 256)))
    assert field[3, 101, 37] == 1 and field.nbytes < 0.03 * 4 * 256**3


@pytest.mark.parametrize(
    ("shape", "block"),
    [((24, 32, 96), None), ((9, 21, 70), (2, 2, 4))],
)
@pytest.mark.slow
def test_a_stencil_crosses_blocks_and_reads_zeros_elsewhere(shape, block):
    random = np.random.default_rng(1)
    dense = random.integers(1, 9, shape).astype(np.float32)
    is_active = active_cells(random.random(shape) < (0.03 if block else 0.002), block or (4, 8, 16))
    dense *= is_active
    a, b = cu.SparseGrid.from_dense(dense, block=block), cu.SparseGrid(cu.float32, shape)
    laplacian(a, b)
    p = np.pad(dense, 1)
    across = p[:-2, 1:-1, 1:-1] + p[2:, 1:-1, 1:-1] + 2 * p[1:-1, :-2, 1:-1] + p[1:-1, 2:, 1:-1]
    expected = across + p[1:-1, 1:-1, :-2] + 3 * p[1:-1, 1:-1, 2:] - 6 * dense
    assert np.array_equal(b.to_dense(), expected * is_active)


@pytest.mark.slow
def test_a_loop_visits_only_the_blocks_that_were_active_at_its_start():
    @cu.defkernel
    def spread(field, visits):
        for i, j in cu.prange(field):
            visits[i, j] += 1
            field[(i + 16) % 100, j] += 1

    field, visits = cu.SparseGrid(cu.float32, (100, 500)), np.zeros((100, 500), np.int32)
    scattered(field, 14)
    before = field.to_dense()
    spread.bind(field, visits)()
    assert np.array_equal(visits, active_cells(before, field.block))
    assert np.array_equal(field.to_dense(), before + np.roll(visits, 16, 0))
    assert field.capacity > 16


@pytest.mark.slow
def test_a_fixed_capacity_raises_and_keeps_what_was_written(device):
    field = cu.SparseGrid(cu.float32, HUGE, capacity=200)
    cells, sums = scattered(field, 150)
    with pytest.raises(cu.KernelError, match="the sparse grid is full"):
        scattered(field, 900, seed=1)
        cu.synchronize()
    field.reserve(1100)
    more, _ = scattered(field, 900, seed=1)
    assert [field[cell] for cell in cells] == sums.tolist()
    assert field.active_blocks == len(cells) + len(more)


@pytest.mark.slow
def test_blocks_can_be_dropped_and_used_again():
    field = cu.SparseGrid(cu.float32, (100, 500))
    cells, _ = scattered(field, 150)
    dense = field.to_dense()
    field.drop([*cells[:20], (-1, 0), (0, 10**6)])
    named = np.zeros(dense.shape, bool)
    named[tuple(cells[:20].T)] = True
    dense *= ~active_cells(named, field.block)
    assert np.array_equal(field.to_dense(), dense)
    field.prune(lambda value: value > 12)
    dense *= active_cells(dense > 12, field.block)
    assert field.active_blocks == blocks_of(field, np.argwhere(dense))
    before = field.nbytes
    field.trim()
    assert field.nbytes < 0.7 * before
    cells, sums = scattered(field, 60, seed=1)
    dense[tuple(cells.T)] += sums
    assert np.array_equal(field.to_dense(np.ones_like(dense)), dense)
    field.clear()
    assert field.active_blocks == 0 and not field.is_active(*cells[0])
    scattered(field, 60, seed=1)
    assert field.to_dense().sum() == sums.sum()


@cu.defstruct
class Node:
    momentum: cu.float3
    mass: cu.float32
    is_wall: bool = False


def test_plain_python_loses_no_change_to_a_part_of_an_element():
    nodes, vectors = cu.SparseGrid(Node, (40, 40)), cu.SparseGrid(cu.float3, (40, 40))
    node = nodes[0, 0].copy()
    node.mass += 2
    nodes[0, 0] = node
    vectors[0, 0] += cu.float3(1, 2, 3)
    vectors[0, 0] *= 2
    for cell in (0, 0), (39, 39):  # in an active block, and in none
        for change in [
            "nodes[cell].mass += 1", "nodes[cell]['mass'] = 1", "nodes[cell].momentum += 1",
            "nodes[cell].momentum.x = 1", "vectors[cell].y += 1", "vectors[cell][:2] += 1",
        ]:  # fmt: skip
            with pytest.raises(ValueError, match="read-only"):
                exec(change, {"nodes": nodes, "vectors": vectors, "cell": cell})
    assert nodes[0, 0].mass == 2 and vectors[0, 0].tolist() == [2, 4, 6]


@pytest.mark.slow
def test_parts_of_elements_and_updates_that_are_written_out():
    @cu.defkernel
    def deposit(nodes, vectors, counts, most):
        for n in cu.prange(100_000):
            cell = n % 3, 40 * (n % 2)
            nodes[cell].mass += 1
            nodes[cell].momentum.y -= 1
            vectors[cell] += cu.float3(1, 0, 0)
            vectors[cell][2] = vectors[cell][2] + 2
            counts[cell] = counts[cell] + 1
            most[n % 3, 0] = max(most[n % 3, 0], n)

    grids = [cu.SparseGrid(x, (3, 50), capacity=4) for x in (Node, cu.float3, cu.int32, cu.int64)]
    deposit(*grids)
    nodes, vectors, counts, most = grids
    assert (nodes[0, 0].mass, nodes[0, 0].momentum.tolist()) == (16_667, [0, -16_667, 0])
    assert vectors[1, 40].tolist() == [16_667, 0, 33_334]
    assert counts[2, 40] == 16_666 and most[2, 0] == 99_998


@pytest.mark.parametrize(
    "dtype",
    [Node, cu.Matrix[cu.float64, 2, 3], bool, cu.float16, cu.complex64],
    ids=str,
)
@pytest.mark.slow
def test_any_type_of_element(dtype):
    empty = cu.SparseGrid(dtype, (20, 40))
    dense = empty.to_dense()
    dense[17, 33] = Node((0, 0, 0), 0, True) if dtype is Node else 1
    field = cu.SparseGrid.from_dense(dense, dtype)
    field[0, 0] = field[17, 33]
    field[17, 33] = empty[17, 33]
    assert field.active_blocks == 2
    field.prune()
    assert field.active_blocks == 1
    assert np.array_equal(field.to_dense(), np.roll(dense, (-17, -33), (0, 1)))


@pytest.mark.slow
def test_in_plain_python_and_in_lisp():
    double = cu.defkernel("""
      (defkernel double-up (void ((a auto) (b auto)))
        (for-each (cell (.__prange__ a))
          (incf (aref b cell) (aref a cell))
          (set (aref b 0 0) (+ (aref b 0 0) (aref a cell)))))""")
    a, b = (cu.SparseGrid(cu.float32, (100, 500)) for _ in range(2))
    cells, amounts = np.array([[1, 2], [99, 499], [1, 2]]), np.float32([1, 2, 4])
    scatter.__wrapped__(a, cells, amounts, np.zeros(3))
    assert sum(a[cell] for cell in cu.prange(a)) == 7
    double(a, b)
    for each in (b, pickle.loads(pickle.dumps(b)), copy.deepcopy(b)):
        assert (each[0, 0], each[1, 2], each[99, 499]) == (7, 5, 2)


@pytest.mark.slow
def test_derivatives_pass_through_writes_growth_and_reads(device):
    @cu.defkernel
    def energy(field) -> float:
        return sum(field[i, j] * (field[i, j] + field[i, j - 1]) for i, j in cu.prange(field))

    cells = np.array([[16 * (n % 6), 16 * (n // 6) + 15 + m] for n in range(12) for m in (0, 1)])

    def loss(amounts):
        field = cu.SparseGrid(cu.float64, (100, 500))
        scatter(field, cells[:4], amounts[:4], np.zeros(4, np.int32))
        scatter(field, cells, amounts, np.zeros(len(cells), np.int32))
        assert field.capacity > 16
        return energy(field)

    amounts = np.random.default_rng(0).random(len(cells))
    times = np.where(np.arange(len(cells)) < 4, 2, 1)
    x = (times * amounts).reshape(-1, 2)
    assert np.allclose(cu.grad(loss)(amounts), times * (2 * x + x[:, ::-1]).ravel())

    field = cu.SparseGrid.from_dense(np.diag([1.0, 2.0, 3.0]) + np.eye(3, k=1))
    with cu.Tape() as tape:
        result = energy(field)
    (gradient,) = tape.vjp([result], [1], wrt=[field.values])
    assert field.with_values(gradient).to_dense().tolist() == [[3, 3, 1], [2, 5, 4], [0, 3, 6]]


@pytest.mark.slow
def test_it_has_no_race():
    with cu.device("check"):
        field = cu.SparseGrid(cu.float32, HUGE)
        _, sums = scattered(field, 40)
        field.prune()
        assert total(field) == sums.sum()
        field.clear()


@pytest.mark.slow
def test_a_write_outside_the_grid_is_an_error():
    field, one = cu.SparseGrid(cu.float32, (100, 500)), np.ones(1, np.float32)
    for cell in [(100, 499), (-1, 0), (0, 2**32)]:
        field[99, 499] = 1
        with pytest.raises(cu.KernelError, match="outside the sparse grid"):
            scatter(field, np.array([cell]), one, np.zeros((2, 2), np.int32)[:1, 0])
        with pytest.raises(IndexError, match="outside"):
            field[cell] = 1
    with pytest.raises(TypeError, match="takes 2 integers"):
        field[:3, 0]


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        (5, {}, "2 or 3 axes"),
        ((5, 0), {}, "2 or 3 axes of 1 to"),
        ((5, 5), {"block": (3, 4)}, "a power of two for each axis"),
        ((5, 5), {"capacity": 0}, "at least one block"),
        (HUGE, {"capacity": 10**7}, "cannot hold 10000000 blocks"),
    ],
)
def test_bad_arguments(shape, options, message):
    with pytest.raises((ValueError, MemoryError), match=message):
        cu.SparseGrid(cu.float32, shape, **options)


@pytest.mark.slow
def test_a_grid_that_is_captured_keeps_its_memory():
    @cu.defkernel
    def count(field, n: int):
        for i in cu.prange(n):
            field[0, 16 * i] += 1

    field = cu.SparseGrid(cu.float32, (100, 500))
    with cu.capture() as steps:
        count(field, 3)
    steps.replay()
    with pytest.raises(cu.KernelError, match="the sparse grid is full"):
        count(field, 30)
    before = field[0, 16]
    steps.replay()
    assert field[0, 16] == before + 1 >= 2
