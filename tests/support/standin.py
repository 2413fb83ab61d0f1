"""The stand-in driver for tests: its controls, subprocesses on it, and further stand-ins."""

import ctypes
import gc
import os
from collections import Counter
from pathlib import Path

import pytest

from tests.standin import loader, toolchain

UNKNOWN_ERROR = 999


def _or_skip(build, *arguments):
    try:
        return build(*arguments)
    except toolchain.Unavailable as error:
        pytest.skip(f"the stand-in driver cannot be built: {error}")


class Standin:
    """The controls. Counts are Counters, and start from zero in each test."""

    def __init__(self):
        self._library = _or_skip(loader.load)

    def _counts(self, group):
        rows = (line.split() for line in self._library.standin_counts().decode().splitlines())
        return +Counter({row[-2]: int(row[-1]) for row in rows if row[0] == group})

    @property
    def calls(self):
        """By function, with no `_v2`: `calls["cuMemAlloc"]`."""
        return self._counts("call")

    @property
    def copies(self):
        """By "host_to_device", "device_to_host", "device_to_device" and "peer"."""
        return self._counts("copies")

    @property
    def copied_bytes(self):
        return self._counts("bytes")

    @property
    def live(self):
        """By "device_memory", "pinned_memory", "managed_memory", "registered_memory", "streams",
        "events", "modules", "graphs" and "contexts"."""
        return self._counts("live")

    @property
    def work(self):
        """What has run: "launches", "warps", "barriers", "memsets", "memset_bytes" and "waits".

        With STANDIN_PTX=count, also what `driver/counters.cpp` counts, and "instructions".
        """
        return self._counts("work")

    @property
    def kernels(self):
        """Launches by "name/registers/SASS instructions"."""
        return self._counts("kernels")

    @property
    def injected(self):
        """How many of the failures that were asked for have happened."""
        return self._counts("injected").total()

    def leaks(self):
        """What outlives a collection and an emptying of the pools, bar contexts and modules, and
        the two allocations in which a context's kernels record a failure."""
        from clcuda.api.devices import registry

        gc.collect()
        lasting = Counter()
        for device in list(registry._devices.values()):
            device.trim()
            if hasattr(device, "_failures") and device._failures._addresses:
                lasting.update(("device_memory", "pinned_memory"))
        live = Counter({k: n for k, n in self.live.items() if k not in ("contexts", "modules")})
        return live - lasting

    def reset_counts(self):
        self._library.standin_reset_counts()

    def fail(self, function=None, *, nth=1, code=UNKNOWN_ERROR, sticky=False):
        """Make the `nth` call from now of `function`, or of any function, give `code`.

        After a sticky failure, each context gives that code until it is destroyed.
        """
        self._library.standin_fail((function or "").encode(), nth, code, sticky)

    def cancel_failures(self):
        self._library.standin_cancel_failures()

    def configure(self, **settings):
        """Change device_count, architecture, driver_version, capacity, peer_access or gl_interop.

        The product reads most of them when it opens a device: see `restart`.
        """
        for name, value in settings.items():
            assert name in loader.DEFAULTS, name
            self._library.standin_set(name.encode(), value)

    def restart(self, **settings):
        """Close every device and start afresh. Enter `cu.device("cuda:0")` again afterwards."""
        from clcuda.api.devices import registry

        self.cancel_failures()
        try:
            registry._forget()
        finally:
            self._library.standin_destroy_contexts()
            self.configure(**loader.DEFAULTS | settings)
            self.reset_counts()

    def peek(self, address, size):
        """The bytes at a device pointer as they are now, with no synchronisation."""
        view = self._library.standin_translate(address, size)
        assert view, "no live allocation of the current context holds these bytes"
        return ctypes.string_at(view, size)


def is_standin(device):
    """Whether `device` is the stand-in's, as "the GPU" is in a rehearsal of the GPU tests."""
    return getattr(device, "model", "").startswith("Stand-in")


def standin_environment(device="cuda:0", **settings):
    """The environment for a Python subprocess on the stand-in; `settings` are as in `configure`."""
    _or_skip(toolchain.driver_library)
    paths = [str(toolchain.HERE / "site"), os.environ.get("PYTHONPATH")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}
    environment |= {f"STANDIN_{name.upper()}": str(int(n)) for name, n in settings.items()}
    environment.pop("CLCUDA_DEVICE", None)
    return environment | ({"CLCUDA_DEVICE": device} if device else {})


def build_library(soname, sources, include_dirs=(), flags=()):
    """The path of a stand-in for another library, built from C++ files.

    They may include cuda.h and "standin.h", and call the stand-in driver.
    """
    from clcuda.api.backends.cuda.toolchains import header_folders

    driver = _or_skip(toolchain.driver_library)
    sources = [Path(source).resolve() for source in sources]
    text = "".join(f'#include "{source}"\n' for source in sources)
    headers = sorted({header for source in sources for header in source.parent.glob("*.h")})
    includes = [f"-I{folder}" for folder in (*include_dirs, *header_folders())]
    links = [str(driver), f"-Wl,-soname,{soname}", f"-Wl,-rpath,{driver.parent}", "-Wl,-Bsymbolic"]
    return toolchain.compile_shared(soname, text, [*includes, *flags, *links], sources + headers)
