"""node2vec's walks along weighted arcs. cuGraph's own take no notice of the weights."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

import clcuda.api as cu
from clcuda.cudax.cugraph.results import Walks
from clcuda.cudax.cugraph.rows import Rows
from clcuda.cudax.cugraph.vectors import type_name


@cache
def _kernels(vertex: str, real: str) -> cu.Module:
    return cu.module(f"""
      ;; The factor of an arc to `v`, for a walk that came from `previous`.
      (defkernel bias (double ((offsets (array long 1)) (targets (array long 1))
                               (previous long) (v long) (p double) (q double)))
        (when (< previous 0) (return 1.0d0))
        (when (= v previous) (return (/ 1.0d0 p)))
        (let ((low (aref offsets previous))
              (high (aref offsets (+ previous 1))))
          (while (< low high)
            (let ((middle (shr (+ low high) 1)))
              (when (= (aref targets middle) v) (return 1.0d0))
              (if (< (aref targets middle) v)
                  (set low (+ middle 1))
                  (set high middle)))))
        (return (/ 1.0d0 q)))

      (defkernel walk (void ((ids (array {vertex} 1)) (offsets (array long 1))
                             (targets (array long 1)) (weights (array {real} 1))
                             (starts (array long 1)) (draws (array double 2)) (p double) (q double)
                             (paths (array {vertex} 2)) (taken (array {real} 2))))
        (pfor ((row (length starts)))
          (let ((v (aref starts row))
                (previous (long -1)))
            (set (aref paths row 0) (aref ids v))
            (do ((step 0 (+ step 1))) ((= step (array-dimension draws 1)))
              (let ((chosen (long -1))
                    (point 0.0d0))
                ;; The first pass adds up the odds, and the second goes as far as the draw.
                (do ((pass 0 (+ pass 1))) ((or (= pass 2) (< v 0)))
                  (let ((sum 0.0d0))
                    (do ((arc (aref offsets v) (+ arc 1))) ((= arc (aref offsets (+ v 1))))
                      (let ((odds (* (double (aref weights arc))
                                     (bias offsets targets previous (aref targets arc) p q))))
                        (when (and (> odds 0.0d0) (<= sum point))
                          (set chosen arc))
                        (incf sum odds)))
                    (set point (* sum (aref draws row step)))))
                (set previous v)
                (set v (if (< chosen 0) chosen (aref targets chosen)))
                (set (aref paths row (+ step 1)) (if (< v 0) ({vertex} -1) (aref ids v)))
                (set (aref taken row step) (if (< v 0) ({real} 0) (aref weights chosen))))))))""")


def weighted_walks(rows: Rows, starts: Any, steps: int, p: float, q: float, seed: int) -> Walks:
    assert rows.weights is not None
    if (lightest := rows.weights.numpy().min(initial=0)) < 0:
        raise ValueError(f"a biased walk takes no negative weight, but an arc weighs {lightest}")
    positions = rows.positions(starts)
    draws = np.random.default_rng(seed).random((len(positions), steps))
    paths = cu.MemoryBlock(rows.ids.dtype, (len(positions), steps + 1))
    taken = cu.MemoryBlock(rows.weights.dtype, draws.shape)
    arcs = rows.ids, rows.offsets, rows.neighbours, rows.weights
    kernels = _kernels(type_name(paths.dtype), type_name(taken.dtype))
    kernels.walk(*arcs, positions, draws, p, q, paths, taken)
    return Walks(paths, taken)
