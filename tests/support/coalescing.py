"""Makes short loops, and a processor's OpenCL driver, use the mappings that a GPU would."""

from contextlib import ExitStack, contextmanager
from unittest import mock

import clcuda.api as cu
from clcuda.api.launch import plans
from clcuda.lang.passes.coalesce import costs, mapping

_STEPS = {
    "as_pfor": "axes",
    "in_tiles": "tiles",
    "with_partial_totals": "totals",
    "with_shared_copies": "copies",
}
_COSTS_OF_TEAMS = "_SHARED", "_SHUFFLE", "_WARP_MEETING", "_BLOCK_MEETING", "_EMULATED"


@contextmanager
def coalescing(width=None):
    """Gives a set, which gains a word for each step that a new version takes.

    With `width`, teams have so many threads wherever that is allowed, and share all that they can.
    """
    seen = set()

    def noting(function, words):
        def noted(*args):
            made = function(*args)
            seen.update(words(*args) if made else ())
            return made

        return mock.patch.object(mapping, function.__name__, noted)

    def of_teams(survey, teams):
        loops = ["ordered" if split.tail else "spread" for split in teams.splits.values()]
        return [teams.width, *loops, *["rows"] * len(teams.rows)]

    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(plans, "LEAST_COALESCED", 1))
        stack.enter_context(mock.patch.object(cu.current_device(), "packet_bytes", 16))
        stack.enter_context(mock.patch.object(type(cu.current_device()), "compute_units", 2))
        stack.enter_context(noting(mapping.in_teams, of_teams))
        for name, word in _STEPS.items():
            stack.enter_context(noting(getattr(mapping, name), lambda *_, word=word: [word]))
        if width:
            free = dict.fromkeys(_COSTS_OF_TEAMS, 0)
            stack.enter_context(mock.patch.multiple(costs, _WIDTHS=(width,), _GAIN=1e9, **free))
        yield seen
