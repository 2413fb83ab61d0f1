"""Which derived kernels a derivative runs, and when it can let each shadow go.

That follows from the structure of the steps alone, so tapes that repeat one another share it.
"""

from __future__ import annotations

from collections import Counter
from functools import cache, lru_cache

from clcuda.api.autodiff.evaluation.activity import ActiveStep, Activity
from clcuda.api.autodiff.evaluation.launches import LaunchDerivative
from clcuda.api.autodiff.recording.configurations import CONFIGURATIONS_KEPT, Configuration
from clcuda.api.autodiff.recording.steps import Structure
from clcuda.api.autodiff.storage.layouts import Layout
from clcuda.lang.ir import nodes as ir

_MOST_STEPS_KEPT = 4096  # a longer schedule holds too much memory to outlive its tape
Layouts = tuple[Layout, ...]


class Schedule:
    """Raises where a derivative would be wrong, whatever the arrays held."""

    def __init__(
        self, steps: tuple[Structure, ...], wrt: Layouts, of: Layouts, reverse: bool
    ) -> None:
        self.activity = activity = Activity(steps, wrt, of)
        self.sources, self.targets = (of, wrt) if reverse else (wrt, of)
        self.order = [step.position for step in activity.steps][:: -1 if reverse else 1]
        derivative, storage = cache(LaunchDerivative), activity.storage
        self.launches = {
            step.position: derivative(config, step.active, self._alone(config, step), reverse)
            for step in activity.steps
            if isinstance(config := steps[step.position], Configuration)
        }
        self.is_on_host = all(each.config.device.is_host for each in self.launches.values())
        self.last_uses = {storage[x]: at for at in self.order for x in steps[at].used}
        self.last_uses |= {storage[layout]: -1 for layout in self.targets}

    def _alone(self, config: Configuration, step: ActiveStep) -> frozenset[ir.Var]:
        """The roots whose storage no earlier step varies, and no other root shares."""
        storages = {root: self.activity.storage[at] for root, at in config.layouts.items()}
        users = Counter(storages.values())
        return frozenset(r for r, at in storages.items() if at in step.first and users[at] == 1)


_remembered = lru_cache(4)(Schedule)


def schedule_for(
    steps: tuple[Structure, ...], wrt: Layouts, of: Layouts, reverse: bool
) -> Schedule:
    configs = {step for step in steps if isinstance(step, Configuration)}
    may_recur = len(steps) <= _MOST_STEPS_KEPT and len(configs) <= CONFIGURATIONS_KEPT
    return (_remembered if may_recur else Schedule)(steps, wrt, of, reverse)
