"""Times value plus gradient on the CPU: against the plain kernel, and against Warp and Taichi.

    python -m benchmarks.derivatives [KERNEL...]

Every gradient is checked against float64 finite differences first. A peer that is absent is
skipped, and one that is wrong is reported and not compared. The exit status is 1 if a target is
missed.
"""

import argparse
import importlib
import sys
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import clcuda.api as cu
from benchmarks.places import MAIN_KERNELS

HERE = Path(__file__).resolve().parent
MOST_TIMES_PLAIN = 5
PEERS = {"Warp": "derivative_peers.with_warp", "Taichi": "derivative_peers.with_taichi"}


class Problem(NamedTuple):
    inputs: list
    n: int
    launch: dict
    reference: object  # the same function in NumPy, for any precision


def diffusion(random, n=2048):
    def reference(f):
        p = np.pad(f, 1, mode="edge")
        return 0.2 * (f + p[1:-1, :-2] + p[1:-1, 2:] + p[:-2, 1:-1] + p[2:, 1:-1])

    launch = {"grid_dim": (n // 16, n // 16), "block_dim": (16, 16)}
    return Problem([random.uniform(0, 1, (n, n))], n, launch, reference)


def black_scholes(random, n=1 << 22):
    def cdf(d):
        k = 1 / (1 + 0.2316419 * np.abs(d))
        terms = [1.3302745, -1.8212559, 1.7814779, -0.35656378, 0.31938153, 0]
        tail = 0.39894228 * np.exp(-0.5 * d * d) * np.polyval(terms, k)
        return np.where(d > 0, 1 - tail, tail)

    def reference(s, k, years):
        spread = 0.3 * np.sqrt(years)
        d1 = (np.log(s / k) + 0.065 * years) / spread
        return s * cdf(d1) - k * np.exp(-0.02 * years) * cdf(d1 - spread)

    inputs = [random.uniform(*ends, n) for ends in ((5, 30), (1, 100), (0.25, 10))]
    return Problem(inputs, n, {"grid_dim": n // 256, "block_dim": 256}, reference)


def nbody(random, n=8192):
    def reference(bodies):
        out = np.zeros_like(bodies)
        for first in range(0, n, 32):
            d = bodies[None, :, :3] - bodies[first : first + 32, None, :3]
            squared = np.einsum("ijk,ijk->ij", d, d) + 0.01
            weight = bodies[:, 3] / (squared * np.sqrt(squared))
            out[first : first + 32, :3] = np.einsum("ijk,ij->ik", d, weight)
        return out

    launch = {"grid_dim": n // 256, "block_dim": 256}
    return Problem([random.uniform(0, 1, (n, 4))], n, launch, reference)


PROBLEMS = {"diffusion": diffusion, "black-scholes": black_scholes, "nbody": nbody}


def judge(problem, inputs, seed):
    """A function that says whether gradients match a central difference along one direction."""
    random = np.random.default_rng(1)
    directions = [random.standard_normal(x.shape) for x in inputs]
    ahead, behind = (
        problem.reference(*[x + step * d for x, d in zip(inputs, directions, strict=True)])
        for step in (1e-6, -1e-6)
    )
    expected = np.vdot(ahead - behind, seed) / 2e-6

    def is_right(gradients):
        terms = np.concatenate(
            [(g * d).ravel() for g, d in zip(gradients, directions, strict=True)]
        )
        return abs(terms.sum() - expected) <= 1e-3 * np.linalg.norm(terms)

    return is_right


def best_time(function, seconds=1.0):
    times, end = [], time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def best_in_turns(*functions, turns=15):
    """Each one's best time. They take turns, so that a busy spell slows them all."""
    times = [[best_time(function, 0.15) for function in functions] for _ in range(turns)]
    return np.min(times, axis=0)


def measure(name, kernel, peers):
    """Prints one kernel's rows, and gives whether it meets the targets."""
    random = np.random.default_rng(0)
    problem = PROBLEMS[name](random)
    inputs = [x.astype(np.float32) for x in problem.inputs]
    out = np.zeros_like(inputs[0])
    seed = random.standard_normal(out.shape).astype(np.float32)
    is_right = judge(problem, inputs, seed)

    def plain():
        kernel(*inputs, out, problem.n, **problem.launch)

    def with_gradient(seed, out, *inputs):
        with cu.Tape() as tape:
            kernel(*inputs, out, problem.n, **problem.launch)
        return tape.vjp([out], [seed], wrt=inputs)

    ours = partial(with_gradient, seed, out, *inputs)
    on_blocks = partial(with_gradient, *[cu.asblock(x, copy=True) for x in ours.args])
    if not (is_right(ours()) and is_right(map(np.asarray, on_blocks()))):
        print(f"{name}: clcuda's gradient is WRONG")
        return False
    base, both, blocks = best_in_turns(plain, ours, on_blocks)
    met = both <= MOST_TIMES_PLAIN * base
    print(
        f"{name}: plain {base * 1e3:.2f} ms, value and gradient {both * 1e3:.2f} ms: "
        f"{both / base:.2f} times (target {MOST_TIMES_PLAIN}){'' if met else ' MISSED'}"
    )
    print(f"  on memory blocks: {blocks * 1e3:.2f} ms, {blocks / base:.2f} times")
    for peer, module in peers.items():
        run, gradients = getattr(module, name.replace("-", "_"))(inputs, seed, problem.n)
        run()
        if not is_right(gradients()):
            print(f"  {peer}: its gradient is WRONG, so it is not compared")
            continue
        theirs = best_time(run)
        met &= both < theirs
        verdict = "" if both < theirs else " MISSED"
        print(f"  {peer}: {theirs * 1e3:.2f} ms, {theirs / both:.2f} times ours{verdict}")
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="KERNEL", help=", ".join(PROBLEMS))
    parser.add_argument("--no-peers", action="store_true")
    args = parser.parse_args()
    if unknown := set(args.names) - set(PROBLEMS):
        parser.error(f"there is no kernel {unknown.pop()}; there are {', '.join(PROBLEMS)}")
    sys.path.insert(0, str(HERE))
    peers = {}
    for peer, home in {} if args.no_peers else PEERS.items():
        try:
            peers[peer] = importlib.import_module(home)
        except ImportError as error:
            print(f"{peer} is skipped: {error}")
    module = cu.load(MAIN_KERNELS)
    with cu.device("cpu"):
        met = [measure(name, module[name], peers) for name in args.names or PROBLEMS]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
