"""A kernel file gives the same text however it was saved."""

import codecs

import pytest

from clcuda.api.program.definitions import file_text

TEXT = "; café\n(a\n  b)\n"


@pytest.mark.parametrize(
    "data",
    [
        *(TEXT.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-32", "latin-1")),
        codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
        TEXT.replace("\n", "\r\n").encode("cp1252") + b"\x1a",
        TEXT.replace("\n", "\r").encode(),
    ],
)
def test_files_in_any_usual_encoding(tmp_path, data):
    (path := tmp_path / "k.lisp").write_bytes(data)
    assert file_text(path, False).text == TEXT
