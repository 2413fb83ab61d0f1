"""The options and the cache of `bind`, and the module that the command writes."""

import argparse
import ast
import os
import subprocess
import sys

import pytest

from clcuda.driver_api.bindgen import bind
from clcuda.tools import bindgen as command
from tests.driver_api.c_compiler import build_library


def test_defines_filters_and_supplied_includes(bind_text):
    binding = bind_text(
        "#include <gone.h>\n#ifdef WIDE\n#define A_SIZE SIZE\n#endif\nid a_f(), a_old(), b_f();",
        defines={"WIDE": None, "SIZE": 0},
        only=["a_*", "A_*"],
        exclude="*_old",
        include_texts={"gone.h": "typedef short id;"},
    )
    assert (dir(binding.lib), binding.declared) == (["A_SIZE", "a_f"], ("a_f",))
    assert binding.lib.A_SIZE == 0 and binding.ffi.sizeof(binding.functions["a_f"].result) == 2


def test_the_cache_is_used_until_an_include_changes_or_is_shadowed(tmp_path, monkeypatch):
    first, second = tmp_path / "first", tmp_path / "second"
    first.mkdir()
    second.mkdir()
    (tmp_path / "api.h").write_text("#include <n.h>")

    def value():
        return bind(tmp_path / "api.h", "c", [first, second]).lib.N

    for number, folder in enumerate((second, second, first)):
        (folder / "n.h").write_text(f"#define N {number}")
        assert value() == number
    monkeypatch.setattr("clcuda.driver_api.bindgen.reader.read", None)
    assert value() == 2


def run_command(*words):
    parser = argparse.ArgumentParser()
    command.add_arguments(parser)
    return command.run(parser.parse_args(list(map(str, words))))


HEADER = """
/* A secret comment. */
#include <extra.h>
#define GREETING "it's \\"quoted\\"\\n"
struct z { union { int b; }; struct { char a; } c; };
double scale(double value, int lambda, struct z *, ...);
static inline int helper(void) { return 12345; }
"""


def test_the_written_module_stands_alone_and_is_the_same_every_time(tmp_path):
    (tmp_path / "include").mkdir()
    (tmp_path / "include" / "extra.h").write_text("#define LEVEL (BASE + 1)")
    (tmp_path / "api.h").write_text(HEADER)
    library = build_library(tmp_path / "it's.so", "double scale(double v, int n) { return v * n; }")
    options = [tmp_path / "api.h", "--library", library, "-I", tmp_path / "include", "-DBASE=4"]
    assert run_command(*options, "-o", tmp_path / "api.py") == 0
    source, stub = (tmp_path / "api.py").read_text(), (tmp_path / "api.pyi").read_text()
    assert "secret" not in source + stub and "12345" not in source + stub
    methods = [node for node in ast.walk(ast.parse(stub)) if isinstance(node, ast.FunctionDef)]
    assert [ast.unparse(method.args) for method in methods] == [
        "self, value: float, lambda_: int, arg2: Any, /, *args: Any"
    ]
    script = f"""
import sys
from api import ffi, lib
assert (lib.scale(1.5, 2, ffi.NULL), lib.LEVEL) == (3.0, 5)
assert lib.GREETING == b'it\\'s "quoted"\\n'
assert not [name for name in sys.modules if name.startswith("clcuda")]
from clcuda.driver_api.bindgen import generate
print(generate("api.h", {str(library)!r}, ["include"], {{"BASE": 4}})[0], end="")
"""
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment)
    assert output.decode() == source


@pytest.mark.parametrize(
    ("text", "output", "message"),
    [
        ("int f(;", "new.py", "api.h:1: syntax error"),
        ("int f(void);", "mine.py", "was not written by this command"),
        ("int f(void);", "api.h", "must end in .py"),
        ("int f(void);", "gone/new.py", "cannot be written"),
    ],
)
def test_the_command_fails_with_a_message_and_changes_nothing(
    tmp_path, capsys, text, output, message
):
    files = {tmp_path / "api.h": text, tmp_path / "mine.py": "work = 1"}
    for path, content in files.items():
        path.write_text(content)
    assert run_command(tmp_path / "api.h", "--library", "c", "-o", tmp_path / output) == 1
    assert message in capsys.readouterr().err
    assert {path: path.read_text() for path in tmp_path.glob("*.*")} == files
