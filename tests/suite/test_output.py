"""printf and assert."""

import numpy as np
import pytest

import clcuda.api as cu


def test_printf(device, capfd):
    module = cu.module(r"""
        (defkernel say (void ((big long)))
          (when (oddp thread-idx-x)
            (printf "%d|%5.2f|%d|%x|%-4u|%c|%s|100%% \"é\" ??/ \\ */\n"
                    thread-idx-x (* thread-idx-x 0.5) big big (uint 7) 65 "%d")))""")
    module.say(-(2**40), grid_dim=1, block_dim=4)
    cu.synchronize()
    rest = '|-1099511627776|ffffff0000000000|7   |A|%d|100% "é" ??/ \\ */'
    assert sorted(capfd.readouterr().out.splitlines()) == [f"1| 0.50{rest}", f"3| 1.50{rest}"]


def test_a_failed_assertion_is_an_error(device):
    module = cu.module("""
        (defkernel positive (void ((x int*)))
          (assert (> (aref x thread-idx-x) 0) "x is \\"bad\\" %s")
          (incf (aref x thread-idx-x)))""")
    x = np.array([1, 2, 3], np.int32)
    module.positive(x, grid_dim=1, block_dim=3)
    assert x.tolist() == [2, 3, 4]
    with pytest.raises(cu.KernelError) as caught:
        module.positive(x - 2, grid_dim=1, block_dim=3)
        cu.synchronize()
    assert 'x is "bad" %s' in str(caught.value)
