"""Linear algebra and stencils."""

import numpy as np

from benchmarks.ordinary.cases import (
    D1,
    D2,
    D3,
    F1,
    F2,
    I1,
    I2,
    case,
    doubles,
    floats,
    integers,
    row_starts,
)
from clcuda.api import prange


@case(lambda n: (floats(n, n), floats(n, n), floats(n, n)), 384, 19)
def matrix_product(a: F2, b: F2, c: F2):
    for i in prange(a.shape[0]):
        for j in range(b.shape[1]):
            total = np.float32(0)
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            c[i, j] = total


@case(lambda n: (doubles(n, n), doubles(n, n)), 400, 19)
def rank_k_update(a: D2, c: D2):
    for i in prange(a.shape[0]):
        for j in range(i + 1):
            c[i, j] = 0.0
            for k in range(a.shape[1]):
                c[i, j] += 1.5 * a[i, k] * a[j, k]


@case(lambda n: (doubles(n, n), doubles(n), doubles(n), doubles(n)), 1200, 37)
def normal_product(a: D2, x: D1, between: D1, y: D1):
    for i in prange(a.shape[0]):
        total = 0.0
        for j in range(a.shape[1]):
            total += a[i, j] * x[j]
        between[i] = total
    for j in prange(a.shape[1]):
        total = 0.0
        for i in range(a.shape[0]):
            total += a[i, j] * between[i]
        y[j] = total


@case(lambda n: (doubles(n, n, n), doubles(n, n, n)), 128, 19)
def heat_3d(u: D3, v: D3):
    for i in prange(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            for k in range(1, u.shape[2] - 1):
                around = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k]
                around += u[i, j, k - 1] + u[i, j, k + 1]
                v[i, j, k] = u[i, j, k] + 0.1 * (around - 6 * u[i, j, k])


@case(lambda n: (floats(n, n), floats(n, n), floats(n, n)), 1024, 37)
def chip_temperature(heat: F2, power: F2, out: F2):
    rows, columns = heat.shape
    for i in prange(rows):
        for j in range(columns):
            north, south = heat[max(i - 1, 0), j], heat[min(i + 1, rows - 1), j]
            west, east = heat[i, max(j - 1, 0)], heat[i, min(j + 1, columns - 1)]
            flow = north + south + west + east - np.float32(4) * heat[i, j]
            out[i, j] = heat[i, j] + np.float32(0.1) * (power[i, j] + flow)


@case(lambda n: (integers(1000, n, n) + 1, integers(1, n, n)), 256, 19)
def shortest_paths(weights: I2, d: I2):
    n = len(d)
    for i in prange(n):
        for j in range(n):
            d[i, j] = weights[i, j]
    for k in range(n):
        for i in prange(n):
            if i != k:
                for j in range(n):
                    d[i, j] = min(d[i, j], d[i, k] + d[k, j])


@case(lambda n: (doubles(n, 256) + 4, doubles(n, 256), doubles(n, 256), doubles(n, 256)), 2000, 5)
def tridiagonal_systems(diagonal: D2, right: D2, factors: D2, x: D2):
    n = x.shape[1]
    for s in prange(len(x)):
        factors[s, 0] = -1 / diagonal[s, 0]
        x[s, 0] = right[s, 0] / diagonal[s, 0]
        for i in range(1, n):
            pivot = diagonal[s, i] + factors[s, i - 1]
            factors[s, i] = -1 / pivot
            x[s, i] = (right[s, i] + x[s, i - 1]) / pivot
        for i in range(n - 2, -1, -1):
            x[s, i] -= factors[s, i] * x[s, i + 1]


@case(lambda n: (doubles(n, n), doubles(n, n), doubles(n, n), doubles(n, n)), 320, 19)
def scaled_product(a: D2, b: D2, c: D2, out: D2):
    for i in prange(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = 1.2 * c[i, j]
        for k in range(a.shape[1]):
            for j in range(out.shape[1]):
                out[i, j] += 1.5 * a[i, k] * b[k, j]


@case(lambda n: (doubles(2 * n, n), doubles(n, n)), 256, 13)
def covariance(x: D2, out: D2):
    samples, n = x.shape
    for i in prange(n):
        for j in range(i, n):
            total = 0.0
            for k in range(samples):
                total += x[k, i] * x[k, j]
            out[i, j] = total / (samples - 1)
            out[j, i] = out[i, j]


@case(lambda n: (doubles(n, n, 64), doubles(64, 64), doubles(n, n, 64)), 60, 3)
def tensor_contraction(a: D3, c: D2, out: D3):
    for r in prange(a.shape[0]):
        for q in range(a.shape[1]):
            for p in range(c.shape[1]):
                out[r, q, p] = 0.0
                for s in range(a.shape[2]):
                    out[r, q, p] += a[r, q, s] * c[s, p]


@case(lambda n: (floats(n, n), floats(n, n), floats(n, n)), 400, 21)
def jacobi_steps(start: F2, a: F2, b: F2):
    n, m = a.shape
    fifth = np.float32(0.2)
    for i in prange(n):
        for j in range(m):
            a[i, j] = start[i, j]
    for _ in range(10):
        for i in prange(1, n - 1):
            for j in range(1, m - 1):
                b[i, j] = fifth * (a[i, j] + a[i, j - 1] + a[i, j + 1] + a[i + 1, j] + a[i - 1, j])
        for i in prange(1, n - 1):
            for j in range(1, m - 1):
                a[i, j] = fifth * (b[i, j] + b[i, j - 1] + b[i, j + 1] + b[i + 1, j] + b[i - 1, j])


@case(lambda n: (floats(n, n) + 1, floats(n, n)), 900, 21)
def speckle_coefficients(image: F2, out: F2):
    for i in prange(1, image.shape[0] - 1):
        for j in range(1, image.shape[1] - 1):
            here = image[i, j]
            north, south = image[i - 1, j] - here, image[i + 1, j] - here
            west, east = image[i, j - 1] - here, image[i, j + 1] - here
            gradient = (north * north + south * south + west * west + east * east) / (here * here)
            curvature = (north + south + west + east) / here
            q = (0.5 * gradient - curvature * curvature / 16) / (1 + 0.25 * curvature) ** 2
            c = 1 / (1 + (q - 0.05) / (0.05 * 1.05))
            if c < 0:
                c = 0.0
            elif c > 1:
                c = 1.0
            out[i, j] = c


@case(lambda n: (integers(10, 64, n), integers(1, 64, n)), 40_000, 37)
def cheapest_descent(wall: I2, cost: I2):
    rows, n = wall.shape
    for j in prange(n):
        cost[0, j] = wall[0, j]
    for t in range(1, rows):
        for j in prange(n):
            least = cost[t - 1, j]
            if j > 0:
                least = min(least, cost[t - 1, j - 1])
            if j < n - 1:
                least = min(least, cost[t - 1, j + 1])
            cost[t, j] = least + wall[t, j]


def _sparse_times_dense(n):
    starts = row_starts(n, 20)
    return starts, integers(n, starts[-1]), floats(starts[-1]), floats(n, 32), floats(n, 32)


@case(_sparse_times_dense, 20_000, 19)
def sparse_times_dense(starts: I1, columns: I1, values: F1, x: F2, out: F2):
    for i in prange(len(out)):
        for f in range(out.shape[1]):
            out[i, f] = 0
        for k in range(starts[i], starts[i + 1]):
            for f in range(out.shape[1]):
                out[i, f] += values[k] * x[columns[k], f]
