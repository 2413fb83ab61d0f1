"""Images and signals."""

import math

import numpy as np

from benchmarks.ordinary.cases import B2, B3, F1, F2, I2, case, floats, integers, pixels
from clcuda.api import prange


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


@case(lambda n: (pixels(n, n), floats(n, n)), 1200, 21)
def sobel(image: B2, out: F2):
    for y in prange(1, image.shape[0] - 1):
        for x in range(1, image.shape[1] - 1):
            gx, gy = 0, 0
            for d in range(-1, 2):
                weight = 2 - abs(d)
                gx += weight * (int(image[y + d, x + 1]) - int(image[y + d, x - 1]))
                gy += weight * (int(image[y + 1, x + d]) - int(image[y - 1, x + d]))
            out[y, x] = math.sqrt(gx * gx + gy * gy)


@case(lambda n: (pixels(n, n, 3), pixels(n, n)), 1600, 21)
def to_grey(image: B3, out: B2):
    for y in prange(image.shape[0]):
        for x in range(image.shape[1]):
            red, green, blue = int(image[y, x, 0]), int(image[y, x, 1]), int(image[y, x, 2])
            out[y, x] = (77 * red + 150 * green + 29 * blue) // 256


@case(lambda n: (floats(n, n), 2, floats(n, n)), 256, 13)
def bilateral_filter(image: F2, radius: int, out: F2):
    height, width = image.shape
    for y in prange(height):
        for x in range(width):
            total, weights = 0.0, 0.0
            for v in range(max(y - radius, 0), min(y + radius + 1, height)):
                for u in range(max(x - radius, 0), min(x + radius + 1, width)):
                    apart = (v - y) ** 2 + (u - x) ** 2
                    weight = math.exp(-apart / 8 - 20 * (image[v, u] - image[y, x]) ** 2)
                    total += weight * image[v, u]
                    weights += weight
            out[y, x] = total / weights


@case(lambda n: (pixels(n, 4096), integers(1, n, 256)), 1000, 2)
def row_histograms(images: B2, counts: I2):
    for i in prange(len(images)):
        for level in range(256):
            counts[i, level] = 0
        for p in range(images.shape[1]):
            counts[i, images[i, p]] += 1


@case(lambda n: (floats(n + 63), floats(64), floats(n)), 500_000, 50)
def fir_filter(signal: F1, taps: F1, out: F1):
    for i in prange(len(out)):
        total = np.float32(0)
        for k in range(len(taps)):
            total += signal[i + k] * taps[k]
        out[i] = total
