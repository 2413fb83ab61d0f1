"""Neighbour search, trees and sparse grids beside their peers, on the CPU."""

import importlib
import pkgutil

from benchmarks import space
from benchmarks.report import Report


def measure(options):
    report = Report()
    for module in pkgutil.iter_modules(space.__path__):
        if not module.name.startswith("with_"):  # a peer's kernels, which need the peer
            importlib.import_module(f"{space.__name__}.{module.name}").measure(options, report)
    return report
