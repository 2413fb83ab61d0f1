"""Machine learning."""

import math

import numpy as np

from benchmarks.ordinary.cases import D1, D2, F1, F2, F3, F4, I1, case, doubles, floats, integers
from clcuda.api import prange


@case(lambda n: (doubles(n, 8), doubles(16, 8), integers(1, n)), 100_000, 37)
def nearest_centre(points: D2, centres: D2, labels: I1):
    for i in prange(len(points)):
        least, nearest = 1e300, 0
        for c in range(len(centres)):
            distance = 0.0
            for d in range(points.shape[1]):
                distance += (points[i, d] - centres[c, d]) ** 2
            if distance < least:
                least, nearest = distance, c
        labels[i] = nearest


@case(lambda n: (floats(n, 1000), floats(n, 1000)), 1000, 3)
def softmax(x: F2, out: F2):
    for i in prange(len(x)):
        top = x[i, 0]
        for j in range(1, x.shape[1]):
            top = max(top, x[i, j])
        total = np.float32(0)
        for j in range(x.shape[1]):
            out[i, j] = math.exp(x[i, j] - top)
            total += out[i, j]
        for j in range(x.shape[1]):
            out[i, j] /= total


@case(lambda n: (floats(8, n + 2, n + 2), floats(16, 8, 3, 3) - 0.4, floats(16, n, n)), 96, 5)
def convolution_layer(x: F3, w: F4, out: F3):
    for f in prange(out.shape[0]):
        for i in range(out.shape[1]):
            for j in range(out.shape[2]):
                total = np.float32(0)
                for c in range(x.shape[0]):
                    for p in range(3):
                        for q in range(3):
                            total += x[c, i + p, j + q] * w[f, c, p, q]
                out[f, i, j] = max(total, np.float32(0))


@case(lambda n: (doubles(n, 32) - 0.5, doubles(32), integers(2, n)), 50_000, 19)
def logistic_loss(x: D2, w: D1, labels: I1) -> float:
    loss = 0.0
    for i in prange(len(x)):
        z = 0.0
        for j in range(x.shape[1]):
            z += x[i, j] * w[j]
        p = 1 / (1 + math.exp(-z))
        loss -= math.log(p) if labels[i] == 1 else math.log(1 - p)
    return loss


@case(lambda n: (floats(n, 128), floats(96, 128) - 0.5, floats(96), floats(n, 96)), 2000, 3)
def dense_layer(x: F2, w: F2, bias: F1, out: F2):
    for i in prange(len(x)):
        for j in range(len(w)):
            z = bias[j]
            for k in range(x.shape[1]):
                z += x[i, k] * w[j, k]
            out[i, j] = math.tanh(z)


@case(lambda n: (floats(32, 2 * n, 2 * n), floats(32, n, n)), 128, 3)
def max_pool(x: F3, out: F3):
    for c in prange(out.shape[0]):
        for i in range(out.shape[1]):
            for j in range(out.shape[2]):
                top = x[c, 2 * i, 2 * j]
                for p in range(2):
                    for q in range(2):
                        top = max(top, x[c, 2 * i + p, 2 * j + q])
                out[c, i, j] = top
