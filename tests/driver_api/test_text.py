"""A file's encoding is found from its bytes, and UTF-8 is never taken for anything else."""

import subprocess
import sys

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from clcuda.driver_api.text import encoding_of

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


@pytest.mark.parametrize("encoding", UNICODE)
@pytest.mark.parametrize("text", ["1 2", "(é)\n", "; Привет, 变量\n(a b)\n"])
def test_unicode_with_and_without_a_mark(text, encoding):
    data = text.encode(encoding)
    assert data.decode(encoding_of(data, "latin-1")) == text


@settings(deadline=None, derandomize=True)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff")))
@example("# coding: latin-1\nλ")
@example("ID3,é")  # starts as an MP3 file does
@example("+/v8,a+AGE-,~{b~}")  # holds the escapes of UTF-7 and HZ
def test_utf8_is_never_misread(text):
    assert text.encode().decode(encoding_of(text.encode(), "latin-1")) == text


@pytest.mark.parametrize("encoding", UNICODE)
@pytest.mark.parametrize("cut", range(60, 92, 4))
def test_the_start_of_a_file_is_enough_wherever_it_is_cut(encoding, cut):
    text = "1,2,😀é\n" * 20
    data = text.encode(encoding)
    assert data.decode(encoding_of(data[:cut])) == text


@pytest.mark.parametrize("data", [b"\xe9", b"; \x80 \x93q\x94\r\n\x1a", "(мир)".encode("cp1251")])
def test_a_code_page_is_the_callers_choice(data):
    assert (encoding_of(data), encoding_of(data, "latin-1")) == ("utf-8", "latin-1")


def test_a_file_seen_before_does_not_load_the_detector():
    encoding_of(b"(a)")
    code = "from clcuda.driver_api.text import *; encoding_of(b'(a)'); import sys; "
    subprocess.run([sys.executable, "-c", code + "sys.exit('chardet' in sys.modules)"], check=True)
