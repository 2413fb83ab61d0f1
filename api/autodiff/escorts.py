"""Takes a launch's checksums in the course of it, while each band's part is in the cache."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from clcuda.api.autodiff import checksums
from clcuda.api.autodiff.banding import WORD_BYTES, Bands, Division
from clcuda.api.autodiff.checksums import Digest, Summing
from clcuda.api.autodiff.layouts import Layout
from clcuda.api.devices.geometry import Geometry
from clcuda.api.launch.launching import Launcher, Operand, Session


class Escort:
    """Its checksums can be read once it has performed the launch."""

    def __init__(self, bands: Bands) -> None:
        self._bands = bands
        self._before: list[Summing] = []
        self._after: list[Summing] = []
        self.on_exit = {
            layout: _add(part, self._after)
            for layout, part in bands.parts.items()
            if part.is_written
        }

    def on_entry(self, layout: Layout) -> Digest | None:
        """The checksum of an array as the launch finds it."""
        if (part := self._bands.parts.get(layout)) is None:
            return None
        # The launch fetches all its arrays at once, which is quicker than fetching them in turn.
        return _add(part, self._before if part.is_written else self._after)

    def perform(
        self, launcher: Launcher, session: Session, operands: Sequence[Operand], geometry: Geometry
    ) -> None:
        from clcuda.api.backends.cpu.bands import Stage, launch

        def stage(summing: Summing) -> Stage:
            executable: Any = summing.launcher.executable(session.device, (0,))
            return Stage(executable, summing.arguments, summing.geometry, 1)

        prepared: tuple[Any, Any] = launcher.prepare(session, operands)
        main = Stage(*prepared, geometry, self._bands.blocks)
        launch([*map(stage, self._before)], main, [*map(stage, self._after)])


def _add(part: Division, stages: list[Summing]) -> Digest:
    stages.append(checksums.on_cpu(part.words, WORD_BYTES, part.run))
    return stages[-1].digest
