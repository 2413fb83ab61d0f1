"""Breaks a dam by smoothed-particle hydrodynamics, with a hash grid to find the neighbours.

A quick run: --size 8 --seconds 0.3 --frames 3
"""

import math

import common
import numpy as np
from matplotlib.figure import Figure

import clcuda.api as cu

Vecs, Floats = cu.Array[cu.float2, 1], cu.Array[cu.float32, 1]
WIDTH, DAM = 1.6, 0.4  # metres
SOUND, VISCOSITY, GRAVITY = 25.0, 0.02, 9.81
REACH = 2.6  # in spacings of the particles
WEIGHT = 7 / (math.pi * REACH**2)  # so that the density at rest is 1


def in_walls(x):
    """How far a point has passed into the tank's walls, which push back like springs."""
    return x - cu.float2(min(max(x.x, 0), WIDTH), max(x.y, 0))


def pressure_term(density):
    return SOUND**2 * max(density - 1, 0) / density**2


@cu.defkernel
def step(grid: cu.HashGrid, x: Vecs, v: Vecs, a: Vecs, density: Floats, heat: Floats, dt):
    h = grid.radius
    for i in cu.prange(grid):
        total = cu.float32(0)
        for j in grid.near(x[i]):
            q = np.linalg.norm(x[j] - x[i]) / h
            total += WEIGHT * (1 - q) ** 4 * (1 + 4 * q)  # Wendland's kernel
        density[i] = total
    for i in cu.prange(grid):
        force, power = cu.float2(0, -GRAVITY) - (2 * SOUND / h) ** 2 * in_walls(x[i]), cu.float32(0)
        for j in grid.near(x[i]):
            gap = x[i] - x[j]
            slope = 20 * WEIGHT * (1 - np.linalg.norm(gap) / h) ** 3 / h**2
            closing = min((v[i] - v[j]) @ gap, 0)
            friction = -VISCOSITY * SOUND * h * closing / (gap @ gap + 0.01 * h**2)
            force += (
                (pressure_term(density[i]) + pressure_term(density[j]) + friction) * slope * gap
            )
            power -= friction * slope * closing / 2
        a[i], heat[i] = force, heat[i] + dt * power
    for i in cu.prange(len(x)):
        v[i] += dt * a[i]
        x[i] += dt * v[i]


@cu.defkernel
def mean_energy(x: Vecs, v: Vecs, density: Floats, heat: Floats, h) -> float:
    total = 0.0
    for i in cu.prange(len(x)):
        squeezed, depth = max(density[i], 1), 2 * SOUND / h * in_walls(x[i])
        elastic = SOUND**2 * (math.log(squeezed) + 1 / squeezed - 1) + depth @ depth / 2
        total += v[i] @ v[i] / 2 + GRAVITY * x[i].y + elastic + heat[i]
    return total / len(x)


def draw(x, v, spacing):
    figure = Figure(figsize=(5.6, 3.15), dpi=100, facecolor="#0b1524")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-0.02, WIDTH + 0.02), ylim=(-0.02, 0.9))
    speed, size = np.linalg.norm(v, axis=1), (420 * spacing) ** 2
    axes.scatter(*x.T, s=size, c=speed, cmap="Blues_r", vmin=-1, vmax=4, linewidths=0)
    axes.set_axis_off()
    return common.pixels(figure)


def main(args):
    spacing = DAM / args.size
    column = np.indices((args.size, 2 * args.size), np.float32).reshape(2, -1).T * spacing
    x = cu.asblock(column, copy=True)
    v, a = (cu.asblock(np.zeros(column.shape, np.float32)) for _ in range(2))
    density, heat = (cu.asblock(np.zeros(len(x), np.float32)) for _ in range(2))
    grid = cu.HashGrid(x, REACH * spacing)
    steps = math.ceil(args.seconds / args.frames / (0.2 * grid.radius / SOUND))
    dt, frames = args.seconds / args.frames / steps, []
    step(grid, x, v, a, density, heat, 0.0)
    at_first = mean_energy(x, v, density, heat, grid.radius)
    for _ in common.progress(args.frames, "frame"):
        for _ in range(steps):
            step(grid, x, v, a, density, heat, dt)
            grid.update(x)
        frames.append(draw(x.numpy(copy=True), v.numpy(copy=True), spacing))
    step(grid, x, v, a, density, heat, 0.0)
    common.save(args.picture, *frames, fps=20, quality=45)
    energy = mean_energy(x, v, density, heat, grid.radius)
    common.check("Energy with heat, in J/kg", energy, at_first, 0.03 * at_first)


if __name__ == "__main__":
    with common.options(
        __doc__,
        "dam_break.webp",
        size=(40, "particles across the dam"),
        seconds=(1.6, "the time to simulate"),
        frames=(40, "pictures in that time"),
    ) as args:
        main(args)
