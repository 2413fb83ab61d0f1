"""Launches the library's kernels, a warp to each segment of the data."""

from __future__ import annotations

import pkgutil
from functools import cache
from string import Template
from typing import Any

import numpy as np

from clcuda.api.devices.geometry import geometry
from clcuda.api.launch.launcher import Launcher, Operand, Session
from clcuda.api.memory.buffer import Buffer
from clcuda.api.memory.dtypes import dtype_of, type_of
from clcuda.lang.frontend.namespace import Namespace
from clcuda.lang.limits import WARP
from clcuda.lang.source import Source

SEGMENT = 2048


def segment_count(n: int, segment: int = SEGMENT) -> int:
    return -(-n // segment)


def launch(
    session: Session,
    name: str,
    n: int,
    *args: Buffer | int,
    item: Any = np.uint32,
    total: Any = np.uint32,
    segment: int = SEGMENT,
) -> None:
    """Run a kernel over `n` elements. Arrays are read as the kernel's types, whatever theirs."""
    launcher = _launcher(name, str(type_of(item)), str(type_of(total)))
    operands: list[Operand] = [
        arg if isinstance(arg, Buffer) else np.array(arg, dtype_of(var.type)).tobytes()
        for var, arg in zip(launcher.inputs, (n, segment, *args), strict=True)
    ]
    launcher.launch(session, operands, geometry(segment_count(n, segment), WARP, 0))


@cache
def _launcher(name: str, item: str, total: str) -> Launcher:
    return Launcher(_namespace(item, total).program(name))


@cache
def _namespace(item: str, total: str) -> Namespace:
    template = Template((pkgutil.get_data(__package__, "kernels.lisp") or b"").decode())
    namespace = Namespace()
    namespace.define(Source("kernels.lisp", template.substitute(item=item, total=total)))
    return namespace
