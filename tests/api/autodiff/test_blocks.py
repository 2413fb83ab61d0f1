"""Derivatives of memory blocks: what they cost, the changes that they notice, and their capture."""

import numpy as np
import pytest

import clcuda.api as cu

m = cu.module("""
(defkernel smooth (void ((x (array float 1)) (y (array float 1))))
  (pfor ((i (- (length x) 2))) (set (aref y (+ i 1)) (+ (aref x i) (aref x (+ i 2))))))
(defkernel square (void ((x (array float 1))))
  (pfor ((i (length x))) (set (aref x i) (* (aref x i) (aref x i)))))
(defkernel add (void ((x (array float 1)) (y (array float 1))))
  (pfor ((i (length x))) (incf (aref y i) (aref x i))))
(defkernel rotate (void ((x float*) (y float*)))
  (set (aref y 0) 7.0)
  (set (aref y 1) (aref x 0)))
(defkernel energy (float ((x (array float 1))))
  (return (preduce + ((i (length x))) (* (aref x i) (aref x i)))))
(defkernel roughness (float ((x (array float 1))))
  (return (preduce + ((i (- (length x) 1)))
            (let ((step (- (aref x (+ i 1)) (aref x i)))) (* step step)))))
(defkernel alternate (float ((x float*) (y float*)))
  (let ((total 0.0) (a x) (b y))
    (dotimes (step 3)
      (incf total (* (float (+ step 1)) (preduce + ((i 2)) (* (aref a i) (aref a i)))))
      (let ((old a)) (set a b b old)))
    (return total)))
""")


def block(values):
    return cu.asblock(np.array(values, np.float32), copy=True)


def contents(array):
    return array.numpy(copy=True).tolist()


@pytest.mark.parametrize("total", [m.energy, cu.sum], ids=["preduce", "library"])
def test_a_stencil_and_a_sum_take_five_launches_and_one_wait(standin, total):
    values = np.arange(1 << 14, dtype=np.float32) % 5
    x, between = block(values), cu.MemoryBlock("float", values.size)
    gradient = cu.grad(lambda x: (m.smooth(x, between), total(between))[1])
    x.sync("host-to-device")
    gradient(x)
    cu.synchronize()
    standin.reset_counts()
    found = gradient(x)
    assert (standin.calls["cuLaunchKernel"], standin.work["waits"]) == (5, 1)
    assert not standin.calls["cuMemcpyDtoDAsync"]
    slopes = np.ones(values.size - 2) if total is cu.sum else 2 * (values[:-2] + values[2:])
    assert contents(found) == (np.pad(slopes, (0, 2)) + np.pad(slopes, (2, 0))).tolist()


def test_sums_that_share_a_cell_or_read_neighbours(device):
    x, y = block([1, 2]), block([3, 4])
    with cu.Tape() as tape:
        total = m.alternate(x, y)
    assert [*map(contents, tape.vjp([total], [1], wrt=[x]))] == [[8, 16]]
    assert [*map(contents, tape.vjp([total], [1], wrt=[y]))] == [[12, 16]]
    assert tape.jvp([x], [1], of=[total]) == (24,)
    values = np.arange(20_000, dtype=np.float32) ** 2 % 7
    steps = 2 * np.diff(values)
    wanted = np.pad(steps, (1, 0)) - np.pad(steps, (0, 1))
    assert contents(cu.grad(m.roughness)(block(values))) == wanted.tolist()


CHANGES = {
    "assignment": lambda x: x.__setitem__(0, 9),
    "whole": lambda x: x.__setitem__(..., 9),
    "view": lambda x: x.numpy().fill(9),
    "slice": lambda x: x[:1].fill(9),
    "memcpy": lambda x: cu.memcpy(x, block([9, 9])),
    "kernel": m.square,
}


@pytest.mark.parametrize("change", [*CHANGES, "bound", "replay"])
def test_every_change_to_a_block_is_noticed(device, change):
    x = block([1, 1])
    bound = m.square.bind(x)
    with cu.capture() as recording:
        m.square(x)
    for _ in range(3):  # so that each is on its quickest path
        for repeat in bound, recording.replay, lambda: m.square(x):
            repeat()
    with cu.Tape() as tape:
        m.add(block([1, 2]), x)
        total = m.energy(x)
    assert contents(tape.vjp([total], [1], wrt=[x])[0]) == [4, 6]
    (CHANGES | {"bound": lambda _: bound(), "replay": lambda _: recording.replay()})[change](x)
    with pytest.raises(RuntimeError, match="has been changed outside the tape"):
        tape.vjp([total], [1], wrt=[x])


