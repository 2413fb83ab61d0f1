"""Tries clcuda on a GPU machine, which may have no network, and writes a report.

It uses the standard library alone, since it runs before anything is installed.
"""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PACK = ROOT / "build" / "gpu-pack"
