"""The way that a derivative takes along a tape, which tapes with the same outline share."""

from __future__ import annotations

from functools import cache, lru_cache

from clcuda.api.autodiff.evaluation.activity import Activity, Part
from clcuda.api.autodiff.evaluation.launches import Pass
from clcuda.api.autodiff.recording.configurations import CALLS_KEPT, Call
from clcuda.api.autodiff.recording.steps import Outline
from clcuda.api.autodiff.storage.layouts import Layout
from clcuda.lang.ir import nodes as ir

_MOST_STEPS_KEPT = 4096  # a longer route holds too much memory to outlive its tape


class Route:
    """Raises where a derivative would be wrong, whatever the arrays held."""

    def __init__(
        self,
        steps: tuple[Outline, ...],
        wrt: tuple[Layout, ...],
        of: tuple[Layout, ...],
        reverse: bool,
    ) -> None:
        self.activity = activity = Activity(steps, wrt, of)
        self.sources, self.targets = (of, wrt) if reverse else (wrt, of)
        pass_for, storage = cache(Pass), activity.storage
        self.passes = {
            part.position: pass_for(call, part.active, self._alone(call, part), reverse)
            for part in activity.parts
            if isinstance(call := steps[part.position], Call)
        }
        self.is_on_host = all(each.call.device.is_host for each in self.passes.values())
        self.last_uses = {
            storage[layout]: part.position
            for part in (reversed(activity.parts) if reverse else activity.parts)
            for layout in steps[part.position].used
        }
        self.last_uses |= {storage[layout]: -1 for layout in self.targets}

    def _alone(self, call: Call, part: Part) -> frozenset[ir.Var]:
        """The roots whose storage no earlier step varies, and no other root shares."""
        storages = {root: self.activity.storage[at] for root, at in call.layouts.items()}
        each = list(storages.values())
        return frozenset(
            r for r, at in storages.items() if at in part.first and each.count(at) == 1
        )


_kept = lru_cache(4)(Route)


def route_for(
    steps: tuple[Outline, ...], wrt: tuple[Layout, ...], of: tuple[Layout, ...], reverse: bool
) -> Route:
    is_small = len(steps) <= _MOST_STEPS_KEPT
    may_recur = is_small and len({step for step in steps if isinstance(step, Call)}) <= CALLS_KEPT
    return (_kept if may_recur else Route)(steps, wrt, of, reverse)
