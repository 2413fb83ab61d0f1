"""Pours sand over pegs by the material-point method, on a sparse grid that follows the grains.

A quick run: --size 24 --seconds 0.3 --frames 3
"""

import math

import common
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle

import clcuda.api as cu

Vecs, Mats = cu.Array[cu.float2, 1], cu.Array[cu.Matrix[cu.float32, 2, 2], 1]
WIDTH, HEIGHT, WALL, GRAVITY = 1.6, 0.9, 0.05, 9.81
STIFFNESS, FRICTION = 60.0, 0.9  # both of Lamé's constants over the density; the yield cone's slope
PEGS, PEG_RADIUS = ((0.6, 0.33), (1.02, 0.28)), 0.06
BALLS = (0.5, 0.68, "#f2c879"), (0.8, 0.74, "#e8845a"), (1.1, 0.64, "#f7ead0")


def nodes_near(x, n):
    """The 9 nodes round a point, each with its weight and its offset in cells."""
    corner = (x * n - 0.5).astype(np.int32)
    f = x * n - corner
    w = np.stack((0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2))
    for i, j in np.ndindex(3, 3):
        yield corner + cu.int2(i, j), w[i, 0] * w[j, 1], cu.int2(i, j) - f


def yielded(F):
    """The deformation that sand can hold, by Drucker and Prager's cone, and its stress."""
    U, stretch, Vt = np.linalg.svd(F)
    swelling, shear = np.log(stretch.prod()), np.log(stretch[0] / stretch[1])
    swelling = min(swelling, 0)
    strain = (swelling + min(shear, -2 * FRICTION * swelling) * cu.float2(1, -1)) / 2
    return U @ np.diag(np.exp(strain)) @ Vt, STIFFNESS * U @ np.diag(2 * strain + swelling) @ U.T


def blocked(u, at):
    """The velocity that the floor, the walls and the pegs leave to a node."""
    for peg in PEGS:
        normal = cu.normalize(at - cu.float2(*peg))
        if np.linalg.norm(at - cu.float2(*peg)) < PEG_RADIUS:
            u -= min(u @ normal, 0) * normal
    return np.where(at.y <= WALL or at.x <= WALL or at.x >= WIDTH - WALL, 0, u)


@cu.defkernel
def step(x: Vecs, v: Vecs, C: Mats, F: Mats, grid: cu.SparseGrid, impulse: Vecs, n, dt):
    """A node holds momentum and mass, and later velocity. Each grain has a mass of 1."""
    for p in cu.prange(len(x)):
        F[p], stress = yielded(F[p] + dt * C[p] @ F[p])
        affine = C[p] / n - 4 * dt * n * stress
        for node, weight, d in nodes_near(x[p], n):
            grid[node] += weight * np.append(v[p] + affine @ d, cu.float32(1))
    pushed = cu.float2(0, 0)
    for i, j in cu.prange(grid):
        mass = grid[i, j].z
        free = grid[i, j][:2] / max(mass, 1e-12) - cu.float2(0, dt * GRAVITY)
        u = blocked(free.copy(), cu.float2(i, j) / n)
        pushed += mass * (u - free)
        grid[i, j] = np.append(u, mass)
    impulse[0] += pushed
    for p in cu.prange(len(x)):
        velocity, gradient = np.zeros_like(v[p]), np.zeros_like(C[p])
        for node, weight, d in nodes_near(x[p], n):
            share = weight * grid[node][:2]
            velocity += share
            gradient += np.outer(share, d)
        x[p], v[p], C[p] = x[p] + dt * velocity, velocity, 4 * n * gradient


def draw(x, colours, grid, n):
    figure = Figure(figsize=(5.6, 3.15), dpi=100, facecolor="#14161f")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, WIDTH), ylim=(0, HEIGHT))
    side = grid.block[0]
    columns, rows = (range(0, int(length * n) + side + 1, side) for length in (WIDTH, HEIGHT))
    active = [[grid.is_active(i, j) or math.nan for i in columns[:-1]] for j in rows[:-1]]
    corners = np.array(columns) / n, np.array(rows) / n
    axes.pcolormesh(*corners, active, cmap="bone", vmin=0, vmax=3.6, edgecolor="#14161f", lw=0.6)
    axes.axhspan(0, WALL, color="#59627a", lw=0)
    for peg in PEGS:
        axes.add_patch(Circle(peg, PEG_RADIUS, color="#7f8aa8"))
    axes.scatter(*x.T, s=(270 / n) ** 2, c=colours, linewidths=0)
    axes.set_axis_off()
    return common.pixels(figure)


def main(args):
    n = args.size
    lattice = (np.indices((n, n)).reshape(2, -1).T - n / 2) / (1.6 * n)
    ball = lattice[np.linalg.norm(lattice, axis=1) < 0.125]
    ball += np.random.default_rng(0).uniform(-0.2, 0.2, ball.shape) / n
    grains = np.concatenate([ball + each[:2] for each in BALLS], dtype=np.float32)
    colours = np.repeat([each[2] for each in BALLS], len(ball))
    F = np.tile(np.eye(2, dtype=np.float32), (len(grains), 1, 1))
    state = [cu.asblock(a, copy=True) for a in (grains, 0 * grains, 0 * F, F)]
    impulse = cu.asblock(np.zeros((1, 2), np.float32))
    grid = cu.SparseGrid(cu.float3, (2**20, 2**20), capacity=(2 + n // 8) ** 2)
    steps = math.ceil(args.seconds / args.frames * n * math.sqrt(3 * STIFFNESS) / 0.4)
    dt, frames = args.seconds / args.frames / steps, []
    for _ in common.progress(args.frames, "frame"):
        for _ in range(steps):
            grid.clear()
            step(*state, grid, impulse, float(n), dt)
        frames.append(draw(state[0].numpy(copy=True), colours, grid, n))
    common.save(args.picture, *frames, fps=16, quality=40)
    print(f"A grid of {grid.shape} nodes took {grid.nbytes / 1e6:.1f} MB.")
    expected = impulse[0, 1] / len(grains) - GRAVITY * args.seconds
    common.check("Upward momentum, in m/s", state[1].numpy()[:, 1].mean(), expected, 0.01)


if __name__ == "__main__":
    with common.options(
        __doc__,
        "sand.webp",
        size=(160, "cells in a metre"),
        seconds=(0.9, "the time to simulate"),
        frames=(30, "pictures in that time"),
    ) as args:
        main(args)
