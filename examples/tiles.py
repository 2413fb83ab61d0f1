"""Four layers of a neural network as loops over tiles, with the gradient of attention.

python examples/tiles.py [--size N]
"""

import argparse
import math

import numpy as np

import clcuda.api as cu


@cu.defkernel
def linear(x, weight, bias, out):
    """`relu(x @ weight + bias)`, with no array for the product."""
    for i, j in cu.ptiles(out.shape):
        total = np.zeros_like(out[i, j], dtype=np.float32)
        for k in cu.tiles(x.shape[1]):
            total += x[i, k] @ weight[k, j]
        out[i, j] = np.maximum(total + bias[j], 0)


@cu.defkernel
def softmax(x, out):
    for rows in cu.ptiles(len(x)):
        wide = x[rows].astype(np.float32)
        e = np.exp(wide - wide.max(axis=1, keepdims=True))
        out[rows] = e * (1 / e.sum(axis=1, keepdims=True))


@cu.defkernel
def layer_norm(x, weight, bias, out):
    for rows in cu.ptiles(len(x)):
        centred = x[rows] - x[rows].mean(axis=1, keepdims=True, dtype=np.float32)
        scale = 1 / np.sqrt((centred * centred).mean(axis=1, keepdims=True) + 1e-5)
        out[rows] = centred * scale * weight + bias


@cu.defkernel
def attention(q, k, v, out):
    """Causal attention on arrays of (batch, head, position, feature), a tile of scores at a time.

    Each row keeps its greatest score so far, and rescales its sums when that grows.
    """
    scale = 1 / np.sqrt(np.float32(q.shape[3]))
    for b, h in cu.prange(q.shape[:2]):
        for i in cu.ptiles(q.shape[2]):
            total = np.zeros_like(out[b, h, i], dtype=np.float32)
            greatest = np.full((len(total), 1), -np.inf, np.float32)
            weights = np.zeros_like(greatest)
            for j in cu.tiles(i.stop):
                is_seen = np.arange(i.start, i.stop)[:, None] >= np.arange(j.start, j.stop)
                scores = np.where(is_seen, q[b, h, i] @ k[b, h, j].T * scale, -np.inf)
                higher = np.maximum(greatest, scores.max(axis=1, keepdims=True))
                p, fade = np.exp(scores - higher), np.exp(greatest - higher)
                weights = weights * fade + p.sum(axis=1, keepdims=True)
                total = total * fade + p.astype(v.dtype) @ v[b, h, j]
                greatest = higher
            out[b, h, i] = total / weights


def numpy_softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def numpy_layer_norm(x, weight, bias):
    centred = x - x.mean(axis=1, keepdims=True)
    return centred / np.sqrt(x.var(axis=1, keepdims=True) + 1e-5) * weight + bias


def numpy_weights(q, k):
    scores = q @ k.swapaxes(2, 3) / math.sqrt(q.shape[3])
    return numpy_softmax(np.where(np.tri(q.shape[2], dtype=bool), scores, -np.inf))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=500, help="rows, and the sequence's length")
    size, rng = parser.parse_args().size, np.random.default_rng(0)

    def normal(*shape):
        return rng.standard_normal(shape, np.float32)

    x, weight, (gain, bias) = normal(size, 48), normal(48, 48), normal(2, 48)
    q, k, v, seed = normal(4, 1, 2, size, 16)
    for kernel, inputs, expected in (
        (linear, (x, weight, bias), np.maximum(x @ weight + bias, 0)),
        (softmax, (x,), numpy_softmax(x)),
        (layer_norm, (x, gain, bias), numpy_layer_norm(x, gain, bias)),
        (attention, (q, k, v), numpy_weights(q, k) @ v),
    ):
        out = np.zeros_like(expected)
        kernel(*inputs, out)
        np.testing.assert_allclose(out, expected, atol=1e-4)

    with cu.Tape() as tape:
        attention(q, k, v, out)
    (gradient,) = tape.vjp([out], [seed], wrt=[v])
    np.testing.assert_allclose(gradient, numpy_weights(q, k).swapaxes(2, 3) @ seed, atol=1e-4)
    print(f"four layers and a gradient on {cu.current_device().name} agree with NumPy")


if __name__ == "__main__":
    main()
