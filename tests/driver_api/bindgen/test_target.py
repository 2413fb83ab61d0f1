"""Headers are read as this system's own compiler would read them, with no compiler to ask."""

import ctypes
import platform
import sys

import pytest

from clcuda.driver_api.bindgen import generate


def test_basic_types_have_this_systems_sizes(bind_text):
    ffi = bind_text("#include <stddef.h>\ntypedef struct { long a; wchar_t b; size_t c; } s;").ffi
    kinds = ctypes.c_long, ctypes.c_wchar, ctypes.c_size_t
    sizes = [ffi.sizeof(field.type) for _, field in ffi.typeof("s").fields]
    assert sizes == [ctypes.sizeof(kind) for kind in kinds]


def test_a_written_module_refuses_another_system(tmp_path, monkeypatch):
    (tmp_path / "api.h").write_text("struct s { long a; };")
    source, module = generate(tmp_path / "api.h", "c")[0], {"__name__": "api"}
    exec(source, module)
    assert module["ffi"].sizeof("struct s") == ctypes.sizeof(ctypes.c_long)
    monkeypatch.setattr(platform, "machine", lambda: "riscv64")
    with pytest.raises(ImportError, match=r"riscv64.*write it again"):
        exec(source, module)


def test_bit_fields_are_laid_out_as_here_or_skipped(bind_text):
    binding = bind_text("struct s { char a : 3; int b : 4; };")
    if sys.platform == "win32":  # Microsoft starts a new word where the type's size changes
        assert "struct s" in binding.skipped
    else:
        assert binding.ffi.sizeof("struct s") == 4


def test_microsofts_integers_are_known_where_a_header_expects_them(bind_text):
    header = """
    #ifdef _WIN32
    typedef unsigned __int64 wide;
    #else
    typedef unsigned long long wide;
    #endif
    """
    assert int(bind_text(header).ffi.cast("wide", -1)) == 2**64 - 1
