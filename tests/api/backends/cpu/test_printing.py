"""What a kernel prints reaches Python's standard output."""

import io
from contextlib import redirect_stdout

import clcuda.api as cu


def test_what_the_encoding_lacks_is_escaped():
    @cu.defkernel(device="cpu")
    def say(n: int):
        print("é λ", n)

    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "cp1252", newline="")) as stream:
        say(3)
    stream.flush()
    assert stream.buffer.getvalue() == b"\xe9 \\u03bb 3\n"
