"""When an iteration over a graph stops, so that its L1 error is under 1e-4 at any size.

The usual rule, a small mean change, is met at once on a large graph. These bound the sum of the
changes instead.
"""

import math

MOST_STEPS = 10_000

# The error is this over the share of it that one step removes. An iteration that removes less than
# a hundred-thousandth does not get here in MOST_STEPS.
SETTLED_CHANGE = 1e-9

_PAGERANK_ERROR = 5e-5
_PAGERANK_MEAN_CHANGE = 1e-6  # NetworkX's default, which is the stricter on the smallest graphs
_MOST_PAGERANK_STEPS = 1_000_000


def pagerank_change(alpha: float, count: int) -> float:
    """The change at which to stop. The error is at most alpha / (1 - alpha) times the last one."""
    proven = _PAGERANK_ERROR * (1 - alpha) / alpha if alpha else math.inf
    return min(max(proven, SETTLED_CHANGE / 1000), count * _PAGERANK_MEAN_CHANGE)


def pagerank_steps(alpha: float) -> int:
    """Enough steps for any graph, since each multiplies the change by alpha at most."""
    if not 0 < alpha < 1:
        return MOST_STEPS
    needed = math.ceil(math.log(pagerank_change(alpha, 1) / 2) / math.log(alpha)) + 1
    return min(max(needed, MOST_STEPS), _MOST_PAGERANK_STEPS)
