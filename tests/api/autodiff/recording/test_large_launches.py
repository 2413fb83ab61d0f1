"""Large launches on the CPU, whose checksums are taken by a kernel on all cores."""

import random

import numpy as np
import pytest

import clcuda.api as cu

pytestmark = pytest.mark.slow

WIDTH, HEIGHT = 512, 640
SIZE = WIDTH * HEIGHT
GRID = {"grid_dim": (WIDTH // 16, HEIGHT // 4), "block_dim": (16, 4)}
PLACES = f"""(x (+ (* block-dim-x block-idx-x) thread-idx-x))
             (y (+ (* block-dim-y block-idx-y) thread-idx-y))
             (i (+ (* y {WIDTH}) x))"""


@pytest.fixture(autouse=True)
def on_the_cpu():
    with cu.device("cpu"):
        yield


def kernel_of(body):
    kernel = cu.module(f"(defkernel k (void ((f float*) (out float*))) (let* ({PLACES}) {body}))").k
    return lambda f, out: kernel(f, out, **GRID)


def samples(count, shape=SIZE, dtype=np.float32):
    return list(
        np.random.default_rng(0).uniform(1, 2, (count, *np.atleast_1d(shape))).astype(dtype)
    )


@pytest.fixture(scope="module")
def square():
    return kernel_of("(set (aref out i) (* (aref f i) (aref f i)))")


def check_tape(run, f, out):
    """The launch does as it does unrecorded, and no checksum raises a false alarm."""
    expected = out.copy()
    for _ in range(2):
        run(f, expected)
    with cu.Tape() as tape:
        for _ in range(2):
            run(f, out)
    np.testing.assert_array_equal(out, expected)
    return tape.vjp([out], [1], wrt=[f])[0]


@pytest.mark.parametrize(
    "body",
    [
        "(incf (aref out i) (* 3.0 (aref f i)))",
        "(atomic-add (pointer (aref out i)) (* 3.0 (aref f i)))",
        "(when (< x 128) (dotimes (k 4) (incf (aref out (+ i (* k 128))) "
        "(* 3.0 (aref f (+ i (* k 128)))))))",
        """(with-shared-memory ((tile float 4 16))
             (set (aref tile thread-idx-y thread-idx-x) (aref f i))
             (syncthreads)
             (incf (aref out i) (* 3.0 (aref tile (- 3 thread-idx-y) thread-idx-x))))""",
        "(incf (aref out i) (* 3.0 (shfl-xor (aref f i) 1)))",
    ],
    ids=["add", "atomic", "loop", "barrier", "shuffle"],
)
def test_kinds_of_kernel(body):
    assert (check_tape(kernel_of(body), *samples(2)) == 6).all()


@pytest.mark.parametrize("shape", [(700_001,), (1001, 1024), (2111, 600), (90, 64, 130)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_loops_over_shaped_arrays(shape, dtype):
    names, kind = " ".join("ijk"[: len(shape)]), f"(array real {len(shape)})"
    ranges = " ".join(f"({name} (array-dimension f {n}))" for n, name in enumerate(names.split()))
    kernel = cu.module(
        f"""(defkernel k (void ((f {kind}) (out {kind})))
              (pfor ({ranges}) (set (aref out {names}) (* (aref f {names}) (aref f {names})))))"""
    ).k
    f, out, wide = *samples(2, shape, dtype), np.ones((*shape[:-1], 2 * shape[-1]), dtype)
    np.testing.assert_array_equal(check_tape(kernel, f, out), 2 * f)
    assert (check_tape(kernel, wide[..., ::2], out) == 2).all()
    np.testing.assert_array_equal(check_tape(kernel, f, wide[..., ::2]), 2 * f)


def test_an_axis_of_one_element_with_an_odd_stride():
    m = cu.module("""
      (defkernel k (void ((gain (array float 1)) (f (array float 1)) (out (array float 1))))
        (pfor ((i (length f))) (set (aref out i) (* (aref gain 0) (aref f i)))))""")
    gain = np.array([(3, 0)], "f4,u1")["f0"]
    assert (check_tape(lambda f, out: m.k(gain, f, out), *samples(2)) == 3).all()


def test_memory_blocks_and_arrays_that_share_memory(square):
    (f,) = samples(1)
    given, out = cu.asblock(f, copy=True), cu.MemoryBlock(np.float32, SIZE)
    with cu.Tape() as tape:
        square(given, out)
    np.testing.assert_array_equal(np.asarray(tape.vjp([out], [1], wrt=[given])[0]), 2 * f)
    triple = kernel_of("(set (aref out i) (* 3.0 (aref f i)))")
    with cu.Tape() as tape:
        for _ in range(2):
            triple(f, f)
    assert (tape.vjp([f], [1], wrt=[f])[0] == 9).all()


@pytest.mark.parametrize("checkpoint", [False, True])
def test_a_change_by_the_host_is_seen_wherever_and_whenever(square, checkpoint):
    def gradient(array, moment, position):
        f, g, out = arrays = samples(3)

        def reach(now):
            if now == moment:
                arrays[array][position] = -1

        with cu.Tape(checkpoint=checkpoint) as tape:
            square(f, g)
            reach("between")
            square(g, out)
            reach("last")
        reach("after")
        return tape.vjp([out], [1], wrt=[f])[0]

    np.testing.assert_allclose(gradient(0, "never", 0), 4 * samples(1)[0] ** 3, rtol=1e-6)
    for position in [0, -1, *random.Random(0).sample(range(SIZE), 10)]:
        for array, moment in (
            (0, "between"),
            (1, "between"),
            (2, "last"),
            (0, "after"),
            (1, "after"),
        ):
            with pytest.raises(RuntimeError, match="changed outside"):
                gradient(array, moment, position)


def test_a_fault_is_reported_as_it_is_unrecorded():
    run = kernel_of("(set (aref out i) (aref f (if (= i 200001) -5 i)))")
    with pytest.raises(cu.KernelError) as plain:
        run(*samples(2))
    with pytest.raises(cu.KernelError) as taped, cu.Tape():
        run(*samples(2))
    assert str(taped.value) == str(plain.value)
