"""What we say that a C compiler defines and has, against GCC itself."""

import re
import shutil
import subprocess

import pytest

from clcuda.driver_api.bindgen import BindError, builtin_headers, features, predefined, target
from tests.driver_api.c_compiler import confirm


def run(compiler, text, *flags):
    command = [compiler, "-fPIC", "-w", *flags, "-x", "c", "-"]
    done = subprocess.run(command, input=text, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr[:3000]
    return done.stdout


def gcc_12(machine):
    compiler = f"{machine}-linux-gnu-gcc"
    if not shutil.which(compiler) or run(compiler, "__GNUC__", "-E", "-P").strip() != "12":
        pytest.skip(f"{compiler} is not GCC 12, or is not installed")
    return compiler


def macros(text):
    return {name: (f, body) for name, f, body in re.findall(r"#define (\w+)(\S*) ?(.*)", text)}


def assert_same_meaning(compiler, ours, theirs, before=""):
    """Have the compiler compare each body of ours with its own macro, in type and in value."""
    claims = []
    for name, (parameters, body) in ours.items():
        if name.endswith("_C"):
            name, body = f"{name}(1)", body.replace("c", "1").replace(" ## ", "")
        elif parameters or body == theirs[name][1] or name in predefined.PLAIN_NAMES:
            continue
        claim = f"__builtin_types_compatible_p(__typeof__({name}), __typeof__({body}))"
        claim += "" if name.endswith("_TYPE__") else f" && ({name}) == ({body})"
        claims.append(f'_Static_assert({claim}, "{name}");\n')
    run(compiler, before + "".join(claims), "-fsyntax-only")


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_the_predefined_macros_are_those_of_gcc(machine):
    compiler = gcc_12(machine)
    ours = macros(predefined.predefined("linux", machine))
    theirs = macros(run(compiler, "", "-dM", "-E", "-nostdinc"))
    assert sorted(ours) == sorted(theirs)
    for release in ("__VERSION__", "__GNUC_MINOR__", "__GNUC_PATCHLEVEL__", "__GXX_ABI_VERSION"):
        del ours[release]
    assert_same_meaning(compiler, ours, theirs)


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
@pytest.mark.parametrize("system", ["darwin", "win32"])
def test_elsewhere_a_macro_that_we_lack_is_known_to_be_unknown(system, machine):
    lacking = macros(predefined.predefined("linux", machine)).keys()
    lacking -= macros(predefined.predefined(system, machine)).keys()
    pattern = predefined.unknown_macros(system, machine)
    silent = {name for name in lacking if not re.fullmatch(pattern, name)}
    assert not {n for n in silent if not re.search("linux|unix|ELF|MODEL|model|CHAR|SPECULA", n)}


@pytest.mark.parametrize(
    "name", ["stddef", "stdarg", "stdbool", "stdalign", "stdatomic", "iso646", "float", "stdint"]
)
def test_built_in_headers_define_what_gcc_s_do(name):
    compiler, include = gcc_12(target.MACHINE), f"#include <{name}.h>\n"
    header = (builtin_headers.COMPILER_HEADERS | builtin_headers.FALLBACK_HEADERS)[f"{name}.h"]
    ours, theirs = macros(header.text), macros(run(compiler, include, "-dM", "-E"))
    public = {n for n in theirs if n[0] != "_" and n not in predefined.PLAIN_NAMES}
    assert not {n for n in public - set(ours) if not re.fullmatch(header.unknown, n)}
    assert set(ours) <= set(theirs)
    numbers = {n: row for n, row in ours.items() if n.isupper() and row[1] and not row[0]}
    numbers = {n: row for n, row in numbers.items() if n not in ("NULL", "ATOMIC_FLAG_INIT")}
    assert_same_meaning(compiler, numbers, theirs, include)


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_feature_tests_are_answered_as_gcc_does(machine):
    attributes = {*features.GNU_ATTRIBUTES, *features.STANDARD_ATTRIBUTES}
    attributes = attributes.union(*features.MACHINE_ATTRIBUTES.values())
    attributes |= {"counted_by", "flag_enum", "enum_extensibility", "ext_vector_type", "dllimport"}
    spellings = ("{}", "__{}__", "gnu::{}", "clang::{}")
    tests = [test for test in features.TESTS if test != "__has_builtin"]
    asked = [(t, s.format(name)) for t in tests for s in spellings for name in attributes]
    asked += [("__has_builtin", n) for n in features.BUILTINS | features.OTHER_COMPILERS_BUILTINS]
    text = "".join(f"{test}({name})\n" for test, name in asked)
    theirs = dict(zip(asked, map(int, run(gcc_12(machine), text, "-E", "-P").split()), strict=True))
    assert {key: features.answer(*key, "linux", machine) for key in asked} == theirs


CONDITIONS = [
    "defined __SSE2__", "defined __AVX__", "defined __ARM_NEON", "__LDBL_MANT_DIG__ > 53",
    "LDBL_MANT_DIG > 53", "linux && defined(unix)", "defined __STDC_IEC_559__", "HAS_B",
    "defined __COUNTER__", "defined va_copy", "ATOMIC_INT_LOCK_FREE == 2", "not 0 and 1",
    "__has_builtin(__builtin_expect)", "__has_builtin(__builtin_assume)", "HAS(packed)",
    "__has_attribute(counted_by)", "__has_attribute(PACKED)", "__has_c_attribute(nodiscard) > 1",
    "defined(__has_include) && __has_include(<iso646.h>)", "0 && __has_builtin(__builtin_rare)",
    "UINTPTR_MAX > 0xffffffff", "defined INT_LEAST8_MIN",
]  # fmt: skip


@pytest.mark.parametrize("libc_headers", [True, False])
def test_members_under_conditions_are_laid_out_as_gcc_does(
    bind_text, tmp_path, monkeypatch, libc_headers
):
    gcc_12(target.MACHINE)
    conditions = CONDITIONS
    if not libc_headers:
        monkeypatch.setattr(target, "system_include_dirs", list)
        conditions = [text for text in conditions if "IEC" not in text]
    names = ("float", "stdarg", "stdatomic", "stdint", "iso646")
    header = "".join(f"#include <{name}.h>\n" for name in names)
    header += """
    #define B 0
    #define HAS_B defined(B)
    #define HAS(x) __has_attribute(x)
    #define PACKED packed
    #define PASTE(a, b) a##b
    #define PAD(n) char PASTE(pad, n)
    struct widest { char room[__BIGGEST_ALIGNMENT__]; PAD(__COUNTER__); PAD(__COUNTER__); };
    """
    for number, text in enumerate(conditions):
        header += f"struct s{number} {{\n#if {text}\nint first;\n#endif\nchar last; }};\n"
    binding = bind_text(header)
    assert not [name for name in binding.skipped if name.startswith("struct")]
    assert confirm(binding, [tmp_path / "api.h"], tmp_path) > 4 * len(conditions)


def test_a_member_may_be_named_unix(bind_text):
    assert bind_text("struct stamp { long unix; };").ffi.offsetof("struct stamp", "unix") == 0


RARE = "__has_builtin(__builtin_rare)"


def test_a_layout_that_depends_on_an_unknown_answer_is_refused_by_name(bind_text):
    header = f"struct s {{\n#if {RARE}\nint a;\n#endif\nchar b; }};"
    with pytest.raises(BindError, match=rf"api\.h:2: types .*{re.escape(RARE)}.*defines="):
        bind_text(header)
    sizes = [bind_text(header, defines={RARE: n}).ffi.sizeof("struct s") for n in (0, 1)]
    assert sizes == [1, 8]
    with pytest.raises(BindError, match="depend on __AVX__"):
        bind_text('#pragma GCC target("avx2")\n' + header.replace(RARE, "__AVX__"))


def test_unknown_answers_are_tried_together(bind_text):
    header = f"#if {RARE}\n#define A\n#endif\n#if __has_builtin(other)\n#define B\n#endif\n"
    with pytest.raises(BindError, match="types or functions depend on"):
        bind_text(header + "#if defined A && defined B\nint f(void);\n#endif")
    many = "".join(f"#if __has_builtin(b{n})\n#endif\n" for n in range(40))
    with pytest.raises(BindError, match=r"too many conditions .*__has_builtin\(b39\)"):
        bind_text(many)
    with pytest.raises(BindError, match=r"#error old\n.*may come from __has_builtin"):
        bind_text(f"#if !{RARE}\n#error old\n#endif")


def test_what_does_not_depend_on_an_unknown_answer_is_bound(bind_text):
    binding = bind_text(
        f"#if {RARE}\n#define HAVE 1\n#define ONLY 1\n#define SAME 2\n"
        "#else\n#define HAVE 0\n#define SAME 2\n#endif\nint f(void);"
    )
    assert dir(binding.lib) == ["SAME", "f"]
    assert RARE in binding.skipped["HAVE"] and RARE in binding.skipped["ONLY"]


def test_without_libc_s_headers_its_macros_are_not_taken_to_be_absent(bind_text, monkeypatch):
    monkeypatch.setattr(target, "system_include_dirs", list)
    header = "#include <limits.h>\n#ifndef PATH_MAX\n#define PATH_MAX 99\n#endif\n"
    header += "struct s { char path[PATH_MAX]; };"
    with pytest.raises(BindError, match=r"api\.h:2: .*PATH_MAX"):
        bind_text(header)
    assert bind_text(header, defines={"PATH_MAX": 4096}).ffi.sizeof("struct s") == 4096
    assert bind_text("#undef PATH_MAX\n" + header).ffi.sizeof("struct s") == 99
