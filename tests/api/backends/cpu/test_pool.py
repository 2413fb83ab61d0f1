"""The worker pool under threads, fork and Ctrl-C, each in a process of its own."""

import os
import subprocess
import sys
import textwrap

import pytest

PREAMBLE = '''
import os, sys, threading, time
import numpy as np
import clcuda.api as cu
m = cu.module("""
(defkernel-symbol-macro gx (+ (* block-dim-x block-idx-x) thread-idx-x))
(defkernel count (void ((a int*) (n int)))
  (dotimes (k n) (incf (aref a gx))))
(defkernel spin (void ((a int*) (from int)))
  (while (and (>= block-idx-x from) (= (aref a 0) 0))))
""")
def work():
    a = np.zeros(1 << 18, np.int32)
    m.count(a, 20, grid_dim=1 << 10, block_dim=256)
    return bool((a == 20).all())
'''


def start(script, threads="3"):
    return subprocess.Popen(
        [sys.executable, "-W", "ignore", "-c", PREAMBLE + textwrap.dedent(script)],
        env={**os.environ, "CLCUDA_DEVICE": "cpu", "CLCUDA_NUM_THREADS": threads},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def output(process):
    try:
        return process.communicate(timeout=120)[0].strip()
    finally:
        process.kill()


def test_ctrl_c_stops_an_endless_kernel_and_the_device_goes_on():
    process = start("""
        import faulthandler, signal
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        faulthandler.dump_traceback_later(120, exit=True)
        a = np.zeros(1, np.int32)
        for grid, first in ((1, 0), (64, 0), (4000, 3999)):
            m.spin(np.ones(1, np.int32), first, grid_dim=grid, block_dim=32)
            try:
                threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
                m.spin(a, first, grid_dim=grid, block_dim=32)
            except KeyboardInterrupt:
                pass
            else:
                sys.exit("the kernel ended by itself")
        print(work())
    """)
    assert output(process) == "True"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_children_forked_beside_running_launches_have_workers_of_their_own():
    script = """
        results, done = [work()], threading.Event()
        def keep_busy():
            while not done.is_set():
                results.append(work())
        threads = [threading.Thread(target=keep_busy) for _ in range(3)]
        for thread in threads:
            thread.start()
        for _ in range(5):
            if (child := os.fork()) == 0:
                os._exit(0 if work() and threading.active_count() == 3 else 1)
            results.append(os.waitpid(child, 0)[1] == 0)
        done.set()
        for thread in threads:
            thread.join()
        print(all(results))
    """
    assert output(start(script)) == "True"


def test_a_bad_thread_count_is_named():
    assert "CLCUDA_NUM_THREADS must be from 1" in output(start("work()", threads="many"))
