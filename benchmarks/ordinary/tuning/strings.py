"""Strings and integers."""

import numpy as np

from benchmarks.ordinary.cases import B1, B2, I1, I2, L1, L2, case, integers, pixels, row_starts
from clcuda.api import prange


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


@case(lambda n: (pixels(n) % 4, pixels(6) % 4), 2_000_000, 300)
def count_matches(text: B1, pattern: B1) -> int:
    count = 0
    for i in prange(len(text) - len(pattern) + 1):
        same = True
        for k in range(len(pattern)):
            if text[i + k] != pattern[k]:
                same = False
                break
        if same:
            count += 1
    return count


@case(lambda n: (integers(1, n, dtype=np.int64),), 40_000, 40)
def collatz(steps: L1):
    for i in prange(len(steps)):
        n, count = np.int64(i) + 1, 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            count += 1
        steps[i] = count


def _sorted_sets(n):
    sets = np.cumsum(integers(4, n, 64, dtype=np.int64) + 1, axis=1)
    return sets, integers(n, n), integers(1, n)


@case(_sorted_sets, 10_000, 19)
def common_members(sets: L2, partner: I1, out: I1):
    n = sets.shape[1]
    for i in prange(len(sets)):
        other = partner[i]
        p, q, count = 0, 0, 0
        while p < n and q < n:
            if sets[i, p] < sets[other, q]:
                p += 1
            elif sets[i, p] > sets[other, q]:
                q += 1
            else:
                p, q, count = p + 1, q + 1, count + 1
        out[i] = count
