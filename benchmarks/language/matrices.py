"""Kernels with vectors and matrices beside the same arithmetic written out on numbers."""

import math

import numpy as np

import clcuda.api as cu

Vecs, Mats = cu.Array[cu.float3, 1], cu.Array[cu.Matrix[cu.float32, 3, 3], 1]
F2, F3 = cu.Array[cu.float32, 2], cu.Array[cu.float32, 3]


@cu.defkernel
def affine(a: Mats, x: Vecs, out: Vecs):
    for i in cu.prange(len(x)):
        out[i] = a[i] @ x[i] + 0.5 * x[i]


@cu.defkernel
def affine_by_hand(a: F3, x: F2, out: F2):
    for i in cu.prange(len(x)):
        p, q, r = x[i, 0], x[i, 1], x[i, 2]
        u = a[i, 0, 0] * p + a[i, 0, 1] * q + a[i, 0, 2] * r + 0.5 * p
        v = a[i, 1, 0] * p + a[i, 1, 1] * q + a[i, 1, 2] * r + 0.5 * q
        w = a[i, 2, 0] * p + a[i, 2, 1] * q + a[i, 2, 2] * r + 0.5 * r
        out[i, 0], out[i, 1], out[i, 2] = u, v, w


@cu.defkernel
def attract(a: Mats, x: Vecs, out: Vecs):
    for i in cu.prange(len(x)):
        here, force = x[i], np.zeros(3, np.float32)
        for j in range(32):
            d = x[j] - here
            force += d * (1 / (np.linalg.norm(d) + 0.1))
        out[i] = force


@cu.defkernel
def attract_by_hand(a: F3, x: F2, out: F2):
    for i in cu.prange(len(x)):
        p, q, r, u, v, w = x[i, 0], x[i, 1], x[i, 2], 0.0, 0.0, 0.0
        for j in range(32):
            dx, dy, dz = x[j, 0] - p, x[j, 1] - q, x[j, 2] - r
            weight = 1 / (math.sqrt(dx * dx + dy * dy + dz * dz) + 0.1)
            u, v, w = u + dx * weight, v + dy * weight, w + dz * weight
        out[i, 0], out[i, 1], out[i, 2] = u, v, w


@cu.defkernel
def bounce(a: Mats, x: Vecs, out: Vecs):
    for i in cu.prange(len(x)):
        p = 2 * x[i]
        for axis in range(3):
            if p[axis] > 1:
                p[axis] = 2 - p[axis]
        out[i] = p


@cu.defkernel
def bounce_by_hand(a: F3, x: F2, out: F2):
    for i in cu.prange(len(x)):
        p, q, r = 2 * x[i, 0], 2 * x[i, 1], 2 * x[i, 2]
        out[i, 0] = 2 - p if p > 1 else p
        out[i, 1] = 2 - q if q > 1 else q
        out[i, 2] = 2 - r if r > 1 else r


@cu.defkernel
def deposit(a: Mats, x: Vecs, out: Vecs):
    for i in cu.prange(len(x)):
        out[int(x[i][0] * 1000)] += x[i]


@cu.defkernel
def deposit_by_hand(a: F3, x: F2, out: F2):
    for i in cu.prange(len(x)):
        cell = int(x[i, 0] * 1000)
        out[cell, 0] += x[i, 0]
        out[cell, 1] += x[i, 1]
        out[cell, 2] += x[i, 2]


@cu.defkernel
def svd(a: Mats, u: Mats, s: Vecs, vt: Mats):
    for i in cu.prange(len(a)):
        u[i], s[i], vt[i] = np.linalg.svd(a[i])


PAIRS = [
    (affine, affine_by_hand),
    (attract, attract_by_hand),
    (bounce, bounce_by_hand),
    (deposit, deposit_by_hand),
]


def cases():
    random, count = np.random.default_rng(0), 200_000
    a, x = random.random((count, 3, 3), np.float32), random.random((count, 3), np.float32)
    for pair in PAIRS:
        yield pair, [a, x], np.zeros((1001 if pair[0] is deposit else count, 3), x.dtype)
