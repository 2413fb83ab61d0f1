"""Inside `resident`, the host reads current values."""

import random

import numpy as np
import pytest

import clcuda.api as cu
from tests.support.runtime import add, assign, kernels


@pytest.mark.parametrize("named", ["array", "block"])
def test_any_order_of_launches_and_accesses(device, named):
    rng, array, model = random.Random(named), np.zeros(4, np.float32), np.zeros(4)
    block, view = cu.asblock(array), None
    with cu.resident(array if named == "array" else block):
        for number in range(600):
            through = block if view is None or rng.random() < 0.5 else view
            match rng.choice(["launch", "launch", "read", "write", "view", "drop", "drop"]):
                case "launch":
                    add(rng.choice([array, block]))
                    model += 1
                case "read":
                    assert array.tolist() == list(through) == model.tolist()
                case "write":
                    through[number % 4] = model[number % 4] = number
                case "view":
                    view = rng.choice([block.numpy, lambda: block[:]])()[:4]
                case "drop":
                    view = None
    assert array.tolist() == model.tolist()


def test_a_passing_view_does_not_slow_later_launches(standin):
    block = cu.asblock(array := np.zeros(4, np.float32))
    with cu.resident(array):
        add(block)
        assert block[:2].tolist() == [1, 1]
        add(block)
        standin.reset_counts()
        for _ in range(10):
            add(block)
        assert [count for count in standin.copies.values() if count] == [10]  # the results
    assert array.tolist() == [12] * 4


@pytest.mark.parametrize("named", ["array", "block"])
@pytest.mark.parametrize("then", ["nothing", "launch", "read", "write", "view"])
@pytest.mark.parametrize("kernel_writes", [True, False])
def test_a_change_through_an_older_view_is_an_error(standin, kernel_writes, then, named):
    array, out = np.zeros(4, np.float32), np.zeros(4, np.float32)
    older, block = array[:2], cu.asblock(array)
    launch = (lambda: add(block)) if kernel_writes else (lambda: assign(out, block))
    steps = {"launch": launch, "read": lambda: block[0], "write": lambda: block.__setitem__(3, 1)}
    steps |= {"view": block.numpy, "nothing": lambda: None}

    def run():
        with cu.resident(array if named == "array" else block):
            launch()
            older[0] = 7
            steps[then]()

    with pytest.raises(RuntimeError, match="array 1 of resident was written on the host"):
        run()
    assert array.flags.writeable
    with cu.resident(block):
        older[0] = 20  # nothing has gone to the device yet
        add(block)
    assert array[0] == 21


@pytest.mark.parametrize("named", ["array", "block"])
def test_the_host_sees_each_result(device, named):
    array = np.zeros(4, np.float32)
    older, block = array[:2], cu.asblock(array)
    with cu.resident(array if named == "array" else block):
        bound = kernels.add.bind(block, 1.0, 4, grid_dim=1, block_dim=4)
        with cu.capture() as steps:
            add(block)
        writes = [lambda: add(array), lambda: add(block), bound, steps.replay]
        for count, write in enumerate([write for write in writes for _ in range(4)], 1):
            write()
            assert array[3] == older[0] == count
        cu.memcpy(block, cu.MemoryBlock("float", 4))
        assert not array.any()
