"""A value that compiled code has taken from Python, and whether it is still the same."""

from __future__ import annotations

import ast
import copy
from collections.abc import Mapping
from types import CellType
from typing import Any, NamedTuple

import numpy as np

_COMPARED_BY_VALUE = (int, float, str, bytes, np.generic, np.dtype)


class Read(NamedTuple):
    """An expression such as `config.step`, and the value that it had.

    `code` evaluates it anywhere, given `homes`: the cells and the dicts that hold its variables.
    """

    node: ast.expr
    code: str
    homes: dict[str, object]
    value: Any

    @classmethod
    def of(
        cls, node: ast.expr, cells: Mapping[str, CellType], globals_: Mapping[str, Any]
    ) -> Read | None:
        """None if `node` names what is neither a global nor a variable of an outer function."""
        homes: dict[str, object] = {}

        class Qualifier(ast.NodeTransformer):
            def visit_Name(self, name: ast.Name) -> ast.Name:
                home = cells.get(name.id, globals_)
                homes[holder := f"home{id(home)}"] = home
                return ast.Name(
                    holder + (f"[{name.id!r}]" if home is globals_ else ".cell_contents")
                )

        code = ast.unparse(Qualifier().visit(copy.deepcopy(node)))
        try:
            return cls(node, code, homes, eval(code, {}, homes))
        except (LookupError, ValueError):
            return None

    def has_changed(self) -> bool:
        try:
            return not same(eval(self.code, {}, self.homes), self.value)
        except Exception:  # lowering again explains it
            return True


def same(new: Any, old: Any) -> bool:
    """Whether the two give a kernel the same constant."""
    if new is old or type(new) is not type(old):
        return new is old
    if isinstance(old, tuple):
        return len(new) == len(old) and all(map(same, new, old))
    if isinstance(old, complex | np.complexfloating):
        return all(map(same, (new.real, new.imag), (old.real, old.imag)))
    if isinstance(old, float | np.floating) and (old == 0 or old != old):
        return float(new).hex() == float(old).hex()
    if isinstance(old, np.ndarray):  # its bytes have a `Read` of their own
        return bool(new.dtype == old.dtype and new.shape == old.shape)
    return isinstance(old, _COMPARED_BY_VALUE) and bool(new == old)
