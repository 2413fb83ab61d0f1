"""Statistics."""

import math

import numpy as np

from benchmarks.ordinary.cases import D1, D2, F2, I2, L1, case, doubles, floats, integers
from clcuda.api import prange


@case(lambda n: (doubles(n, 200), doubles(n, 200)), 5000, 5)
def standard_scores(x: D2, out: D2):
    n = x.shape[1]
    for i in prange(len(x)):
        mean = 0.0
        for j in range(n):
            mean += x[i, j]
        mean /= n
        variance = 0.0
        for j in range(n):
            variance += (x[i, j] - mean) ** 2
        deviation = math.sqrt(variance / n)
        for j in range(n):
            out[i, j] = (x[i, j] - mean) / deviation


@case(lambda n: (doubles(n), doubles(n // 4), doubles(n // 4)), 3000, 40)
def density_estimate(samples: D1, at: D1, out: D1):
    for i in prange(len(at)):
        total = 0.0
        for j in range(len(samples)):
            total += math.exp(-0.5 * ((at[i] - samples[j]) / 0.1) ** 2)
        out[i] = total / len(samples)


@case(lambda n: (floats(n, 256), floats(n, 12)), 4000, 5)
def smallest_of_rows(x: F2, best: F2):
    k = best.shape[1]
    for i in prange(len(x)):
        for j in range(k):
            best[i, j] = 2
        for j in range(x.shape[1]):
            value = x[i, j]
            if value < best[i, k - 1]:
                place = k - 1
                while place > 0 and best[i, place - 1] > value:
                    best[i, place] = best[i, place - 1]
                    place -= 1
                best[i, place] = value


@case(lambda n: (np.sort(doubles(4096)), doubles(n), integers(1, n, dtype=np.int64)), 200_000, 50)
def binary_search(edges: D1, x: D1, out: L1):
    for i in prange(len(x)):
        low, high = 0, len(edges)
        while low < high:
            middle = (low + high) // 2
            if edges[middle] < x[i]:
                low = middle + 1
            else:
                high = middle
        out[i] = low


@case(lambda n: (doubles(n, 600), doubles(600), doubles(600)), 2000, 3)
def column_ranges(x: D2, low: D1, high: D1):
    for j in prange(x.shape[1]):
        least, most = x[0, j], x[0, j]
        for i in range(1, x.shape[0]):
            least = min(least, x[i, j])
            most = max(most, x[i, j])
        low[j], high[j] = least, most


@case(lambda n: (doubles(n, 2000), doubles(n, 2000)), 400, 2)
def moving_averages(x: D2, out: D2):
    for i in prange(len(x)):
        level = x[i, 0]
        for t in range(x.shape[1]):
            level += 0.1 * (x[i, t] - level)
            out[i, t] = level


@case(lambda n: (doubles(n), integers(n, 200, n), doubles(200)), 10_000, 7)
def bootstrap_means(x: D1, draws: I2, out: D1):
    for b in prange(len(draws)):
        total = 0.0
        for k in range(draws.shape[1]):
            total += x[draws[b, k]]
        out[b] = total / draws.shape[1]


@case(lambda n: (doubles(n) * 3, doubles(n) * 6, doubles(n)), 150_000, 37)
def great_circle(latitude: D1, longitude: D1, out: D1):
    for i in prange(len(out)):
        rise, turn = latitude[i] - 0.8, longitude[i] - 0.2
        a = math.sin(rise / 2) ** 2 + 0.1 * abs(math.cos(latitude[i])) * math.sin(turn / 2) ** 2
        out[i] = 12742 * math.asin(math.sqrt(min(a, 1.0)))
