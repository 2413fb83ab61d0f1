"""Prices a barrier option by Monte Carlo, and gets its hedge as the derivative of that price.

The option pays what the share is worth above the strike after a year, unless the share has ever
fallen to the barrier. Merton's formula gives the exact price, and the estimates must agree with it.

A quick run: --paths 1500 --steps 6
"""

import math
from statistics import NormalDist

import common
import numpy as np
from matplotlib.figure import Figure

import clcuda.api as cu

STRIKE, BARRIER, RATE, VOLATILITY = 100.0, 85.0, 0.05, 0.25


def walk(rng, spot, steps):
    """Yields the logarithm of the share's price over the barrier, before and after each step."""
    height = math.log(spot / BARRIER)
    for _ in range(steps):
        move = rng.normal((RATE - VOLATILITY**2 / 2) / steps, VOLATILITY / math.sqrt(steps))
        yield height, height + move
        height += move


@cu.defkernel
def price(spot: float, paths: int, steps: int, seed: int) -> float:
    total = 0.0
    for i in cu.prange(paths):
        alive, last = 1.0, 0.0
        for before, after in walk(cu.Random(seed, i), spot, steps):
            # The chance that the share did not touch the barrier between two steps either.
            alive *= 1 - math.exp(-2 * max(before, 0) * max(after, 0) * steps / VOLATILITY**2)
            last = after
        total += alive * max(BARRIER * math.exp(last) - STRIKE, 0)
    return math.exp(-RATE) * total / paths


def exact(spot):
    """Black and Scholes's price of a plain call, less that of its reflection in the barrier."""

    def call(spot):
        d = (math.log(spot / STRIKE) + RATE) / VOLATILITY + VOLATILITY / 2
        cdf = NormalDist().cdf
        return spot * cdf(d) - STRIKE * math.exp(-RATE) * cdf(d - VOLATILITY)

    return call(spot) - (BARRIER / spot) ** (2 * RATE / VOLATILITY**2 - 1) * call(BARRIER**2 / spot)


def draw(spots, prices, hedges):
    figure = Figure(figsize=(4.8, 4.8), layout="constrained")
    above, below = figure.subplots(2, height_ratios=(3, 2))
    for i in range(60):  # the same generator, in plain Python
        heights = [before for before, _ in walk(cu.Random(0, i), STRIKE, 150)]
        path = BARRIER * np.exp(heights)
        out = np.argmax(path <= BARRIER)
        path = path[: out + 1] if out else path
        above.plot(np.arange(len(path)) / 149, path, "#d1495b" if out else "#00798c", lw=0.7)
    above.axhline(BARRIER, color="black", lw=1)
    above.set(title="Red paths meet the barrier, and pay nothing", xlabel="years", xlim=(0, 1))
    above.set(ylabel="share price")
    fine = np.linspace(BARRIER, spots[-1] + 2)
    below.plot(fine, list(map(exact, fine)), "#edae49", lw=4, label="formula")
    below.plot(spots, prices, "o", color="#003d5b", ms=4, label="Monte Carlo, with its slope")
    ends = np.array([[-1.2], [1.2]])
    below.plot(spots + ends, prices + ends * hedges, color="#003d5b", lw=1)
    below.set(xlabel="share price today", ylabel="option price")
    below.legend(frameon=False)
    for panel in (above, below):
        panel.spines[["top", "right"]].set_visible(False)
    return common.pixels(figure)


def main():
    sizes = {"paths": (200_000, "paths for each price"), "steps": (52, "steps along each path")}
    with common.options(__doc__, "option_pricing.webp", **sizes) as args:
        spots, priced = np.linspace(87, 119, 9), cu.value_and_grad(price)
        found = [
            priced(spots[i], args.paths, args.steps, i)
            for i in common.progress(len(spots), "price")
        ]
        prices, hedges = np.array(found, float).T

        # One path's payoff has a standard deviation under 30, and its derivative one under 2.
        four_errors = 4 / math.sqrt(args.paths * len(spots))
        slopes = [(exact(spot + 1e-4) - exact(spot - 1e-4)) / 2e-4 for spot in spots]
        formula = np.mean([exact(spot) for spot in spots])
        common.check("The mean price", prices.mean(), formula, 30 * four_errors)
        common.check("The mean hedge", hedges.mean(), np.mean(slopes), 2 * four_errors)
        common.save(args.picture, draw(spots, prices, hedges), quality=85)


if __name__ == "__main__":
    main()
