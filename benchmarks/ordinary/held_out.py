"""The ordinary kernels that are only for reporting. Do not tune against them."""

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


@case(lambda n: (doubles(n, n) + n * np.eye(n), doubles(n, n)), 400, 13)
def elimination(start: D2, a: D2):
    n = len(a)
    for i in prange(n):
        for j in range(n):
            a[i, j] = start[i, j]
    for k in range(n - 1):
        for i in prange(k + 1, n):
            factor = a[i, k] / a[k, k]
            a[i, k] = factor
            for j in range(k + 1, n):
                a[i, j] -= factor * a[k, j]


@case(lambda n: (doubles(n, n), doubles(n, n), doubles(n), doubles(n)), 900, 21)
def two_products(a: D2, b: D2, x: D1, y: D1):
    for i in prange(len(y)):
        first, second = 0.0, 0.0
        for j in range(len(x)):
            first += a[i, j] * x[j]
            second += b[i, j] * x[j]
        y[i] = 1.5 * first + 1.2 * second


@case(lambda n: (doubles(n, n) + n * np.eye(n), doubles(n, n), doubles(n, n)), 300, 13)
def forward_substitution(lower: D2, b: D2, x: D2):
    for column in prange(b.shape[1]):
        for i in range(len(lower)):
            rest = b[i, column]
            for k in range(i):
                rest -= lower[i, k] * x[k, column]
            x[i, column] = rest / lower[i, i]


@case(lambda n: (doubles(n, 4, 4), doubles(n, 4, 4), doubles(n, 4, 4)), 40_000, 9)
def small_products(a: D3, b: D3, c: D3):
    for m in prange(len(a)):
        for i in range(a.shape[1]):
            for j in range(b.shape[2]):
                total = 0.0
                for k in range(a.shape[2]):
                    total += a[m, i, k] * b[m, k, j]
                c[m, i, j] = total


@case(lambda n: tuple(floats(n, n, n) for _ in range(4)), 100, 11)
def seismic_wave(before: F3, now: F3, speed: F3, after: F3):
    near, far, middle = np.float32(4 / 3), np.float32(-1 / 12), np.float32(-7.5)
    for z in prange(2, now.shape[0] - 2):
        for y in range(2, now.shape[1] - 2):
            for x in range(2, now.shape[2] - 2):
                one = now[z - 1, y, x] + now[z + 1, y, x] + now[z, y - 1, x] + now[z, y + 1, x]
                two = now[z - 2, y, x] + now[z + 2, y, x] + now[z, y - 2, x] + now[z, y + 2, x]
                one += now[z, y, x - 1] + now[z, y, x + 1]
                two += now[z, y, x - 2] + now[z, y, x + 2]
                here = now[z, y, x]
                curvature = middle * here + near * one + far * two
                after[z, y, x] = here + here - before[z, y, x] + speed[z, y, x] * curvature


@case(lambda n: (doubles(n, n), doubles(n, n), doubles(n, n), doubles(n, n)), 700, 21)
def upwind_advection(c: D2, u: D2, v: D2, out: D2):
    for i in prange(1, c.shape[0] - 1):
        for j in range(1, c.shape[1] - 1):
            across, down = u[i, j] - 0.5, v[i, j] - 0.5
            dx = c[i, j] - c[i, j - 1] if across > 0 else c[i, j + 1] - c[i, j]
            dy = c[i, j] - c[i - 1, j] if down > 0 else c[i + 1, j] - c[i, j]
            out[i, j] = c[i, j] - 0.1 * (across * dx + down * dy)


@case(lambda n: (doubles(n, n), doubles(n, n)), 800, 21)
def poisson_residual(p: D2, source: D2) -> float:
    total = 0.0
    for i in prange(1, p.shape[0] - 1):
        for j in range(1, p.shape[1] - 1):
            around = p[i - 1, j] + p[i + 1, j] + p[i, j - 1] + p[i, j + 1]
            total += (around - 4 * p[i, j] - source[i, j]) ** 2
    return math.sqrt(total)


# Images and signals


@case(lambda n: (pixels(n, n), 2, pixels(n, n)), 700, 13)
def erosion(image: B2, radius: int, out: B2):
    for y in prange(radius, image.shape[0] - radius):
        for x in range(radius, image.shape[1] - radius):
            least = image[y, x]
            for dy in range(-radius, radius + 1):
                for dx in range(-radius, radius + 1):
                    if image[y + dy, x + dx] < least:
                        least = image[y + dy, x + dx]
            out[y, x] = least


