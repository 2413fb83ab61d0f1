"""Write the stub from which editors learn `cu.thread_idx_x`, `cu.atomic_add` and the rest.

python -m scripts.editor_stub > api/kernel_builtins.pyi

A row of the built-in table, a coordinate, a constant, a type and a public function of the prelude
need nothing here. A form with a rule of its own needs a line in `_FORMS`, or in `_LISP_ONLY`.
"""

import keyword

import clcuda.api as cu
from clcuda.lang.frontend import namespace  # noqa: F401  (it loads every rule)
from clcuda.lang.frontend.macros.expander import parameters
from clcuda.lang.frontend.python import numba_names
from clcuda.lang.frontend.python.resolution import lisp_name
from clcuda.lang.frontend.syntax.prelude import PRELUDE
from clcuda.lang.frontend.typecheck.context import RULES
from clcuda.lang.frontend.typecheck.names import COORDINATES, LITERALS
from clcuda.lang.frontend.typecheck.numpy_rules import OWN_FUNCTIONS
from clcuda.lang.ir.builtins import BUILTINS
from clcuda.lang.ir.types import (
    BOOL,
    COMPLEXES,
    NAMED,
    SCALARS,
    VECTORS,
    VOID,
    Pointer,
    Scalar,
    is_integer,
    is_number,
)

_HEADER = """\
# A kernel's types, and the names that `cu.` has only inside a kernel.
# Written by scripts/editor_stub.py: do not edit.

import builtins as _python
from collections.abc import Iterable
from typing import Any, Literal, SupportsFloat, SupportsIndex, TypeAlias

import numpy as np

class _Anything(Any):  # type: ignore[misc]
    def __class_getitem__(cls, parts: Any) -> Any: ...

# mypy, which takes this name for true, allows a rank in `Array[float32, 2]` only if Array is Any.
# Pyright allows it only in a class that has __class_getitem__.
MYPY: Literal[False]
"""
_NUMBER = "x: SupportsFloat"
# Forms whose operands the table does not give, or not all of them.
_FORMS = {
    "min max": ("x: Any, *others: Any, axis: Any = ..., keepdims: _python.bool = ...", "Any"),
    "logand logior logxor xor": ("x: Any, *others: Any", "Any"),
    "floor ceiling round truncate": (f"{_NUMBER}, divisor: SupportsFloat = ...", "_python.int"),
    "ffloor fceiling fround ftruncate": (
        f"{_NUMBER}, divisor: SupportsFloat = ...",
        "_python.float",
    ),
    "log": (f"{_NUMBER}, base: SupportsFloat = ...", "_python.float"),
    "atan": (f"y: SupportsFloat, {_NUMBER} = ...", "_python.float"),
    "expt pow": ("base: SupportsFloat, power: SupportsFloat", "Any"),
    "zerop plusp minusp evenp oddp": (_NUMBER, "_python.bool"),
    "signum": (_NUMBER, "Any"),
    "clamp": (f"{_NUMBER}, low: SupportsFloat, high: SupportsFloat", "Any"),
    "ash": ("x: SupportsIndex, count: SupportsIndex", "_python.int"),
    "logcount": ("x: SupportsIndex", "_python.int"),
    "shfl shfl-up shfl-down shfl-xor": ("value: Any, lane: SupportsIndex", "Any"),
    "length": ("array: Any", "_python.int"),
    "array-dimension": ("array: Any, axis: SupportsIndex", "_python.int"),
    "aref": ("array: Any, *indices: SupportsIndex", "Any"),
    "pointer": ("place: Any", "Any"),
    "printf": ("format: str, *values: Any", "None"),
    "preduce": ("combine: Any, values: Iterable[Any], initial: Any = ...", "Any"),
    "shared-array local-array": ("shape: Any, type: Any", "Any"),
}
# Statements, for which Python has its own syntax.
_LISP_ONLY = "progn let cond case declare do dotimes pfor set setf setq incf decf"
_LISP_ONLY += " slice zip enumerate reversed destructuring-bind for-each funcall function tuple"
_LISP_ONLY += " with-shared-memory with-local-memory vector"
# The prelude's functions that have a definition for each type, and one of those definitions.
_OVERLOADED = {
    "cross": "%cross-float3",
    **{
        f"{group}-{name}": f"%{group}-{name}-int"
        for group in ("warp", "block")
        for name in ("sum", "min", "max", "scan")
    },
}


