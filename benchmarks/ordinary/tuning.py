"""The half of the ordinary kernels that the compiler is tuned on."""

import math

import numpy as np

from benchmarks.ordinary.cases import (
    B1,
    B2,
    B3,
    D1,
    D2,
    D3,
    F1,
    F2,
    F3,
    F4,
    I1,
    I2,
    L1,
    L2,
    case,
    doubles,
    floats,
    integers,
    pixels,
    row_starts,
)
from clcuda.api import prange

# Linear algebra and stencils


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


# Images


@case(lambda n: (pixels(n, n, 3), floats(3), pixels(n, n, 3)), 1200, 19)
def colour_balance(image: B3, gains: F1, out: B3):
    for y in prange(image.shape[0]):
        for x in range(image.shape[1]):
            for c in range(image.shape[2]):
                out[y, x, c] = int(min(image[y, x, c] * gains[c] * np.float32(2), np.float32(255)))


@case(lambda n: (floats(n + 4, n + 4), floats(5, 5), floats(n, n)), 768, 19)
def convolution(image: F2, weights: F2, out: F2):
    for y in prange(out.shape[0]):
        for x in range(out.shape[1]):
            total = np.float32(0)
            for dy in range(weights.shape[0]):
                for dx in range(weights.shape[1]):
                    total += image[y + dy, x + dx] * weights[dy, dx]
            out[y, x] = total


@case(lambda n: (integers(2, n, n, dtype=np.uint8), pixels(n, n)), 1500, 37)
def game_of_life(cells: B2, out: B2):
    rows, columns = cells.shape
    for i in prange(rows):
        for j in range(columns):
            alive = 0
            for di in range(-1, 2):
                for dj in range(-1, 2):
                    if di != 0 or dj != 0:
                        alive += cells[(i + di) % rows, (j + dj) % columns]
            out[i, j] = 1 if alive == 3 or (alive == 2 and cells[i, j] == 1) else 0


@case(lambda n: (floats(n, n), floats(n * 3 // 2, n * 3 // 2)), 800, 19)
def bilinear_resize(image: F2, out: F2):
    down = (image.shape[0] - 1) / out.shape[0]
    across = (image.shape[1] - 1) / out.shape[1]
    for i in prange(out.shape[0]):
        for j in range(out.shape[1]):
            y, x = i * down, j * across
            top, left = int(y), int(x)
            v, u = y - top, x - left
            upper = image[top, left] * (1 - u) + image[top, left + 1] * u
            lower = image[top + 1, left] * (1 - u) + image[top + 1, left + 1] * u
            out[i, j] = upper * (1 - v) + lower * v


# Particles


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


# Statistics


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


# Strings and integers


def _words(n):
    return pixels(n, 24) % 4, pixels(24) % 4, integers(1, n, 25), integers(1, n)


@case(_words, 8000, 19)
def edit_distance(words: B2, query: B1, rows: I2, out: I1):
    m = len(query)
    for w in prange(len(words)):
        for j in range(m + 1):
            rows[w, j] = j
        for i in range(words.shape[1]):
            diagonal = rows[w, 0]
            rows[w, 0] = i + 1
            for j in range(m):
                cost = 0 if words[w, i] == query[j] else 1
                least = min(diagonal + cost, rows[w, j] + 1, rows[w, j + 1] + 1)
                diagonal = rows[w, j + 1]
                rows[w, j + 1] = least
        out[w] = rows[w, m]


def _lines(n):
    starts = row_starts(n, 80)
    return pixels(starts[-1]), starts, integers(1, n, dtype=np.int64)


@case(_lines, 60_000, 19)
def hash_lines(text: B1, starts: I1, out: L1):
    for i in prange(len(out)):
        code = 0
        for k in range(starts[i], starts[i + 1]):
            code = (code * 131 + int(text[k])) % 1_000_000_007
        out[i] = code


def _fingerprints(n):
    a, b = (integers(2**62, n, 16, dtype=np.int64) for _ in range(2))
    return a, b, integers(1, n, n)


@case(_fingerprints, 500, 9)
def equal_hashes(a: L2, b: L2, out: I2):
    for i in prange(len(a)):
        for j in range(len(b)):
            count = 0
            for k in range(a.shape[1]):
                if (a[i, k] ^ b[j, k]) & 15 == 0:
                    count += 1
            out[i, j] = count


# Machine learning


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
