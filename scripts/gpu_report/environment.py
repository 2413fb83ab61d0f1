"""A virtual environment that adds what is missing to the machine's Python, and changes nothing."""

import os
import site
import sys
import sysconfig
import venv
from pathlib import Path

from scripts.gpu_report import PACK, ROOT

FOLDER = ROOT / "build" / "gpu-env"
_WITH_A_NETWORK = [".[gpu-report,cudax,bench-gpu,torch]", "jax[cuda13]"]


def _path(kind: str) -> Path:
    return Path(sysconfig.get_path(kind, "venv", {"base": FOLDER, "platbase": FOLDER}))


PYTHON = str(_path("scripts") / "python")


def create() -> None:
    """`--system-site-packages` will not do: the machine's Python may be a virtual one itself."""
    venv.create(FOLDER, symlinks=os.name != "nt")
    theirs = [folder for folder in sys.path if folder in _site_folders()]
    # NVIDIA's libraries are sought under site.PREFIXES, not along sys.path.
    line = f"import site; site.PREFIXES += {site.PREFIXES!r}; [*map(site.addsitedir, {theirs!r})]"
    (_path("purelib") / "machine.pth").write_text(line + "\n", "utf-8")


def _site_folders() -> list[str]:
    return [*site.getsitepackages(), site.getusersitepackages()]


def install_command() -> list[str]:
    """It uses the pack alone if there is one, and else fetches the peers too."""
    command = [PYTHON, "-m", "pip", "install", "--disable-pip-version-check", "--no-compile"]
    if PACK.exists():
        return [*command, "--no-index", "--find-links", str(PACK), "-e", ".[gpu-report]"]
    return [*command, "-e", *_WITH_A_NETWORK]
