"""What tapes remember of a kernel for as long as it lives: its analysis and its derived code."""

from __future__ import annotations

import weakref
from copy import copy
from functools import cache, lru_cache, partial
from typing import Any

from clcuda.api.autodiff.recording.configurations import CONFIGURATIONS_KEPT, Configuration
from clcuda.api.launch.launcher import Launcher
from clcuda.api.locks import ProcessLock
from clcuda.lang.errors import CompileError
from clcuda.lang.ir.types import Scalar, Type
from clcuda.lang.passes.autodiff.kernel import Replay, SsaKernel


class AnalysedKernel:
    """`ssa` is None, and `refusal` says why, for a kernel that cannot be taken apart."""

    def __init__(self, launcher: Launcher) -> None:
        self.ssa: SsaKernel | None = None
        self.refusal: CompileError | None = None
        self.trace_slots: dict[Type, int] = {}  # what the last launch needed
        self.integers = [
            position
            for position, var in enumerate(launcher.inputs)
            if isinstance(var.type, Scalar) and var.type.is_integer
        ]
        if (tiles := getattr(launcher, "tiles", None)) is not None:
            self._use_tiles(tiles)
            return
        try:
            if launcher.is_raw:
                raise CompileError(f"{launcher.name} is CUDA code, which has no derivative")
            self.ssa = SsaKernel(launcher.program)
        except CompileError as error:
            self.refusal = copy(error)  # without its frames, which hold a tape's arrays
            return
        # No bound methods: their cycle would keep the derived code loaded after the kernel goes.
        self.launcher = cache(partial(Launcher, options=launcher.options))
        replay = cache(partial(Replay, self.ssa))
        self.configuration = lru_cache(CONFIGURATIONS_KEPT)(partial(Configuration, replay))

    def _use_tiles(self, tiles: Any) -> None:
        """For `RecordedTiles`, whose derivatives are tile loops too."""
        from clcuda.api.launch.tile_loops import TileLauncher  # slow to import
        from clcuda.lang.passes.tiles.replay import TileReplay

        self.ssa, options = (kernel := tiles.kernel), tiles.options
        self.launcher = cache(lambda program: TileLauncher(kernel.loops[program], options))  # type: ignore[arg-type,return-value]
        replay: Any = cache(partial(TileReplay, kernel))
        self.configuration = lru_cache(CONFIGURATIONS_KEPT)(partial(Configuration, replay))


_KNOWN: weakref.WeakKeyDictionary[Launcher, AnalysedKernel] = weakref.WeakKeyDictionary()
_lock = ProcessLock()


def analysed(launcher: Launcher) -> AnalysedKernel:
    if (known := _KNOWN.get(launcher)) is None:
        with _lock:
            known = _KNOWN[launcher] = _KNOWN.get(launcher) or AnalysedKernel(launcher)
    return known
