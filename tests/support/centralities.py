"""Exact centralities of a sparse matrix from SciPy's solvers, and a graph that needs many steps."""

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import bicgstab, eigs


def two_hubs(count):
    """A directed ring with two cliques of nearly the same size on it."""
    ring = np.arange(count)
    cliques = [np.arange(9), count // 2 + np.arange(8)]
    pairs = [(u, v) for clique in cliques for u in clique for v in clique if v not in (u, u + 1)]
    src, dst = np.concatenate([[ring, (ring + 1) % count], np.transpose(pairs)], axis=1)
    return scipy.sparse.csr_array((np.ones(len(src)), (src, dst)), (count, count))


def _series(matrix):
    """The sum over k of the k-th power of the matrix, times a vector of ones."""
    ones = np.ones(matrix.shape[0])
    system = scipy.sparse.eye_array(len(ones), format="csr") - matrix
    total, _ = bicgstab(system, ones, x0=np.random.default_rng(0).random(len(ones)), rtol=1e-13)
    assert np.abs(system @ total - ones).max() < 1e-8
    return total


def true_pagerank(matrix, alpha=0.85):
    out = matrix.sum(axis=1)
    ranks = _series(alpha * (scipy.sparse.diags_array(1 / np.where(out, out, 1)) @ matrix).T)
    return ranks / ranks.sum()


def true_katz(matrix, alpha, normalized=True):
    walks = _series(alpha * matrix.T)
    return walks / np.linalg.norm(walks) if normalized else walks


def true_eigenvector(matrix):
    return np.abs(eigs(matrix.T, 1, which="LR", v0=np.ones(matrix.shape[0]))[1][:, 0])


def true_authorities(matrix):
    vector = true_eigenvector(matrix.T @ matrix)
    return vector / vector.sum()
