"""The test, before each launch, of the Python values that are compiled into a routine."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

_ONE_VALUE = """
        if (now := {code}) is not seen{n}:
            if not same(now, seen{n}):
                return True
            seen{n} = now"""
_HAS_CHANGED = """
def has_changed():
    global {names}
    try:{tests}
    except Exception:
        return True
    return False
"""


class ChangeTest:
    """`values` has what each expression gave, and `homes` the names that those use.

    A call costs as much as several tests. So code whose globals are `scope` may instead hold the
    text `expression`, which raises if a variable has been deleted.
    """

    def __init__(
        self, values: Mapping[str, Any], homes: Mapping[str, Any], same: Callable[..., bool]
    ) -> None:
        seen = {f"seen{n}": value for n, value in enumerate(values.values())}
        self.scope: dict[str, Any] = {"same": same, **homes, **seen}
        tests = "".join(_ONE_VALUE.format(code=code, n=n) for n, code in enumerate(values))
        source = _HAS_CHANGED.format(names=", ".join(seen), tests=tests)
        exec(compile(source, "<captured values>", "exec"), self.scope)
        self.has_changed: Callable[[], bool] = self.scope["has_changed"]
        doubts = " or ".join(f"{code} is not seen{n}" for n, code in enumerate(values))
        self.expression = f"({doubts}) and has_changed()"
