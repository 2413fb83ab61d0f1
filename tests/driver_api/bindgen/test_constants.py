"""Constants and the preprocessor, against the C compiler and against arbitrary input."""

import contextlib
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clcuda.driver_api.bindgen.constants import condition
from clcuda.driver_api.bindgen.errors import BindError, Unrepresentable
from clcuda.driver_api.bindgen.scope import Scope
from clcuda.driver_api.bindgen.tokens import Source, tokenize
from tests.driver_api.c_compiler import confirm
from tests.support.memory_cap import memory_cap

HEADER = r"""
#include <limits.h>
#include <float.h>
#include <stddef.h>
#include <stdint.h>
typedef struct stream *stream;
struct point { char tag; struct { int x, y; } at; };
enum { ALL = ~0, CAST = (unsigned char)300, SIZED = sizeof(struct point), NEXT };
enum flags { TOP = 1u << 31, BELOW = TOP >> 1 };
static const unsigned short NARROW = 70000;
#define VERSION(a, b) ((a) << 8 | (b))
#define STRING_(x) #x
#define STRING(x) STRING_(x)
#define JOIN(a, b) a ## b
#define FIRST(a, ...) a
#define COUNT_(a, b, c, n, ...) n
#define COUNT(...) COUNT_(0, ## __VA_ARGS__, 2, 1, 0)
#define PLUS(a, ...) (a __VA_OPT__(+ (__VA_ARGS__)))
#define APPLY(f) f
#define CURRENT VERSION(3, MINOR)
#define MINOR 14
#define NAME "lib" "-" STRING(MINOR) STRING_( a  + "q\n" )
#define ESCAPES "\1" "2\x41\u00e9 /* kept */ \"'''"
#define PASTED JOIN(0x, 1F) + JOIN(, 2) + JOIN(MIN, OR)
#define VARIADIC FIRST(4, 5) + 10 * COUNT(x, y) + PLUS(100) + PLUS(1000, 1000)
#define RESCANNED APPLY(VERSION)(1, 2)
#define SPLICED 1 + \
    2 /* over
    two lines */ + 4 // and the rest
#define PER_THREAD ((stream)0x2)
#define FAILED ((void *)-1)
#define NOTHING NULL
#define OFFSET offsetof(struct point, at.y) + sizeof(((struct point *)0)->at)
#define CHARACTERS 'a' + '\377' + 'ab' + L'x'
#define REALS 0.1f * 3 + 0x1.8p1 + 1e-3 + FLT_EPSILON
#define LIMITS UINT64_MAX / INT_MAX + UINT32_C(1) + LLONG_MIN / 7 + DBL_MAX / 1e300
#define GUARDED 1 ? 2 : 1 / 0
#define NEXT NEXT
#define KEPT 1
#pragma push_macro("KEPT")
#undef KEPT
#pragma pop_macro("KEPT")
#if -1 < 0u || defined NOPE || !defined(MINOR) || __has_include(<no/such.h>) || 0 && 1 / 0
#error this isn't read
#elif 1 << 40 && 0x80000000 > -1 && UNDEFINED == 0 && __has_include("stddef.h")
#define BRANCH 2
#else
#define BRANCH 3
#endif
"""


def test_constants_have_the_values_that_the_c_compiler_gives(bind_text, tmp_path):
    binding = bind_text(HEADER)
    assert set(binding.skipped.values()) == {"it is a function-like macro"}
    assert confirm(binding, [tmp_path / "api.h"], tmp_path) > 45
    assert (binding.lib.KEPT, binding.lib.BRANCH, binding.lib.NARROW) == (1, 2, 4464)
    assert binding.ffi.typeof(binding.lib.PER_THREAD) is binding.ffi.typeof("stream")


@pytest.mark.parametrize("libc_headers", [True, False])
def test_infinities_nans_and_values_after_a_call(bind_text, tmp_path, monkeypatch, libc_headers):
    if not libc_headers:
        monkeypatch.setattr("clcuda.driver_api.bindgen.target.system_include_dirs", list)
    values = {
        "BIG": "HUGE_VAL", "LOW": "-INFINITY", "WIDE": "HUGE_VALF", "OVER": "(1 / -0.0)",
        "UNSET": "NAN", "NONE": "(0.0/0.0)", "ORDERED": "(NAN == NAN)", "TINY": "(1 / HUGE_VAL)",
        "FLAG": "(check(), 0x2u)", "BOTH": "(check(), (void)0, FLAG | 4)",
    }  # fmt: skip
    refused = {"VERSION": "(1, 2, 3)", "CALL": "(0, check())", "PAYLOAD": '__builtin_nan("7")'}
    header = "#include <math.h>\nstatic int check(void) { return 0; }\n"
    binding = bind_text(
        header + "".join(f"#define {n} {v}\n" for n, v in (values | refused).items())
    )
    assert dir(binding.lib) == sorted(values)
    assert confirm(binding, [tmp_path / "api.h"], tmp_path) >= len(values)


NUMBERS = ["0", "1", "7", "31", "017", "3u", "5L", "2147483647", "2147483648", "0x80000000"]
NUMBERS += ["0xffffffffffffffff", "9ULL", "'a'", "2.5", "0.1f", "sizeof(short)"]
BINARY = "+ - * / % << >> & | ^ < >= == && ||".split()  # noqa: SIM905
UNARY = ["-", "~", "!", "+", "(char)", "(unsigned short)", "(unsigned)", "(long)", "(float)"]


def random_expression(rng, depth):
    roll = rng.random()
    if depth == 0 or roll < 0.1:
        return rng.choice(NUMBERS)
    a, b, c = (random_expression(rng, depth - 1) for _ in range(3))
    if roll < 0.35:
        return f"{rng.choice(UNARY)} ({a})"
    return f"({a} ? {b} : {c})" if roll < 0.45 else f"({a} {rng.choice(BINARY)} {b})"


def test_random_expressions_match_the_c_compiler(bind_text, tmp_path):
    rng = random.Random(1)
    binding = bind_text("".join(f"#define C{n} {random_expression(rng, 3)}\n" for n in range(800)))
    assert len(binding.skipped) < 400
    assert confirm(binding, [tmp_path / "api.h"], tmp_path, "-fwrapv") > 600


WORDS = [*NUMBERS, *BINARY, *UNARY, *"()()[]{}?:,.;#'\"\\", "sizeof", "_Alignof", "offsetof", "int"]
WORDS += ["struct", "enum", "void", "x", '"s"', "L'é'", "1e999", "08", "0x", "1.e", "9" * 5000]
WORDS += ["'\\x'", '"\\U99999999"', "''", "(void *)", "(int[2])", "(_Bool)", "(long double)", "->"]


@memory_cap()
@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(WORDS), max_size=9).map(" ".join) | st.text(max_size=20))
def test_any_text_gives_a_value_or_our_own_error(text):
    words = [token.text for token in tokenize(text, Source("fuzz.h", True), 1)]
    with contextlib.suppress(Unrepresentable, BindError):
        assert isinstance(Scope().evaluator.of_words(words).value, int | float | bytes)
    with contextlib.suppress(Unrepresentable):
        assert isinstance(condition(words), bool)
