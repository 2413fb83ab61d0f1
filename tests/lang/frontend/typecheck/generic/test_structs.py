"""Structs with methods, objects that hold arrays, and generators, against plain Python."""

import math
from typing import Any

import numpy as np
import pytest

import clcuda.api as cu
from tests.support.plain_python import agree

RANDOM = np.random.default_rng(0)


@cu.defstruct
class Body:
    at: cu.Vector[cu.float64, 3]
    mass: cu.float64 = 1.0

    def kick(self, by):
        self.at += by
        self.mass += 1

    @property
    def moment(self):
        return self.mass * self.at.sum()

    @staticmethod
    def unit():
        return 1.5


@cu.defstruct
class Counter:
    state: cu.int64

    def __init__(self, seed, stream=0):
        self.state = seed * 31 + stream

    def next(self):
        self.state = (self.state * 1103515245 + 12345) % 2**31
        return self.state

    def take(self, count):
        for _ in range(count):
            yield self.next()


def draw(counter):
    return counter.next() % 100


def test_methods_change_their_struct(device):
    @cu.defkernel
    def kernel(bodies, start, out):
        for i in cu.prange(len(bodies)):
            counter = Counter(3, stream=i)
            bodies[i].kick(draw(counter))
            own = Body(np.ones(3))
            own.kick(start.at)
            out[i] = bodies[i].moment + own.moment + Body.unit() + own.unit() + draw(counter)
            for value in counter.take(3):
                out[i] += value % 7
            out[i] += draw(counter)

    bodies = np.zeros(13, Body)
    bodies["mass"] = RANDOM.random(13)
    agree(kernel, bodies, Body((1, 2, 3), mass=2), np.zeros(13))


@cu.defstruct
class Hit:
    index: int
    distance: Any


@cu.defstruct
class Graph:
    """Compressed rows."""

    starts: cu.Array[cu.int32, 1]
    targets: cu.Array
    weights: Any
    scale: Any
    norm: cu.Const

    def __init__(self, dense, norm=abs):
        self.scale, self.norm = 0.5, norm
        self.update(dense)

    def update(self, dense):
        rows, self.targets = map(np.ascontiguousarray, np.nonzero(dense))
        self.starts = np.searchsorted(rows, range(len(dense) + 1)).astype(np.int32)
        self.weights = dense[rows, self.targets]

    def __len__(self):
        return len(self.starts) - 1

    def edges(self, i):
        for k in range(self.starts[i], self.starts[i + 1]):
            if self.targets[k] != i:
                yield self.targets[k], self.scale * self.norm(self.weights[k])

    def two_steps(self, i):
        for j, _ in self.edges(i):
            yield from self.edges(j)

    def nodes(self):
        for i in cu.prange(len(self)):  # noqa: UP028
            yield i

    def nearest(self, i):
        best = Hit(-1, math.inf)
        for j, weight in self.edges(i):
            if weight < best.distance:
                best = Hit(j, weight)
        return best


def sparse(n, dtype=np.float64):
    return (RANDOM.normal(size=(n, n)) * (RANDOM.random((n, n)) < 0.3)).astype(dtype)


@cu.defkernel
def survey(graph: Graph, out):
    for i in cu.prange(len(graph)):
        for count, (j, weight) in enumerate(graph.two_steps(i)):
            if j == i:
                continue
            if count > 9:
                break
            out[i, 0] += weight
        hit = graph.nearest(i)
        hit.distance = min(hit.distance, 9)
        out[i, 1], out[i, 2] = hit.index, hit.distance
        out[i, 3] = sum(weight for _, weight in graph.edges(i))
        out[i, 4] = any(j > 15 for j, _ in graph.edges(i))


def test_an_object_with_arrays_and_generators(device):
    agree(survey, Graph(sparse(21)), np.zeros((21, 5)))
    agree(survey, Graph(sparse(18, np.float32), math.exp), np.zeros((18, 5), np.float32))


def test_a_generator_may_be_parallel(device):
    @cu.defkernel
    def kernel(graph, degrees):
        total = 0.0
        for i in graph.nodes():
            for j, weight in graph.edges(i):
                degrees[j] += 1
                total += weight
        return total + sum(i for i in graph.nodes())

    agree(kernel, Graph(sparse(40)), np.zeros(40, np.int32))
    assert kernel.specialised(Graph(sparse(3)), np.zeros(3, np.int32)).routine().is_parallel


def test_a_bound_launch_follows_the_fields_of_an_object():
    graph, out, expected = Graph(sparse(21)), np.zeros((21, 5)), np.zeros((21, 5))
    launch = survey.bind(graph, out=out)
    for _ in range(3):
        graph.update(sparse(21))
        launch()
        launch()
        survey.__wrapped__(graph, expected)
        survey.__wrapped__(graph, expected)
        np.testing.assert_allclose(out, expected)


@cu.defstruct
class Folded:
    data: Any

    def __getitem__(self, key):
        i, j = key
        return self.data[(i + j) % len(self.data)]

    def __setitem__(self, key, value):
        self.data[sum(key) % len(self.data)] = value