@case(lambda n: (pixels(n, n, 4), pixels(n, n, 3), pixels(n, n, 3)), 1000, 13)
def alpha_blend(top: B3, bottom: B3, out: B3):
    for y in prange(out.shape[0]):
        for x in range(out.shape[1]):
            alpha = int(top[y, x, 3])
            for c in range(3):
                mixed = alpha * int(top[y, x, c]) + (255 - alpha) * int(bottom[y, x, c])
                out[y, x, c] = mixed // 255


@case(lambda n: (pixels(n + 11, n + 11), pixels(12, 12), integers(1, n, n)), 300, 5)
def template_match(image: B2, template: B2, out: I2):
    for y in prange(out.shape[0]):
        for x in range(out.shape[1]):
            total = 0
            for v in range(template.shape[0]):
                for u in range(template.shape[1]):
                    total += abs(np.int32(image[y + v, x + u]) - np.int32(template[v, u]))
            out[y, x] = total


@case(lambda n: (floats(90, 2 * n), np.cos(doubles(90)), doubles(90), floats(n, n)), 160, 5)
def back_projection(sinogram: F2, cosines: D1, sines: D1, out: F2):
    half = len(out) / 2
    for y in prange(out.shape[0]):
        for x in range(out.shape[1]):
            total = np.float32(0)
            for a in range(len(cosines)):
                t = int((x - half) * cosines[a] + (y - half) * sines[a] + 2 * half)
                if 0 <= t < sinogram.shape[1]:
                    total += sinogram[a, t]
            out[y, x] = total


