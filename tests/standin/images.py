"""From a real cubin or PTX to a host build of the CUDA C that it was compiled from.

The driver cannot run machine code for a GPU. So the product's compiler is wrapped to record the
source of each image under the image's hash, on disk, where other processes find it too.
"""

import ctypes
import functools
import hashlib
import json
import os
import re
import shutil
import tempfile

from tests.standin import cubin, ptx
from tests.standin.toolchain import BUILD, HERE, compile_shared

INVALID_IMAGE, NO_BINARY_FOR_GPU, INVALID_PTX, UNSUPPORTED_PTX_VERSION = 200, 209, 218, 222

_RECORDS = BUILD / "sources"
_FLAGS = "-O0 -w -nostdlib -fno-exceptions -fno-gnu-unique -fno-threadsafe-statics -fwrapv"
_FLAGS += " -fno-strict-aliasing -ffp-contract=off -fno-stack-protector -Wl,-Bsymbolic"
_ASSEMBLY = re.compile(r'^(\s*)asm\s*(?:volatile\s*)?\("([\w.]+)([^"]*)"(.*?)\);', re.MULTILINE)
_DYNAMIC_SHARED = re.compile(r"^(\s*)extern\s+__shared__([^;]*\[\s*\])\s*;", re.MULTILINE)
_VOLATILE_LOAD = re.compile(r"\breturn (?=\*\([^()]*\bvolatile\b)")
_STRING = re.compile(r'"(?:\\.|[^"\\\n])*"')

OTHER_FORMATS = {}  # by the first bytes of an image, the function that gives its host build
_compile_cubin = _compile_ptx = None
latest_cubin = None  # that the driver was given, for a look at the machine code of a launch


class Refused(Exception):
    """The argument is the driver's status."""


def record_sources(compiler):
    """Wrap `cubin` and `ptx` of the product's compiler module."""
    global _compile_cubin, _compile_ptx
    _compile_cubin, _compile_ptx = compiler.cubin, compiler.ptx
    compiler.cubin, compiler.ptx = _recording(compiler.cubin), _recording(compiler.ptx)


def _recording(compile_image):
    @functools.wraps(compile_image)
    def wrapper(source, arch, options=(), *more, **named):
        image = compile_image(source, arch, options, *more, **named)
        record(image, source, options)
        return image

    return wrapper


def record(image, source, options=()):
    """Lets the driver load `image`, which was compiled from this CUDA C or PTX."""
    path = _record_of(image)
    if not path.exists():
        _RECORDS.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=_RECORDS, delete=False) as file:
            json.dump([source, list(options)], file)
        os.replace(file.name, path)


def _record_of(image):
    data = image.encode() if isinstance(image, str) else bytes(image)
    return _RECORDS / hashlib.sha256(data.rstrip(b"\0")).hexdigest()


def _recorded(image, otherwise):
    try:
        return json.loads(_record_of(image).read_text())
    except FileNotFoundError:
        raise Refused(otherwise) from None


def resolve(address, architecture, driver_version):
    """A new file with the host build of the image at `address`: each module has its variables."""
    global latest_cubin
    import clcuda.api.backends.cuda.compiler  # noqa: F401 (importing it sets _compile_cubin)

    start = ctypes.string_at(address)
    for mark, build in OTHER_FORMATS.items():
        if start.startswith(mark):
            return _new_copy(build(start))
    if start.startswith(b"\x7fELF"):
        size = cubin.length(ctypes.string_at(address, cubin.HEADER_BYTES))
        image = latest_cubin = ctypes.string_at(address, size)
        source, options = _recorded(image, INVALID_IMAGE)
        facts = cubin.Cubin(image)
        if facts.architecture // 10 != architecture // 10 or facts.architecture > architecture:
            raise Refused(NO_BINARY_FOR_GPU)
    else:
        _check_ptx(start.decode(errors="replace"), architecture, driver_version)
        source, options = _recorded(start, INVALID_PTX)
        facts = cubin.Cubin(_compile_cubin(source, f"sm_{architecture}", tuple(options)))
    return _new_copy(host_build(source, options, facts))


def _new_copy(library):
    handle, path = tempfile.mkstemp(dir=library.parent)
    os.close(handle)
    return shutil.copy(library, path)


