"""Random scripts of accesses and barriers get the verdict that comparing all their pairs gives."""

import itertools
import random
from typing import NamedTuple

import numpy as np
import pytest

import clcuda.api as cu
from clcuda.api.backends.check import executable

pytestmark = pytest.mark.slow

READ, WRITE, ATOMIC = 1, 2, 3
BARRIER, SYNCWARP = 1, 2
EVERY_LANE = -1
BLOCKS, THREADS, STEPS = 3, 70, 6

INTERPRETER = """
(defkernel follow (void ((acts (array int 3)) (pauses (array int 2))
                         (given int*) (seen int*)))
  (with-shared-memory ((own int 2))
    (let* ((thread (+ thread-idx-x (* block-dim-x thread-idx-y)))
           (me (+ thread (* 70 block-idx-x)))
           (p {memory}))
      (when (< thread 2)
        (set (aref own thread) 0))
      (syncthreads)
      (dotimes (step (length acts))
        (let ((at (aref acts step me 1)))
          (case (aref acts step me 0)
            (1 (set (aref seen me) (aref p at)))
            (2 (set (aref p at) (aref acts step me 2)))
            (3 (atomic-add (pointer (aref p at)) 1))))
        (case (aref pauses step 0)
          (1 (syncthreads))
          (2 (when (oddp (shr (aref pauses step 1) (logand thread 31)))
               {syncwarp})))))))"""


class Act(NamedTuple):
    step: int
    block: int
    thread: int
    kind: int
    index: int
    value: int


def precedes(one, other, pauses):
    """Whether word of `one` reaches the thread of `other` in time."""
    informed = {one.thread}
    for kind, lanes in pauses[one.step : other.step]:
        met = {t for t in range(THREADS) if t // 32 == one.thread // 32 and lanes >> t % 32 & 1}
        if kind == BARRIER:
            informed = set(range(THREADS))
        elif kind == SYNCWARP and informed & met:
            informed |= met
    return one.block == other.block and one.step < other.step and other.thread in informed


def is_race(one, other, pauses, shared):
    if one.index != other.index:
        return False
    if one.kind == other.kind and (one.kind != WRITE or one.value == other.value):
        return False
    if one.block != other.block:
        return not shared
    return not (precedes(one, other, pauses) or precedes(other, one, pauses))


def is_overwritten(one, other, acts, pauses):
    """Whether two stores race to no effect: the value of `other` is sure to replace `one`."""
    return one.kind == other.kind == WRITE and any(
        act[3:] == other[3:] and precedes(one, act, pauses) for act in acts
    )


def script_for_one_warp(rng):
    """Many lanes at one element, syncwarps that most of them reach, and a few more accesses."""
    lanes, first = rng.sample(range(32), rng.randrange(3, 6)), rng.choice([0, 32])
    common, shared_step = rng.choice([READ, WRITE, ATOMIC]), rng.choice([0, 3])
    acts = [Act(shared_step, 1, first + lane, common, 0, 1) for lane in lanes]
    for step in rng.sample(
        [step for step in range(STEPS) if step != shared_step], rng.choice([1, 2])
    ):
        kind = rng.choice([READ, WRITE, ATOMIC])
        acts.append(Act(step, 1, first + rng.choice(lanes), kind, 0, rng.randrange(2)))
    masks = [sum(1 << lane for lane in lanes if rng.random() < 0.7) for _ in range(STEPS)]
    return acts, [(SYNCWARP, int(np.uint32(mask).astype(np.int32))) for mask in masks]


def script(rng, kinds_of_pause):
    """Few threads take part, so that about half of the scripts have no race."""
    if SYNCWARP in kinds_of_pause and rng.random() < 0.5:
        return script_for_one_warp(rng)
    blocks = rng.choice([[0], [1], [0, 2]])
    threads = rng.sample([0, 1, 17, 31, 32, 40, 69], rng.choice([2, 3, 4]))
    kinds = rng.choice([[WRITE], [READ] * 4 + [WRITE], [ATOMIC] * 3 + [READ, WRITE]])
    slots = rng.sample(list(itertools.product(range(STEPS), blocks, threads)), rng.randrange(2, 8))
    acts = [
        Act(*slot, rng.choice(kinds), int(rng.random() < 0.15), int(rng.random() < 0.75))
        for slot in slots
    ]
    masks = [rng.choice([EVERY_LANE, rng.randrange(-(2**31), 2**31)]) for _ in range(STEPS)]
    return acts, [(rng.choice([0, *kinds_of_pause]), mask) for mask in masks]


@pytest.mark.parametrize(
    ("memory", "syncwarp", "block", "optimised"),
    [
        ("given", False, (70, 1), True),
        ("given", True, (35, 2), True),
        ("(pointer (aref own 0))", False, (7, 10), True),
        ("(pointer (aref own 0))", True, (70, 1), False),
        ("(if (< me 0) seen given)", True, (70, 1), False),
    ],
)
def test_the_verdict_follows_from_the_accesses(memory, syncwarp, block, optimised, monkeypatch):
    monkeypatch.setattr(executable, "_MANY_SECONDS", 0 if optimised else np.inf)
    pause = "(syncwarp)" if syncwarp else "(progn)"
    kernel = cu.defkernel(INTERPRETER.format(memory=memory, syncwarp=pause))
    rng, verdicts = random.Random(memory), []
    for _ in range(600):
        acts, pauses = script(rng, [BARRIER, SYNCWARP, SYNCWARP] if syncwarp else [BARRIER])
        pairs = [p for p in itertools.permutations(acts, 2) if is_race(*p, pauses, "own" in memory)]
        racing = {((a.block, a.thread), (b.block, b.thread), a.index) for a, b in pairs}
        table = np.zeros((STEPS, BLOCKS * THREADS, 3), np.int32)
        for act in acts:
            table[act.step, act.block * THREADS + act.thread] = act[3:]
        arrays = table, np.int32(pauses), np.zeros(2, np.int32), np.zeros(210, np.int32)
        try:
            with cu.device("check"):
                kernel(*arrays, grid_dim=BLOCKS, block_dim=block)
        except cu.KernelError as error:
            pair = (error.block, error.thread), (error.other_block, error.other_thread)
            named = [(where[0], x + block[0] * y) for where, (x, y, _) in pair]
            if "more than one value" in str(error):  # only the latest of those stores is named
                racing = {(a, b[0], index) for a, b, index in racing}
                named[1] = named[1][0]
            assert (*named, error.index) in racing, (acts, pauses)
        else:
            for one, other in map(sorted, pairs):
                assert one.thread // 32 == other.thread // 32, (acts, pauses)
                assert is_overwritten(one, other, acts, pauses), (acts, pauses)
        verdicts.append(bool(racing))
    assert 0.2 < np.mean(verdicts) < 0.8


@pytest.mark.parametrize("length", [1000, 1 << 16, 1 << 20])
def test_a_lane_that_misses_a_syncwarp_races_in_arrays_of_any_length(length):
    kernel = cu.module("""
      (defkernel k (void ((a int*) (b int*) (out int*)))
        (set (aref out thread-idx-x) (+ (aref a 0) (aref b 0)))
        (when (/= thread-idx-x 7) (syncwarp))
        (when (= thread-idx-x 0) (set (aref a 0) 5))
        (syncwarp)
        (when (= thread-idx-x 0) (set (aref b 0) 5)))""").k
    with cu.device("check"), pytest.raises(cu.KernelError, match="race"):
        kernel(*np.zeros((3, length), np.int32), grid_dim=1, block_dim=32)