@case(lambda n: (doubles(n), doubles(n // 2), doubles(n // 2)), 900, 30)
def fourier_sums(x: D1, real: D1, imaginary: D1):
    for k in prange(len(real)):
        re, im = 0.0, 0.0
        for t in range(len(x)):
            angle = 2 * math.pi * k * t / len(x)
            re += x[t] * math.cos(angle)
            im -= x[t] * math.sin(angle)
        real[k], imaginary[k] = re, im


# Particles and simulation


def _cell_lists(n):
    starts = row_starts(n, 30)
    return floats(starts[-1], 2), starts, floats(starts[-1])


@case(_cell_lists, 5000, 5)
def cell_densities(x: F2, starts: I1, density: F1):
    cells = len(starts) - 1
    for c in prange(cells):
        for i in range(starts[c], starts[c + 1]):
            total = np.float32(0)
            for j in range(starts[max(c - 1, 0)], starts[min(c + 2, cells)]):
                dx, dy = x[i, 0] - x[j, 0], x[i, 1] - x[j, 1]
                gap = np.float32(0.25) - dx * dx - dy * dy
                if gap > 0:
                    total += gap * gap * gap
            density[i] = total


@case(lambda n: (doubles(n, 2), doubles(100, 2), np.zeros(n, np.uint8)), 20_000, 9)
def inside_polygon(points: D2, corners: D2, inside: B1):
    for p in prange(len(points)):
        x, y = points[p, 0], points[p, 1]
        crossings, j = 0, len(corners) - 1
        for i in range(len(corners)):
            if (corners[i, 1] > y) != (corners[j, 1] > y):
                slope = (corners[j, 0] - corners[i, 0]) / (corners[j, 1] - corners[i, 1])
                if x < corners[i, 0] + slope * (y - corners[i, 1]):
                    crossings += 1
            j = i
        inside[p] = crossings % 2


@case(lambda n: (doubles(n) + 0.5, doubles(n, 129), doubles(n)), 500, 3)
def binomial_options(spot: D1, values: D2, price: D1):
    steps = values.shape[1] - 1
    for o in prange(len(spot)):
        for j in range(steps + 1):
            values[o, j] = max(spot[o] * math.exp(0.02 * (2 * j - steps)) - 1, 0.0)
        for level in range(steps, 0, -1):
            for j in range(level):
                values[o, j] = 0.499 * values[o, j + 1] + 0.5 * values[o, j]
        price[o] = values[o, 0]


@case(lambda n: (doubles(n, 3), integers(n, 2 * n, 3), doubles(2 * n)), 100_000, 19)
def triangle_areas(vertices: D2, faces: I2, area: D1):
    for f in prange(len(faces)):
        a, b, c = faces[f, 0], faces[f, 1], faces[f, 2]
        uu, uv, vv = 0.0, 0.0, 0.0
        for axis in range(3):
            u, v = vertices[b, axis] - vertices[a, axis], vertices[c, axis] - vertices[a, axis]
            uu, uv, vv = uu + u * u, uv + u * v, vv + v * v
        area[f] = 0.5 * math.sqrt(abs(uu * vv - uv * uv) + 1e-6)


# Statistics


@case(lambda n: (np.where(doubles(n, 300) < 0.1, -1.0, doubles(n, 300)), doubles(n)), 4000, 5)
def means_of_present(x: D2, out: D1):
    for i in prange(len(x)):
        total, count = 0.0, 0
        for j in range(x.shape[1]):
            if x[i, j] >= 0:
                total += x[i, j]
                count += 1
        out[i] = total / count if count > 0 else 0.0


@case(lambda n: (doubles(n + 29), 30, doubles(n)), 200_000, 40)
def rolling_deviation(x: D1, window: int, out: D1):
    for i in prange(len(out)):
        total, squares = 0.0, 0.0
        for k in range(i, i + window):
            total += x[k]
            squares += x[k] * x[k]
        out[i] = math.sqrt(squares / window - (total / window) ** 2)


@case(lambda n: (floats(n), floats(n)), 4000, 30)
def concordant_pairs(x: F1, y: F1) -> int:
    score = 0
    for i in prange(len(x)):
        for j in range(i):
            product = (x[i] - x[j]) * (y[i] - y[j])
            if product > 0:
                score += 1
            elif product < 0:
                score += -1  # Numba refuses a second kind of update
    return score


# Strings and integers


def _texts(n):
    starts = row_starts(n, 120)
    text = np.where(doubles(starts[-1]) < 0.2, 32, 97).astype(np.uint8)
    return text, starts, integers(1, n)


@case(_texts, 40_000, 19)
def word_counts(text: B1, starts: I1, out: I1):
    for line in prange(len(out)):
        words, in_word = 0, False
        for k in range(starts[line], starts[line + 1]):
            if text[k] == 32:
                in_word = False
            elif not in_word:
                in_word = True
                words += 1
        out[line] = words


def _blocks(n):
    return pixels(n, 512), integers(2**32, 256, dtype=np.int64), integers(1, n, dtype=np.int64)


@case(_blocks, 3000, 3)
def table_checksums(blocks: B2, table: L1, out: L1):
    for b in prange(len(blocks)):
        code = 0xFFFFFFFF
        for k in range(blocks.shape[1]):
            code = table[(code ^ int(blocks[b, k])) & 255] ^ (code >> 8)
        out[b] = code


@case(lambda n: (integers(40, n, 30) + 1, integers(99, n, 30), np.zeros((n, 400), int)), 400, 2)
def knapsacks(weights: I2, worth: I2, best: L2):
    for s in prange(len(weights)):
        for room in range(best.shape[1]):
            best[s, room] = 0
        for item in range(weights.shape[1]):
            weight = weights[s, item]
            for room in range(best.shape[1] - 1, weight - 1, -1):
                best[s, room] = max(best[s, room], best[s, room - weight] + worth[s, item])


# Machine learning


@case(lambda n: (floats(n, 512), floats(512), floats(n, 512)), 2000, 3)
def rms_norm(x: F2, gain: F1, out: F2):
    for i in prange(len(x)):
        squares = np.float32(0)
        for j in range(x.shape[1]):
            squares += x[i, j] * x[i, j]
        scale = np.float32(1) / np.sqrt(squares / np.float32(x.shape[1]) + np.float32(1e-5))
        for j in range(x.shape[1]):
            out[i, j] = x[i, j] * scale * gain[j]


def _forest(n):
    return floats(n, 20), integers(20, 16, 255), floats(16, 511), floats(n)


@case(_forest, 10_000, 9)
def decision_forest(x: F2, feature: I2, value: F2, out: F1):
    for i in prange(len(x)):
        total = np.float32(0)
        for tree in range(len(feature)):
            node = 0
            while node < feature.shape[1]:
                right = x[i, feature[tree, node]] > value[tree, node]
                node = 2 * node + (2 if right else 1)
            total += value[tree, node]
        out[i] = total


@case(lambda n: (doubles(n, 40, 16), doubles(16, 16), doubles(n, 41, 16)), 400, 2)
def viterbi_scores(emission: D3, transition: D2, score: D3):
    states = len(transition)
    for s in prange(len(emission)):
        for j in range(states):
            score[s, 0, j] = 0.0
        for t in range(emission.shape[1]):
            for j in range(states):
                best = -1e300
                for i in range(states):
                    best = max(best, score[s, t, i] + transition[i, j])
                score[s, t + 1, j] = best + emission[s, t, j]