def _check_ptx(text, architecture, driver_version):
    header = re.search(r"^\.version (\d+)\.(\d+)\s+\.target sm_(\d+)", text, re.MULTILINE)
    if not header:
        raise Refused(INVALID_IMAGE)
    major, minor, target = map(int, header.groups())
    if (major + 4) * 1000 + minor * 10 > driver_version:  # CUDA 13.x reads PTX 9.x
        raise Refused(UNSUPPORTED_PTX_VERSION)
    if target > architecture:
        raise Refused(INVALID_PTX)


def _assembly_as_call(match):
    indent, instruction, operands, constraints = match.groups()
    name = "_".join([*instruction.split("."), *re.findall(r"%%(\w+)", operands)])
    arguments = re.findall(r'"[=+]?\w"\s*\((.*?)\)', constraints)
    return f"{indent}_ptx_{name}({', '.join(arguments)});"


def _from_source(source):
    source = _ASSEMBLY.sub(_assembly_as_call, source)
    source = _VOLATILE_LOAD.sub("return _machine->yield(), ", source)  # the thread may be spinning
    source = _DYNAMIC_SHARED.sub(r'\1extern \2 asm("_dynamic_shared");', source)
    source = re.sub(r"\bstatic\s+__shared__", "__shared__", source)
    spaces = re.findall(r"^namespace (\w+) \{", _STRING.sub("", source), re.MULTILINE)
    return ['#include "device.h"', source, *(f"using namespace {name};" for name in spaces)]


def host_build(source, options, facts):
    """The build of CUDA C fails if a parameter's size differs between the host and the cubin.

    With STANDIN_PTX=1, the PTX that NVRTC makes of it is built instead, and with
    STANDIN_PTX=count it has counters too. A source that is PTX already is always built as that.
    """
    headers = [HERE / "device.h", HERE / "module.h", HERE / "tensor.h"]
    mode, is_ptx = os.environ.get("STANDIN_PTX"), re.search(r"^\.target sm_", source, re.MULTILINE)
    if from_ptx := bool(is_ptx) or mode in ("1", "count"):
        if not is_ptx:
            source = _compile_ptx(source, f"sm_{facts.architecture}", tuple(options))
        lines = [ptx.translate(source, counts=mode == "count")]
        headers.append(HERE / "ptx.h")
    else:
        lines = _from_source(source)
    rows = []
    for number, (symbol, kernel) in enumerate(facts.kernels.items()):
        offsets, sizes = ([str(pair[i]) for pair in kernel.parameters] for i in (0, 1))
        if from_ptx:
            listed = "".join(f"{{{size}, 0}}, " for size in sizes)
            lines.append(f"static const standin::Parameter _sizes{number}[] = {{{listed}{{}}}};")
            run = f"ptx_{symbol}, _sizes{number}"
        else:
            mangled = re.match(r"_Z(\d+)(.*)", symbol)
            entry = f"_Entry<{mangled[2][: int(mangled[1])] if mangled else symbol}>"
            lines.append(f"static_assert({entry}::has_sizes<{', '.join(sizes)}>);")
            run = f"{entry}::run<{', '.join(map(str, range(len(sizes))))}>, {entry}::parameters"
        lines.append(f"static const int _offsets{number}[] = {{{', '.join([*offsets, '0'])}}};")
        limits = f"{len(sizes)}, {kernel.max_threads}, {kernel.registers}, {kernel.shared_bytes}"
        rows.append(f'{{"{symbol}", {run}, _offsets{number}, {limits}, {kernel.instructions}}}, ')
    variables = "".join(f'{{"{name}", {size}}}, ' for name, size in facts.variables.items())
    lines += [
        f"static const standin::Kernel _kernels[] = {{{''.join(rows)}{{}}}};",
        f"static const standin::Variable _variables[] = {{{variables}{{}}}};",
        "standin::Image _image = {&_machine, __start_standin_shared, __stop_standin_shared,",
        "                         _dynamic_shared, _kernels, _variables};",
    ]
    flags = [*_FLAGS.split(), *(option for option in options if option.startswith(("-D", "-I")))]
    flags += ["-lgcc"] * from_ptx  # for division in 128 bits
    return compile_shared("kernel.so", "\n".join(lines), flags, headers)