def test_a_look_at_a_block_is_no_change_but_a_write_between_launches_is(device):
    x, y = block([1, 2]), block([0, 0])
    with cu.Tape() as tape:
        total = m.energy(x)
    x[0] = x.numpy()[0]
    assert contents(tape.vjp([total], [1], wrt=[x])[0]) == [2, 4]
    with cu.Tape() as tape:
        m.add(x, y)
        y[1] = 5
        total = m.energy(y)
    with pytest.raises(RuntimeError, match="changed outside a launch"):
        tape.vjp([total], [1], wrt=[x])


def test_a_function_has_its_own_copy_of_a_block(device):
    def on_device():
        (x := block([2, 3])).sync("host-to-device")
        return x

    x, kept = on_device(), []
    assert contents(cu.grad(lambda u: (m.square(u), m.energy(u))[1])(x)) == [32, 108]
    assert cu.value_and_grad(lambda u: (m.rotate(u, u), m.energy(u))[1])(x)[0] == 98
    assert contents(x) == [2, 3]
    assert contents(cu.grad(lambda u: (m.add(u, x), m.energy(u))[1])(x)) == [4, 6]
    assert contents(x) == [4, 6]
    cu.grad(lambda u: (kept.append(u), m.energy(u))[1])(x := on_device())
    m.square(x)
    assert (contents(kept[0]), contents(x)) == ([2, 3], [4, 9])


@pytest.mark.parametrize("is_library", [False, True])
def test_a_captured_gradient_follows_its_input(device, is_library):
    def loss(u):
        between = cu.MemoryBlock("float", 6)
        m.smooth(u, between)
        (sums := cu.MemoryBlock("float", 6))[...] = 1
        m.add(between, sums)
        m.square(sums)
        return (m.square(sums), cu.sum(sums))[1] if is_library else m.energy(sums)

    x = block(range(6))
    with cu.capture() as step:
        value, gradient = cu.value_and_grad(loss)(x)
    for values in np.arange(6), np.arange(6) % 3, np.ones(6):
        x[...] = values
        step.replay()
        sums = 1 + np.pad(values[:-2] + values[2:], 1)
        slopes = 4 * sums[1:-1] ** 3
        assert value[0] == (sums**4).sum()
        seen = gradient.numpy()  # a view that lives on changes how the block travels
        assert seen.tolist() == (np.pad(slopes, (0, 2)) + np.pad(slopes, (2, 0))).tolist()


def test_a_captured_tape_descends_with_no_wait(standin):
    x, weights = block([1, 2]), block([0.5, 0.25])
    with cu.capture() as step:
        with cu.Tape() as tape:
            m.add(x, y := cu.MemoryBlock("float", 2))
            m.square(y)
        m.add(*tape.vjp([y], [weights], wrt=[x]), x)
    step.replay()
    standin.reset_counts()
    step.replay()
    calls = standin.calls
    assert (calls["cuGraphLaunch"], calls["cuLaunchKernel"], standin.work["waits"]) == (1, 0, 0)
    assert contents(x) == [4, 4.5]


def test_a_captured_gradient_of_zeros_starts_each_replay_as_zeros(device):
    x = block([1, 2])
    with cu.capture() as step:
        _, unused = cu.grad(lambda u, _: m.energy(u), (0, 1))(x, x)
        m.add(x, unused)
    for _ in range(2):
        step.replay()
        assert contents(unused) == [1, 2]


def test_what_a_capture_cannot_differentiate_is_refused(device):
    x = block([1, 2])
    with cu.Tape() as earlier:
        total = m.energy(x)
    with cu.capture():
        with pytest.raises(RuntimeError, match="same capture"):
            earlier.vjp([total], [1], wrt=[x])
        with pytest.raises(RuntimeError, match="argument 0 must be a memory block"):
            cu.grad(m.energy)(np.ones(2, np.float32))
        with pytest.raises(RuntimeError, match="no value yet"):
            cu.grad(lambda u: 2 * m.energy(u))(x)
        with cu.Tape() as tape:
            total = m.energy(x)
        m.square(x)
        with pytest.raises(RuntimeError, match="has been changed outside the tape"):
            tape.vjp([total], [1], wrt=[x])
