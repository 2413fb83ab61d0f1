"""Faulty, oddly saved and runaway headers."""

import contextlib
import random
import re

import pytest

from clcuda.driver_api.bindgen import BindError, bind


def doubling(name, first, step, count=60):
    rows = (f"#define {name}{n + 1} {step.replace('@', f'{name}{n}')}\n" for n in range(count))
    return f"#define {name}0 {first}\n" + "".join(rows)


FAULTS = {
    "syntax": ("int a;\n\nint f(int x y);", r"api\.h:3: syntax error near y"),
    "unknown type": ("/* a\n b */ widget make(void);", r"api\.h:2: syntax error.*widget make"),
    "unfinished": ("int a;\nstruct s { int x;", r"api\.h:2: .*never finished"),
    "comment": ("int a;\n/* open", r"api\.h:2: this comment is never closed"),
    "if": ("\n#if 1\nint a;", r"api\.h:2: this #if has no #endif"),
    "endif": ("#endif", r"api\.h:1: #endif without #if"),
    "condition": ("#if 1 / 0\n#endif", r"api\.h:1: .*divides by zero"),
    "error": ("#define A \\\n 1\n#error too old", r"api\.h:3: #error too old"),
    "include": ("\n#include <gone/it.h>", r"api\.h:2: the include gone/it\.h .*/usr/include"),
    "device": ('#include "/dev/zero"', "was not found"),
    "arguments": ("#define F(a) a\nint F(x, y);", r"api\.h:2: the macro F takes 1"),
    "twice": (
        "struct s { int a; };\nstruct s { char a; };",
        r"api\.h:2: struct s is defined twice",
    ),
    "retyped": ("typedef int t;\ntypedef short t;", r"api\.h:2: t is already another type"),
    "binary": (b"\x7fELF\0\0", "binary file"),
    "class": ("\nclass A { public: int f(); };", r"api\.h:2: this is C\+\+"),
    "namespace": ("namespace n { int f(); }", r"api\.h:1: this is C\+\+"),
    "template": ("template <typename T> T f(T x) { return x; }", r"this is C\+\+"),
    "linkage": ('extern "C" {\nint f(void);\n}', r"this is C\+\+"),
    "reference": ("void f(int &x);", r"this is C\+\+"),
    "library": ("#include <vector>", r"looks like C\+\+"),
    "self include": ('#include "api.h"\n#include "api.h"', r"does api\.h include itself"),
    "macro bomb": (doubling("A", "x", "@ @") + "int A60;", r"api\.h:62: .*past the limit"),
    "empty bomb": (doubling("A", "", "@ @") + "#if A60\n#endif", "past the limit"),
    "paste bomb": (
        "#define P(x) x##x\n#define Q(x) P(x)\n" + doubling("A", "x", "Q(@)", 40) + "int A40;",
        "past the limit",
    ),
    "nested calls": ("#define F(x) x\nint " + "F(" * 200 + "a" + ")" * 200 + ";", "nest more"),
    "brackets": ("int " + "(" * 5000 + "a" + ")" * 5000 + ";", "nests too deeply"),
    "stars": ("int " + "*" * 3000 + "a;", "nests too deeply"),
    "type names": ("char a[" + "sizeof(char[" * 30 + "1" + "])" * 30 + "];", "nests too deeply"),
}


@pytest.fixture
def small_budget(monkeypatch):
    monkeypatch.setattr("clcuda.driver_api.bindgen.preprocess.MAX_STEPS", 60_000)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_with_its_place(bind_text, small_budget, fault):
    text, message = FAULTS[fault]
    with pytest.raises(BindError, match=message):
        bind_text(text)


def test_includes_that_double_are_refused(bind_text, small_budget, tmp_path):
    for n in range(40):
        (tmp_path / f"{n}.h").write_text(f'#include "{n + 1}.h"\n' * 2 * (n < 39))
    with pytest.raises(BindError, match="past the limit"):
        bind_text('#include "0.h"')


def test_runaway_constants_and_types_are_skipped_and_the_rest_is_bound(bind_text):
    text = "#define LOOP (POOL + 1)\n#define POOL (LOOP + 1)\n#define SHIFT (1 << 99999999999)\n"
    text += doubling("A", "1", "(@ + @)", 20) + "typedef int t0; union u0 { int a; };\n"
    for n in range(60):
        text += f"typedef void (*t{n + 1})(t{n}, t{n}); union u{n + 1} {{ union u{n} a, b; }};\n"
    binding = bind_text(text + "void f(union u40 u); typedef char vast[1L << 40][1L << 40];")
    assert {"LOOP", "SHIFT", "A20", "union u60", "vast"} <= set(binding.skipped)
    assert any("more than 400 parts" in reason for reason in binding.skipped.values())
    assert binding.lib.A4 == 16 and "f" in binding.functions


def test_a_missing_header_or_library_names_the_places_searched(tmp_path):
    message = rf"gone\.h was not found; searched .*{re.escape(str(tmp_path))}"
    with pytest.raises(BindError, match=message):
        bind("gone.h", "c", [tmp_path])
    with pytest.raises(BindError, match="is a folder"):
        bind(tmp_path, "c")
    (tmp_path / "api.h").write_text("int f(void);\n#define N 1")
    lib = bind(tmp_path / "api.h", "no_such_library").lib
    assert lib.N == 1
    with pytest.raises(OSError, match=r"library search path.*no_such_library\.(so|dll|dylib)"):
        lib.f()


CLEAN = """// Größe
#define N (1 + \\
    2)
#if N > 2 && defined(N)
typedef struct s { int a[N]; unsigned b : 3; union { char c; } __attribute__((packed)); } t;
#endif
enum e { A = sizeof(t), B };
int f(t *p, void (*g)(enum e), ...);
"""


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("latin-1"),
        CLEAN.replace("\n", "\r\n").encode() + b"\x1a",
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("\n", " \t\n").replace("#", "\f # ").rstrip().encode(),
    ],
    ids=["bom", "utf-16", "latin-1", "dos", "cr", "spaces"],
)
def test_the_way_a_header_was_saved_does_not_matter(bind_text, saved):
    binding = bind_text(saved)
    assert (dir(binding.lib), binding.lib.B) == (["A", "B", "N", "f"], 17)


def test_a_string_keeps_its_bytes_in_any_code_page(bind_text):
    assert bind_text(b'#define NAME "Jos\xe9"\n').lib.NAME == b"Jos\xe9"


def mutated(rng, text):
    words = re.findall(r"\w+|\n|\S", text)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(words))
        words[at : at + rng.randint(0, 1)] = rng.sample(words, rng.randint(0, 1))
    return " ".join(words).replace("& &", "&&").replace(". . .", "...").replace("/ /", "//")


def test_a_mangled_header_is_bound_or_refused_with_our_own_error(bind_text):
    rng, bound = random.Random(1), 0
    for _ in range(150):
        with contextlib.suppress(BindError):
            bound += bool(bind_text(mutated(rng, CLEAN)))
    assert 5 < bound < 150
