"""Kernels that between them use all that a loop over tiles can do. Each is its own oracle."""

import math

import numpy as np

import clcuda.api as cu


@cu.defkernel
def matmul(a, b, c):
    for i, j in cu.ptiles(c.shape):
        total = np.zeros_like(c[i, j])
        for k in cu.tiles(a.shape[1]):
            total += a[i, k] @ b[k, j]
        c[i, j] = total


@cu.defkernel
def elementwise(x, y, row, scale, out):
    for i, j in cu.ptiles(x.shape, (5, None)):
        positions = np.arange(i.start, i.stop)[:, None] - np.arange(j.start, j.stop)
        t = np.tanh(x[i, j]) * y[j, i].T / (1 + row[j] ** 2) + np.abs(x[i, j] - 1) ** 1.5
        # The arm that is not taken has no derivative, and must not spread a NaN.
        roots = np.where(x[i, j] > 1, np.sqrt(x[i, j] - 1) * row[j], np.clip(t, 0.3, 0.6))
        out[i, j] = np.where(positions % 3 == 0, t, roots) * scale + (j.stop - j.start > 0)


@cu.defkernel
def reductions(x, rows, columns):
    for i in cu.ptiles(len(x), 7):
        t = x[i]
        rows[i, 0] = t.max(axis=1)
        rows[i, 1] = t.var(axis=1) + t.min(axis=1) * t.mean()
        rows[i, 2] += np.linalg.norm(t - t.max(axis=0), axis=1) + t @ x[0]
        columns[:] += (t * t).sum(axis=0)


@cu.defkernel
def running_sums(x, out):
    for i in cu.ptiles(len(x), 6):
        before = np.zeros_like(x[i, 0])
        for j in cu.tiles(x.shape[1], 9):
            sums = np.cumsum(x[i, j], axis=1) + before[:, None]
            out[i, j] = sums * np.cumprod(x[i, j], axis=0)
            before = sums[:, -1].copy()


@cu.defkernel
def control(x, weights, out):
    """Branches, jumps, scalars that change, and tiles that exchange their names."""
    scale = weights[0] * 2
    for i in cu.ptiles(len(x), 4):
        if i.start == 8:
            continue
        old, new, gain = np.zeros_like(x[i, 0]), x[i, 0], 1.0 * scale
        for j in cu.tiles(x.shape[1], 5):
            if j.start > i.start + 10:
                break
            old, new = new, np.sin(old + x[i, j].sum(axis=1) * gain)
            if x[i, j].max() > 1.45:
                new = new * old
                gain *= weights[j].mean()
        for n in range(3, 0, -2):
            old = old * weights[n]
        out[i] = old - new


@cu.defkernel
def in_place(x, y):
    for b in cu.prange(len(x)):
        for i, j in cu.ptiles(x.shape[1:], 16):
            t = x[b, i, j] * y[i, j]
            t[0] = t[-1] * t[0]
            t[:, ::2] *= 3
            x[b, i, j] = x[b, i, j] ** 2 + t[::-1]


@cu.defkernel
def chained(a, b, out):
    """Products of transposes, of expressions and of products, one of which many passes add to."""
    for i in cu.ptiles(len(a)):
        inner = np.exp(a[i] @ b.T / math.sqrt(a.shape[1]) - 5)
        out[:] += (inner @ b).T @ (a[i] - 1)


@cu.defkernel
def squares(x, out) -> float:
    total = 0.0
    for i, j in cu.ptiles(x.shape):
        total += (x[i, j] ** 2).sum()
    for i in cu.ptiles(len(x)):
        out[i] = x[i] / total
    return total


@cu.defkernel
def unusual(x, out):
    """Its loop does not count, so it runs as a plain parallel loop."""
    for i in cu.ptiles(len(x), 3):
        t = x[i].copy()
        while t.max() > 0.4:
            t = t * np.cos(t)
        out[i] = t.prod(axis=1)


# The shape of each argument; an empty one stands for a number.
SHAPES = {
    matmul: [(70, 45), (45, 133), (70, 133)],
    elementwise: [(23, 77), (77, 23), (77,), (), (23, 77)],
    reductions: [(31, 45), (31, 3), (45,)],
    running_sums: [(15, 22), (15, 22)],
    control: [(19, 33), (33,), (19,)],
    in_place: [(2, 21, 35), (21, 35)],
    chained: [(150, 19), (41, 19), (19, 19)],
    squares: [(37, 50), (37, 50)],
    unusual: [(11, 6), (11,)],
}


def arguments(kernel, dtype=np.float64):
    rng = np.random.default_rng(0)
    return [rng.uniform(0.5, 1.5, x).astype(dtype) if x else 0.7 for x in SHAPES[kernel]]
