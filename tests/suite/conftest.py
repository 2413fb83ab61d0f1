"""Every kernel of the suite also goes through the real NVRTC for a second architecture."""

import pytest

from tests.support.nvrtc import compile_silently


@pytest.fixture(autouse=True)
def _compile_for_sm_80_too(request, monkeypatch):
    """The stand-in is an sm_90, so loading a kernel there covers that one."""
    case = getattr(request.node, "callspec", None)
    if case and "standin" in (case.params.get("device"), case.params.get("cuda_device")):
        from clcuda.api.backends.cuda import compiler

        cubin = compiler.cubin

        def both(source, arch, options=()):
            compile_silently(source, "sm_80", *options)
            return cubin(source, arch, options)

        monkeypatch.setattr(compiler, "cubin", both)
