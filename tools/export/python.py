"""An exported library as a Python module: `standalone.py` with a manifest, and a shared library."""

from __future__ import annotations

import hashlib
import keyword
import os
import pkgutil
import pprint
import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from clcuda.api.memory.dtypes import dtype_of
from clcuda.lang.codegen.c.names import words
from clcuda.lang.ir.types import BFLOAT16, VECTORS, Complex, Scalar, Struct, Type, Vector
from clcuda.tools.export.c_syntax import Unexportable, braces, string
from clcuda.tools.export.library import FORMAT, NOTICE, Exported, Library
from clcuda.tools.export.programs import element_and_rank

_PLACE = "_MANIFEST: dict[str, Any] = {}"
_TAKEN = ("globals", "dtypes")
_BRIDGE = """
#pragma GCC visibility push(default)
const char *clcuda_python_build(void) {{ return {build}; }}
const char *clcuda_python_error(void) {{ return rt_message; }}
const char *clcuda_python_device(void) {{ return rt_device_name(); }}
int clcuda_python_use_device(const char *name) {{ return rt_use_device(name); }}
void *clcuda_python_global(int number) {{ return (void *[]){globals}[number]; }}
int clcuda_python_call(int number, const clcuda_launch *launch, const void **operands, void *out) {{
    return rt_call((const Kernel *[]){kernels}[number], launch, operands, out);
}}
"""


def python_files(library: Library) -> dict[str, bytes]:
    """The module and its shared library, by file name."""
    source, code = library.source(), library.cpu_object()
    build = hashlib.sha256(source.encode() + code).hexdigest()
    structs: dict[str, Any] = {}
    manifest = {
        "format": FORMAT,
        "build": build,
        "library": f"lib{library.name}.so",
        "most_axes": library.most_axes,
        "kernels": [_kernel(kernel, structs) for kernel in library.kernels],
        "globals": {v.name: (at, _spec(v.type, structs)) for at, v in enumerate(library.globals)},
        "structs": structs,
    }
    source += _BRIDGE.format(
        build=string(build),
        globals=braces([*(f"&{symbol}" for symbol in library.globals.values()), "NULL"]),
        kernels=braces(f"&{kernel.table}" for kernel in library.kernels),
    )
    template = (pkgutil.get_data("clcuda.tools.export", "standalone.py") or b"").decode()
    text = template.replace(_PLACE, _PLACE[:-2] + pprint.pformat(manifest, sort_dicts=False))
    return {
        f"lib{library.name}.so": _link(library, source, code),
        f"{library.name}.py": f"# {NOTICE}\n{text}".encode(),
    }


def _kernel(exported: Exported, structs: dict[str, Any]) -> dict[str, Any]:
    routine = exported.routine
    attribute = "_".join(words(routine.name))
    if attribute in _TAKEN:
        raise Unexportable(f"the kernel {routine.name} would hide the module's own {attribute}")
    params = []
    for var in routine.program.entry.params:
        element, rank = element_and_rank(var)
        facts = rank, var in routine.written, element.shape if isinstance(element, Vector) else ()
        params.append((var.name, _spec(element, structs), *facts))
    return {
        "name": routine.name,
        "attribute": attribute + "_" * keyword.iskeyword(attribute),
        "takes_launch": exported.takes_launch,
        "block": routine.declared_block,
        "params": params,
        "result": _spec(result := routine.program.entry.result, structs),
        "result_shape": result.shape
        if isinstance(result, Vector) and result not in VECTORS
        else (),
    }


def _spec(type_: Type, structs: dict[str, Any]) -> Any:
    """A dtype as plain data. Each struct is noted in `structs`."""
    if isinstance(type_, Complex):
        return dtype_of(type_).str
    if not isinstance(type_, Struct):
        if type_ == BFLOAT16:  # which has no code in NumPy
            return BFLOAT16.dtype
        return dtype_of(type_).str if isinstance(type_, Scalar) else None
    return structs.setdefault(
        type_.name,
        {
            "names": [name for name, _ in type_.fields],
            "formats": [_spec(member, structs) for _, member in type_.fields],
            "offsets": list(type_.offsets),
            "itemsize": type_.size,
        },
    )


def _link(library: Library, source: str, code: bytes) -> bytes:
    compiler = shlex.split(os.environ.get("CC", "")) or ["cc"]
    flags = "-std=c11 -O1 -shared -fPIC -fvisibility=hidden source.c cpu.o -o library.so"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / f"{library.name}.h").write_text(library.header())
        (folder / "source.c").write_text(source)
        (folder / "cpu.o").write_bytes(code)
        command = [*compiler, *flags.split(), "-pthread", "-ldl", "-lm"]
        try:
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        except FileNotFoundError:
            raise OSError(
                f"--python needs a C compiler, and there is no {compiler[0]}; set CC"
            ) from None
        if done.returncode:
            raise OSError(f"{compiler[0]} could not build the library:\n{done.stderr[:4000]}")
        return (folder / "library.so").read_bytes()
