"""Write the table of features in docs/devices.md from what each back end declares.

python -m scripts.device_table
"""

import re
from pathlib import Path

from clcuda.api.devices.backends import BACKENDS
from clcuda.api.devices.interface import Backend, Feature
from clcuda.api.devices.registry import backend

PAGE = Path(__file__).resolve().parents[1] / "docs" / "devices.md"
_TABLE = re.compile(r"(?<=<!-- features -->\n)(\|.*\n)*")


def _cell(kind: Backend, feature: Feature) -> str:
    if feature in kind.features:
        return "yes"
    return "some" if feature in kind.optional_features else "no"


def table() -> str:
    rows = [["Feature", *(f"`{kind}`" for kind in BACKENDS)], ["---"] * (1 + len(BACKENDS))]
    rows += [[x, *(_cell(backend(kind), x) for kind in BACKENDS)] for x in Feature]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


if __name__ == "__main__":
    PAGE.write_text(_TABLE.sub(table(), PAGE.read_text("utf-8")), "utf-8")
