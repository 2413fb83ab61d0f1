"""Particles and simulation."""

import math

import numpy as np

from benchmarks.ordinary.cases import D1, D2, F1, F2, I1, I2, case, doubles, floats, integers
from clcuda.api import prange


def _neighbours(n):
    near = (np.arange(n)[:, None] + 1 + integers(min(n - 1, 200), n, 48)) % n
    return doubles(n, 3), near.astype(np.int32), integers(25, n) + 24, doubles(n, 3)


@case(_neighbours, 40_000, 37)
def pair_forces(x: D2, neighbours: I2, counts: I1, force: D2):
    for i in prange(len(x)):
        fx, fy, fz = 0.0, 0.0, 0.0
        for k in range(counts[i]):
            j = neighbours[i, k]
            dx, dy, dz = x[j, 0] - x[i, 0], x[j, 1] - x[i, 1], x[j, 2] - x[i, 2]
            r = math.sqrt(dx * dx + dy * dy + dz * dz + 0.01)
            fx += dx / r**3
            fy += dy / r**3
            fz += dz / r**3
        force[i, 0], force[i, 1], force[i, 2] = fx, fy, fz


@case(lambda n: (doubles(n) * 4095, doubles(n), doubles(8, 4097)), 2_000_000, 100)
def chunked_deposit(x: D1, charge: D1, grids: D2):
    chunks = len(grids)
    for c in prange(chunks):
        for cell in range(grids.shape[1]):
            grids[c, cell] = 0.0
        for p in range(c * len(x) // chunks, (c + 1) * len(x) // chunks):
            cell = int(x[p])
            share = x[p] - cell
            grids[c, cell] += charge[p] * (1 - share)
            grids[c, cell + 1] += charge[p] * share


@case(lambda n: (doubles(n, 3), doubles(n, 3), doubles(n, 3)), 400_000, 37)
def bounce(x: D2, v: D2, out: D2):
    for i in prange(len(x)):
        for axis in range(3):
            p = x[i, axis] + 0.3 * (v[i, axis] - 0.5)
            if p < 0:
                p = -p
            elif p > 1:
                p = 2 - p
            out[i, axis] = p


@case(lambda n: (floats(n, 3), floats(n), floats(n, 3)), 2500, 21)
def gravity(x: F2, mass: F1, out: F2):
    for i in prange(len(x)):
        ax, ay, az = np.float32(0), np.float32(0), np.float32(0)
        for j in range(len(x)):
            if j != i:
                dx, dy, dz = x[j, 0] - x[i, 0], x[j, 1] - x[i, 1], x[j, 2] - x[i, 2]
                square = dx * dx + dy * dy + dz * dz + np.float32(0.01)
                pull = mass[j] / (square * np.sqrt(square))
                ax += pull * dx
                ay += pull * dy
                az += pull * dz
        out[i, 0], out[i, 1], out[i, 2] = ax, ay, az


@case(lambda n: (doubles(n, 3), 0.2), 2000, 21)
def close_pairs(x: D2, cutoff: float) -> int:
    count = 0
    for i in prange(len(x)):
        for j in range(i + 1, len(x)):
            square = 0.0
            for axis in range(3):
                apart = abs(x[i, axis] - x[j, axis])
                apart = min(apart, 1 - apart)
                square += apart * apart
            if square < cutoff * cutoff:
                count += 1
    return count


@case(lambda n: (doubles(n), doubles(n), 50), 10_000, 19)
def pendulums(start: D1, end: D1, steps: int):
    for i in prange(len(start)):
        angle, speed = start[i], 0.0
        for _ in range(steps):
            speed -= 0.01 * (math.sin(angle) + 0.1 * speed)
            angle += 0.01 * speed
        end[i] = angle


@case(lambda n: (integers(1, n, n),), 400, 9)
def julia_set(out: I2):
    n = len(out)
    for row in prange(n):
        for column in range(n):
            x, y = 3 * column / n - 1.5, 3 * row / n - 1.5
            count = 0
            while count < 60 and x * x + y * y < 4.1:
                x, y = x * x - y * y - 0.5, 2 * x * y + 0.25
                count += 1
            out[row, column] = count
