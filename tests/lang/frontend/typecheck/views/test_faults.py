"""What views cannot do is refused at its line, or fails the launch there."""

import pytest

import clcuda.api as cu
from tests.support.python_source import defined
from tests.support.views import numbers

KERNEL = """
@cu.defkernel
def k(x: cu.Array[cu.float64, 2], y: cu.Array[cu.float64, 2], n: int):
"""
# The line at fault ends in "#".
REFUSED = {
    "3 indices are too many": "x[0, 1:, 2] = 1 #",
    "step of a slice must not be zero": "x[::0] = 1 #",
    "bound of a slice must be an integer": "x[0.5:] = 1 #",
    "only one ellipsis": "x[..., ...] = 1 #",
    "cannot fill": "x[0] = y #",
    "index must be an integer": "x[x[:, 0] > 0] = 1 #",
    "cannot be updated in place": "c = np.zeros(n, np.int32)\nc += 0.5 #",
    "shape is not known": "x[0] = np.sort(y[0]) #",
    "reshape cannot take a view": "m = x[0, :4].reshape(2, 2) #\nm[0, 0] = 1",
    "cannot reach into an array's vectors": "v = cu.local_array(3, Vec)\nx[0, :2] = v[1:, 0] #",
    "cannot take axis=2": "x[0] = y.sum(axis=2) #",
    "must follow from the kernel's arguments": (
        "for i in cu.prange(n):\n  t = np.zeros(int(x[i, 0])) #\n  y[i, 0] = t.sum()"
    ),
    "launched with a grid": "x[cu.grid(1), 1:] = x[cu.grid(1), :-1] #",
    "another reads": "v = x[0, 1:]\nfor i in cu.prange(1, n):\n  v[i] = v[i - 1] + 1 #",
    "another also writes": "for i in cu.prange(n):\n  x[0] = y[i] #",
    "expected 3 values": "for i, j, k in cu.prange(x.shape): #\n  x[i, j] = k",
    "v changes": "v = x[0]\nfor i in range(n):\n  v = y[i] #\nv[0] = 1",
}
FAILING = {
    "index is out of bounds": "for i in cu.prange(n):\n  row = x[i, :2]\n  row[i] = 1 #",
    "out of bounds": "v = x[n + 9] #\nfor j in cu.prange(len(v)):\n  v[j] = 1",
    "shapes differ": "x[:, 1:] = y #",
    "array that is empty": "for i in cu.prange(n):\n  y[i, 0] = x[i, n:1].max() #",
    "must not be zero": "for i in cu.prange(n):\n  y[i, ::i] = 0 #",
    "negative size": "for i in cu.prange(n):\n  y[i, 0] = np.ones(-n).sum() #",
    "differ in length": "for a, b in zip(x[0], y[0, 1:], strict=True): #\n  x[1, 0] += a * b",
}


def failure(tmp_path, body, kind):
    text = KERNEL + "".join(f"    {line}\n" for line in body.splitlines())
    with pytest.raises(kind) as caught:
        defined(tmp_path, text)["k"](numbers(4, 4), numbers(4, 4), 3)
    (path,) = tmp_path.glob("*.py")
    line = next(n for n, x in enumerate(path.read_text().splitlines(), 1) if x.endswith("#"))
    assert f"{path.name}:{line}:" in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("message", REFUSED)
def test_refusals(tmp_path, message):
    assert message in failure(tmp_path, REFUSED[message], cu.CompileError)


@pytest.mark.parametrize("message", FAILING)
def test_failures(tmp_path, device, message):
    assert message in failure(tmp_path, FAILING[message], cu.KernelError)


def test_arguments_that_an_assignment_needs_apart():
    Matrix = cu.Array[cu.float64, 2]

    @cu.defkernel
    def mirror(x: Matrix, out: Matrix):
        for i in range(len(x)):
            out[i] = x[i, ::-1]

    @cu.defkernel
    def double(x: Matrix, out: Matrix):
        for i in cu.prange(len(x)):
            out[i] = 2 * x[i]

    @cu.defkernel
    def in_place(x: Matrix):
        mirror(x, x)

    x, expected = numbers(3, 4), 2 * numbers(3, 4)[:, ::-1]
    for _ in range(3):
        mirror(x, x.copy())
    with pytest.raises(ValueError, match="overlaps argument out of mirror, to which"):
        mirror(x, x)
    double(x, x)
    in_place(x)
    assert (x == expected).all()
