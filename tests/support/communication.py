"""Kernels whose threads hand values to one another, in each way that the language has."""

import clcuda.api as cu

_EXCHANGE = """(let ((before (aref x 0)))
                 {0}
                 (when (= thread-idx-x 31) (set (aref x 0) 2))
                 {0}
                 (set (aref out thread-idx-x) (+ (* 10 before) (aref x 0))))"""

HANDOVERS = {
    "barrier": _EXCHANGE.format("(syncthreads)"),
    "barrier in a callee": _EXCHANGE.format("(meet)"),
    "warp sync": _EXCHANGE.format("(syncwarp)"),
    "restricted callee": "(exchange x out)",
    "fence": _EXCHANGE.format("(threadfence)"),
    "atomic": _EXCHANGE.format("(atomic-add (pointer turns) 1)"),
}


def handover(body, kind):
    """Every thread reads x[0], the last one changes it, and every thread reads it again."""
    return cu.module(f"""
        (defglobal turns 0)
        (defkernel meet (void ()) (syncthreads))
        (defkernel exchange (void ((x {kind}) (out {kind})))
          (declare (restrict x out))
          {HANDOVERS["barrier"]})
        (defkernel run (void ((x {kind}) (out {kind})))
          (declare (restrict x out))
          {body})""").run


_RAISE = "(set (aref flag 0) 1)"
# What is declared, the test that the flag is still down, and the statement that raises it.
WAITS = {
    "array": ("(allow-races flag)", "(= (aref flag 0) 0)", _RAISE),
    "restricted": ("(allow-races flag) (restrict flag data out)", "(= (aref flag 0) 0)", _RAISE),
    "pointer": ("(allow-races flag)", "(= (aref alias 0) 0)", _RAISE),
    "callee": ("(allow-races flag)", "(is-down alias)", _RAISE),
    "declared in a callee": ("", "(is-racily-down flag)", _RAISE),
    "global": ("(allow-races signal)", "(= signal 0)", "(set signal 1)"),
    "shared": ("(allow-races lamp)", "(= (aref lamp 0) 0)", "(set (aref lamp 0) 1)"),
    "atomics": ("(restrict flag data out)", "(= (atomic-load flag) 0)", "(atomic-store flag 1)"),
}


def wait(way, declaration=""):
    """The thread `writer` publishes 42, and the other warp waits for it."""
    declared, is_down, raise_flag = WAITS[way]
    return cu.module(f"""
        (defglobal signal 0)
        (defkernel is-down (bool ((p int*))) (return (= (aref p 0) 0)))
        (defkernel is-racily-down (bool ((p int*)))
          (declare (allow-races p))
          (return (= (aref p 0) 0)))
        (defkernel run (void ((flag int*) (data int*) (out int*) (writer int)))
          (declare {declared} {declaration})
          (with-shared-memory ((lamp int 1))
            (when (= thread-idx-x 0) (set (aref lamp 0) 0))
            (syncthreads)
            (let ((alias (if (< writer 0) out flag)))
              (cond ((= thread-idx-x writer)
                     (dotimes (i 1000) (atomic-add (pointer (aref out writer)) 1)) ; takes a while
                     (set (aref data 0) 42)
                     (threadfence)
                     {raise_flag})
                    ((/= (shr thread-idx-x 5) (shr writer 5))
                     (while {is_down})
                     (threadfence)
                     (set (aref out thread-idx-x) (aref data 0)))))))""").run