@cu.defstruct
class Named:
    data: Any

    def __element__(self, key):
        return self.data[key[0] % 2, key[1] % 3]


def test_updates_through_subscripts_are_safe(device):
    @cu.defkernel
    def kernel(folded, named, n):
        for i in cu.prange(n):
            named[i, i] += folded.data.shape[0]
        folded[0, 0] = named[0, 0]
        folded[1, 2] += 2

    folded, named = Folded(np.zeros(3, np.int64)), Named(np.zeros((2, 3), np.int64))
    kernel(folded, named, 60000)
    assert folded.data.tolist() == [30002, 0, 0]
    assert (named.data == 30000).all()


@cu.defstruct
class Pair:
    first: Any
    second: Any

    def __add__(self, other):
        return Pair(self.first + other.first, self.second + other.second)

    def __rmul__(self, by):
        return Pair(by * self.first, by * self.second)

    def __iter__(self):
        yield self.first
        yield self.second


def test_operators_and_printing(capfd):
    @cu.defkernel
    def kernel(x, body):
        pair = Pair(x[0], 1) + 2 * Pair(x[1], 3)
        print(pair, (1, "a", None), body)
        return sum(pair)

    assert kernel(np.array([1.5, 2.0]), Body((1, 2, 3))) == 12.5
    shown = "Pair(first=5.5, second=7) (1, 'a', None) Body(at=[1 2 3], mass=1)\n"
    assert capfd.readouterr().out == shown


def test_structs_and_generators_in_lisp(device):
    m = cu.module("""
        (defstruct rows (starts (array int 1)) (values auto) (scale double 2.0))
        (defkernel rows.items (auto ((self rows) (i auto)))
          (do ((k (aref (.starts self) i) (+ k 1))) ((>= k (aref (rows-starts self) (+ i 1))))
            (yield (* (.scale self) (aref (.values self) k)))))
        (defstruct mean (total double) (count int))
        (defkernel mean.add (void ((self mean) (x double)))
          (incf (mean-total self) x)
          (incf (.count self)))
        (defkernel means (void ((all rows) (out (array double 1))))
          (pfor ((i (length out)))
            (let ((m (mean 0 0)))
              (for-each (x (.items all i))
                (when (< x 0) (continue))
                (when (> x 100) (break))
                (.add m x))
              (set (aref out i) (/ (.total m) (.count m))))))
        (defkernel from-arrays (void ((s (array int 1)) (v auto) (out (array double 1))))
          (means (make-rows s v) out))""")
    starts, values, out = np.int32([0, 3, 6]), np.array([1, -1, 2, 4, 99, 5.0]), np.zeros(2)
    m.means({"starts": starts, "values": values, "scale": 1.5}, out)
    assert out.tolist() == [2.25, 6]
    m.from_arrays(starts, values, out)
    assert out.tolist() == [3, 8]


def test_a_struct_on_the_host():
    body = Body(at=(1, 2, 3))
    body.kick(1)
    bodies = np.array([body, body])
    bodies[1].kick(1)
    assert (bodies[0].moment, bodies[1].moment) == (18, 36)
    assert bodies.dtype == Body
    assert Body.names == ("at", "mass")
    with pytest.raises(TypeError, match="one value for each of at, mass"):
        Body(mass=1)


@cu.defstruct
class Blocks:
    """The cells of some blocks of four."""

    active: cu.Array[cu.int32, 1]
    count: cu.Array[cu.int32, 1]

    def __prange__(self):
        for n in cu.prange(self.count[0] * 4):
            yield self.active[n // 4], n % 4


def test_a_struct_says_what_prange_runs_over(device):
    @cu.defkernel
    def kernel(blocks, cells):
        most = 0.0
        for i, j in cu.prange(blocks):
            cells[i, j] += 1
            most = max(most, i + j / 8)
        has_large = any(cells[i, j] > 1.5 for i, j in cu.prange(blocks))
        return most, has_large, sum(cells[index] for index in cu.prange(blocks))

    agree(kernel, Blocks(np.int32([5, 1, 2, 7]), np.int32([3])), RANDOM.random((9, 4)))


def test_a_structs_prange_inside_another_is_serial():
    @cu.defkernel
    def kernel(blocks, cells, out):
        for k in cu.prange(len(out)):
            for i, j in cu.prange(blocks):
                out[k] += k * cells[i, j]

    @cu.defkernel
    def most(blocks):
        return max(i for i, j in cu.prange(blocks))

    blocks = Blocks(np.int32([5, 1, 2, 7]), np.int32([3]))
    agree(kernel, blocks, np.arange(36.0).reshape(9, 4), np.zeros(3))
    with pytest.raises(cu.CompileError, match="serves a for statement"):
        most(blocks)


@cu.defstruct
class Tally:
    count: Any

    def bump(self):
        self.count += 1
        return self.count


def test_an_object_is_shared_as_in_python():
    @cu.defkernel
    def kernel(n: int):
        first, counter = Tally(n), Counter(n)
        second, advance = first, lambda: counter.next()
        second.bump()
        advance()
        return first.count + first.bump() * 10 + first.count * 100, counter.state

    agree(kernel, 4)