def _python_name(name: str) -> str:
    """How a kernel spells `name` after `cu.`, or "" if it cannot."""
    spelt = name.replace("-", "_")
    is_word = spelt.isidentifier() and not keyword.iskeyword(spelt)
    return spelt if is_word and lisp_name(spelt) == name else ""


def _operand(types: list) -> str:
    if all(map(is_integer, types)):
        return "SupportsIndex"
    return "SupportsFloat" if all(map(is_number, types)) else "Any"


def _result(types: list) -> str:
    kinds = {"signed": "int", "unsigned": "int", "float": "float", "bool": "bool"}
    found = {f"_python.{kinds[t.kind]}" if isinstance(t, Scalar) else "Any" for t in types}
    return "None" if types[0] == VOID else found.pop() if len(found) == 1 else "Any"


def _row(name: str) -> tuple[str, str, str]:
    signatures = BUILTINS[name].signatures
    columns = [list(column) for column in zip(*signatures, strict=True)]
    names, summary = ["x", "y", "z"], ""
    if columns:
        is_atomic = isinstance(columns[0][0], Pointer)
        types = dict.fromkeys(type_.element if is_atomic else type_ for type_ in columns[0])
        spelt = ", ".join(type_.dtype for type_ in types if isinstance(type_, Scalar))
        if is_atomic:
            names = ["place", "expected", "new"] if len(columns) == 3 else ["place", "value"]
        elif list(types) == [BOOL]:
            names = ["test"]
        summary = f"For {spelt or 'vectors'}."
    listed = [f"{name}: {_operand(column)}" for name, column in zip(names, columns, strict=False)]
    return ", ".join(listed), _result(list(signatures.values())), summary


def _prelude_function(name: str) -> tuple[str, str, str]:
    found = PRELUDE.find("function", name)
    is_macro = found.kind == "macro"
    names = found.form[2] if is_macro else [name for name, _ in parameters(found.form)]
    return ", ".join(f"{_python_name(name.name)}: Any" for name in names), "Any", ""


def _functions() -> dict[str, tuple[str, str, str]]:
    """The parameters, the result and a line of help, by the language's name."""
    found = {name: _row(name) for name in BUILTINS if _python_name(name)}
    found |= {name: (*form, "") for names, form in _FORMS.items() for name in names.split()}
    public = {name: name for name in PRELUDE.names("function") if _python_name(name)}
    found |= {name: _prelude_function(one) for name, one in (public | _OVERLOADED).items()}
    if (
        unknown := set(filter(_python_name, RULES))
        - found.keys()
        - {*_LISP_ONLY.split(), *OWN_FUNCTIONS}
    ):
        raise ValueError(f"add to _FORMS or _LISP_ONLY: {', '.join(sorted(unknown))}")
    return found


def _types() -> dict[str, str]:
    """The public names of types, and what Pyright takes each for."""
    found = {scalar.dtype: f"np.{scalar.dtype}" for scalar in (*SCALARS, *COMPLEXES)}
    found |= dict.fromkeys(
        [*map(str, VECTORS), "Array", "Pointer", "Const", "Vector", "Matrix"], "_Anything"
    )
    found["real"] = "_python.float"
    public = {name: meaning for name, meaning in found.items() if name in cu.__all__}
    return public | {"bfloat16": "_Anything"}


def text() -> str:
    variables = dict.fromkeys(COORDINATES, "_python.int")
    variables |= {name: f"_python.{type(value).__name__}" for name, value in LITERALS.items()}
    types = _types()
    lines = [_HEADER, "if MYPY:", *(f"    {name}: Any" for name in types), "else:"]
    lines += [f"    {name}: TypeAlias = {meaning}" for name, meaning in types.items()]
    lines += ["", *(f"{_python_name(name)}: {type_}" for name, type_ in variables.items())]
    lines += [f"{name}: Any" for name in numba_names.NAMES]
    lines += [f"{_python_name(name)}: Any" for name in NAMED if name not in types] + [""]
    functions = {_python_name(name): parts for name, parts in _functions().items()}
    for name, (operands, result, summary) in sorted(functions.items()):
        positional = ", /" if operands and "*" not in operands else ""
        head = f"def {name}({operands}{positional}) -> {result}:"
        lines.append(f'{head}\n    """{summary}"""' if summary else f"{head} ...")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(text(), end="")
