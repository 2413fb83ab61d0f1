"""Drops a block of water or jelly by the material-point method, and differentiates 100 steps.

python examples/material_points.py [--size N] [--steps N] [--jelly] [--picture FILE]
"""

import argparse

import numpy as np

import clcuda.api as cu

Vecs, Mats = cu.Array[cu.Vector[cu.real, 3], 1], cu.Array[cu.Matrix[cu.real, 3, 3], 1]
Grid = cu.Array[cu.Vector[cu.real, 4], 3]  # momentum and mass, and later velocity
DT, GRAVITY, STIFFNESS, WALL = 2e-4, 9.8, 400.0, 3


@cu.defstruct
class Water:
    volume: cu.Array[cu.real, 1]

    def stress(self, p):
        return STIFFNESS * (self.volume[p] - 1) * np.eye(3, dtype=self.volume.dtype)

    def deform(self, p, C):
        self.volume[p] *= 1 + DT * np.trace(C)


@cu.defstruct
class Jelly:
    F: Mats

    def stress(self, p):
        U, stretch, _ = np.linalg.svd(self.F[p])
        return STIFFNESS * U @ np.diag(np.log(stretch)) @ U.T

    def deform(self, p, C):
        self.F[p] += DT * C @ self.F[p]


def nodes_near(x, n):
    """The 27 nodes round a point, each with its weight and its offset in cells."""
    corner = (x * n - 0.5).astype(np.int32)
    f = x * n - corner
    w = np.stack((0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2))
    for i, j, k in np.ndindex(3, 3, 3):
        offset = cu.int3(i, j, k)
        yield tuple(corner + offset), w[i, 0] * w[j, 1] * w[k, 2], offset - f


@cu.defkernel
def step(x: Vecs, v: Vecs, C: Mats, material, grid: Grid):
    n = len(grid)
    grid[...] = 0
    for p in cu.prange(len(x)):
        affine = C[p] / n - 4 * DT * n * material.stress(p)
        for node, weight, d in nodes_near(x[p], n):
            grid[node] += weight * np.append(v[p] + affine @ d, x[p].dtype.type(1))
    for node in cu.prange((n, n, n)):
        u, at = grid[node] / max(grid[node][3], 1e-10), cu.int3(*node)
        u[1] -= DT * GRAVITY
        blocked = (at < WALL) & (u[:3] < 0) | (at > n - WALL) & (u[:3] > 0)
        u[:3] = np.where(blocked, 0, u[:3])
        grid[node] = u
    for p in cu.prange(len(x)):
        velocity, gradient = np.zeros_like(v[p]), np.zeros_like(C[p])
        for node, weight, d in nodes_near(x[p], n):
            velocity += weight * grid[node][:3]
            gradient += np.outer(weight * grid[node][:3], d)
        x[p], v[p], C[p] = x[p] + DT * velocity, velocity, 4 * n * gradient
        material.deform(p, C[p])


def block(size, jelly=False, dtype=np.float32):
    """The arguments of `step` for a block at rest, on a grid of `size` nodes a side."""
    count = size**3 // 4
    x = np.random.default_rng(0).uniform(0.15, 0.55, (count, 3)).astype(dtype)
    F = np.tile(np.eye(3, dtype=dtype), (count, 1, 1))
    material = Jelly(F) if jelly else Water(np.ones(count, dtype))
    return x, np.zeros_like(x), np.zeros_like(F), material, np.zeros((size, size, size, 4), dtype)


@cu.defkernel
def mean_height(x: Vecs):
    return sum(x[p][1] for p in cu.prange(len(x))) / len(x)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=32)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--jelly", action="store_true")
    parser.add_argument("--picture", default="material_points.png")
    args = parser.parse_args()
    try:
        from matplotlib.figure import Figure
    except ImportError:
        parser.exit(1, 'The picture needs Matplotlib: in a clone, pip install ".[plot]"\n')

    x, v, *_ = state = block(args.size, args.jelly)
    for _ in range(args.steps - 100):
        step(*state)
    with cu.Tape() as tape:
        for _ in range(min(args.steps, 100)):
            step(*state)
        height = mean_height(x)
    (push,) = tape.vjp([height], [1], wrt=[v])
    print(
        f"mean height {height.value:.4f}; its derivative by an upward kick {push[:, 1].sum():.4f}"
    )

    figure = Figure(figsize=(5, 5), layout="constrained")
    axes = figure.add_subplot(projection="3d", xlim=(0, 1), ylim=(0, 1), zlim=(0, 1))
    axes.scatter(x[:, 0], x[:, 2], x[:, 1], s=2, c=push[:, 1])
    figure.savefig(args.picture)


if __name__ == "__main__":
    main()
