"""The oracle for derivatives: float64 finite differences of the plain launches."""

import numpy as np

import clcuda.api as cu


def check_derivatives(run, *arrays, seed=0, tolerance=2e-6, **tape_options):
    """`run(*arrays)` launches kernels on float64 arrays. Each array is an input and an output."""
    random = np.random.default_rng(seed)
    tangents, cotangents = ([random.normal(size=a.shape) for a in arrays] for _ in range(2))

    def plain(step):
        moved = [a + step * t for a, t in zip(arrays, tangents, strict=True)]
        run(*moved)
        return moved

    taped = [a.copy() for a in arrays]
    with cu.Tape(**tape_options) as tape:
        run(*taped)
    forward = tape.jvp(taped, tangents, of=taped)
    reverse = tape.vjp(taped, cotangents, wrt=taped)
    for found, expected in zip(taped, plain(0.0), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-11, atol=1e-12)
    for found, ahead, behind in zip(forward, plain(1e-6), plain(-1e-6), strict=True):
        expected = (ahead - behind) / 2e-6
        scale = 1 + max(np.abs(expected).max(), np.abs(ahead).max())
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * scale)
    terms = np.concatenate([(a * b).ravel() for a, b in zip(forward, cotangents, strict=True)])
    pulled = sum(np.vdot(a, b) for a, b in zip(reverse, tangents, strict=True))
    assert abs(terms.sum() - pulled) <= 1e-11 * np.abs(terms).sum()
    return tape


def check_with_one_seed(run, *arrays):
    """The last array alone is an output, so the others' adjoints start from nothing."""
    check_derivatives(run, *arrays)
    with cu.Tape() as tape:
        run(*arrays)
    seeds = [*map(np.zeros_like, arrays[:-1]), samples(*arrays[-1].shape, seed=2)]
    expected = tape.vjp(arrays, seeds, wrt=arrays)
    for a, b in zip(tape.vjp(arrays[-1:], seeds[-1:], wrt=arrays), expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-12, atol=1e-12, equal_nan=False)


def samples(*shape, seed=1, low=0.5, high=1.5):
    return np.random.default_rng(seed).uniform(low, high, shape)


def evaluated(function, inputs):
    """The outputs of a pure function, which must write all of each."""
    outputs = [np.full(shape, 77, dtype) for shape, dtype in function.results(inputs)]
    function(inputs, outputs)
    return outputs


def check_pure_function(function, inputs, depth, tolerance=2e-6):
    """Checks its jvp and its vjp, and so on for each of those. Its floats are float64."""
    random, outputs = np.random.default_rng(depth), evaluated(function, inputs)
    wrt, of = (
        [n for n, x in enumerate(side) if getattr(x, "dtype", None) == np.float64]
        for side in (inputs, outputs)
    )
    tangents = {n: random.normal(size=inputs[n].shape) for n in wrt}
    cotangents = [random.normal(size=outputs[n].shape) for n in of]
    derived = [
        (function.jvp(wrt, of), [*inputs, *tangents.values()]),
        (function.vjp(wrt, of), [*inputs, *cotangents]),
    ]
    forward, reverse = (evaluated(*each) for each in derived)
    ahead, behind = (
        evaluated(function, [x + h * tangents[n] if n in wrt else x for n, x in enumerate(inputs)])
        for h in (1e-6, -1e-6)
    )
    for found, n in zip(forward, of, strict=True):
        expected = (ahead[n] - behind[n]) / 2e-6
        scale = 1 + max(np.abs(expected).max(), np.abs(ahead[n]).max())
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * scale, equal_nan=False)
    terms = np.concatenate([np.ravel(a * b) for a, b in zip(forward, cotangents, strict=True)])
    pulled = sum(np.vdot(a, b) for a, b in zip(reverse, tangents.values(), strict=True))
    assert abs(terms.sum() - pulled) <= tolerance / 100 * (1 + np.abs(terms).sum())
    for each in derived if depth > 1 else ():
        check_pure_function(*each, depth - 1, tolerance)


def check_second_derivatives(run, *arrays, seed=0, tolerance=2e-6):
    """Like `check_derivatives`: the Hessian's products, against differences of the gradient."""
    random = np.random.default_rng(seed)
    tangents, others, weights = ([random.normal(size=a.shape) for a in arrays] for _ in range(3))

    def recorded(step, order=1):
        moved = [a + step * t for a, t in zip(arrays, tangents, strict=True)]
        with cu.Tape(order=order) as tape:
            run(*moved)
        return tape, moved

    ahead, behind = (tape.vjp(x, weights, wrt=x) for tape, x in map(recorded, (1e-6, -1e-6)))
    tape, taped = recorded(0, order=2)
    found, mirrored = (tape.hvp(taped, weights, x, wrt=taped) for x in (tangents, others))
    for product, a, b in zip(found, ahead, behind, strict=True):
        expected = (a - b) / 2e-6
        scale = 1 + max(np.abs(expected).max(), np.abs(a).max())
        np.testing.assert_allclose(product, expected, 0, tolerance * scale, equal_nan=False)
    terms = np.concatenate([(a * b).ravel() for a, b in zip(found, others, strict=True)])
    symmetric = sum(np.vdot(a, b) for a, b in zip(mirrored, tangents, strict=True))
    assert abs(terms.sum() - symmetric) <= tolerance / 1000 * (1 + np.abs(terms).sum())
