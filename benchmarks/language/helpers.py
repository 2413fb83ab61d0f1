"""Kernels with plain functions, structs and generators beside the same code written in place."""

import math

import numpy as np

import clcuda.api as cu

Floats, Ints = cu.Array[cu.float32, 1], cu.Array[cu.int32, 1]


def horner(x, *coefficients):
    total = 0.0
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


def split(x, unit=1.0):
    whole = np.floor(x / unit)
    return whole, x - whole * unit


@cu.defkernel
def curve(x: Floats, out: Floats):
    for i in cu.prange(len(x)):
        whole, part = split(x[i], unit=0.25)
        out[i] = whole + math.sqrt(horner(part, 1.0, 2.0, 3.0))


@cu.defkernel
def curve_by_hand(x: Floats, out: Floats):
    for i in cu.prange(len(x)):
        whole = np.floor(x[i] / 0.25)
        part = x[i] - whole * 0.25
        out[i] = whole + math.sqrt((part + 2) * part + 3)


@cu.defstruct
class Sparse:
    starts: Ints
    columns: Ints
    values: Floats

    def row(self, i):
        for k in range(self.starts[i], self.starts[i + 1]):
            yield self.columns[k], self.values[k]


@cu.defkernel
def sparse_rows(starts: Ints, columns: Ints, values: Floats, x: Floats, out: Floats):
    matrix = Sparse(starts, columns, values)
    for i in cu.prange(len(out)):
        out[i] = sum(value * x[j] for j, value in matrix.row(i))


@cu.defkernel
def sparse_rows_by_hand(starts: Ints, columns: Ints, values: Floats, x: Floats, out: Floats):
    for i in cu.prange(len(out)):
        total = 0.0
        for k in range(starts[i], starts[i + 1]):
            total += values[k] * x[columns[k]]
        out[i] = total


def cases():
    random, rows = np.random.default_rng(0), 20_000
    x = random.random(200_000, np.float32)
    yield (curve, curve_by_hand), [x], np.zeros_like(x)
    starts = np.int32([0, *random.integers(0, 40, rows).cumsum()])
    columns = random.integers(0, rows, starts[-1], np.int32)
    inputs = [starts, columns, random.random(starts[-1], np.float32), x[:rows]]
    yield (sparse_rows, sparse_rows_by_hand), inputs, np.zeros(rows, np.float32)
