"""What a header declares can be called, and the C compiler confirms its layouts."""

import random
import re
import subprocess
import sys

import pytest

from clcuda.driver_api.bindgen import generate, target
from tests.driver_api.c_compiler import confirm


def test_a_macro_that_renames_a_function_is_followed(bind_text):
    header = "int f(void);\n#define f f_v2\nint f(void);\nint f_v3(void);"
    code = "int f(void) { return 1; } int f_v2(void) { return 2; } int f_v3(void) { return 3; }"
    header += "\n#pragma redefine_extname h f_v3\nint h(void);"
    binding = bind_text(header + '\nint g(void) __asm__("" "f_v3");', code)
    assert binding.lib.h() == 3
    assert (binding.lib.f(), binding.lib.f_v3(), binding.lib.g()) == (2, 3, 3)
    assert binding.functions["f"].symbol == "f_v2"


def test_a_macro_that_only_forwards_its_arguments_renames_too(bind_text):
    header = """
    int f(int, int), f_v2(int, int), g(int, int);
    #define f(a, b) (f_v2((a), (b)))
    #define g(a, b) ((a) ? (g)(a, b) : 0)
    #define swapped(a, b) f_v2(b, a)
    """
    binding = bind_text(header)
    assert [binding.functions[name].symbol for name in "fg"] == ["f_v2", "g"]
    assert list(binding.skipped) == ["swapped"]


def test_a_char_then_an_unnamed_union(bind_text):
    ffi = bind_text("struct s { char c; union { int i; double d; }; };").ffi
    assert ffi.sizeof("struct s") == 16
    assert ffi.offsetof("struct s", "i") == ffi.offsetof("struct s", "d") == 8


@pytest.mark.parametrize("libc_headers", [True, False])
def test_libc_is_not_bound(bind_text, monkeypatch, libc_headers):
    if not libc_headers:
        monkeypatch.setattr("clcuda.driver_api.bindgen.target.system_include_dirs", list)
    includes = "".join(f"#include <{name}.h>\n" for name in ("stddef", "stdint", "stdio", "limits"))
    binding = bind_text(includes + "size_t f(uint64_t n, FILE *out, char s[static 3]);")
    assert dir(binding.lib) == ["f"] and not binding.skipped
    assert binding.ffi.list_types()[0] in ([], ["FILE"])
    parameters = (("n", "uint64_t"), ("out", "FILE *"), ("s", "char *"))
    assert binding.functions["f"] == ("f", "size_t", parameters, False)


def test_calls_callbacks_and_variables(bind_text):
    header = """
    #include <stdarg.h>
    #include <stdbool.h>
    typedef struct counter *counter_t;
    typedef enum { RED, BLUE = 5 } colour;
    typedef int visit(int item, void *context);
    extern int total; extern const char version[];
    __attribute__((visibility("default"))) extern long sum(int count, ...) __attribute__((pure));
    int each(visit f, const int items[], int count, void *__restrict context);
    int (*pick(bool negate))(int);
    counter_t counter(void);
    colour next(colour c), lambda(void);
    void absent(va_list arguments);
    static inline int twice(int x) { return ({ 2 * x; }); }
    """
    code = """HEADER
    int total = 7; const char version[] = "1.2";
    long sum(int n, ...) {
        va_list a; va_start(a, n); long s = total; while (n--) s += va_arg(a, long); return s;
    }
    int each(visit f, const int *v, int n, void *c) {
        return n ? f(*v, c) + each(f, v + 1, n - 1, c) : 0;
    }
    static int minus(int x) { return -x; }
    int (*pick(bool negate))(int) { return negate ? minus : 0; }
    counter_t counter(void) { return (counter_t)&total; }
    colour next(colour c) { return c + 5; }
    """
    binding = bind_text(header, code)
    ffi, lib = binding.ffi, binding.lib
    lib.total += 3
    assert lib.sum(2, ffi.cast("long", 2**40), ffi.cast("long", 1)) == 2**40 + 11
    assert lib.each(ffi.callback("visit *", lambda x, _: x * x), [1, 2, 3], 3, ffi.NULL) == 14
    assert lib.pick(True)(4) == -4
    assert ffi.cast("int *", lib.counter())[0] == 10
    assert ffi.string(ffi.cast("colour", lib.next(lib.RED))) == "BLUE"
    assert ffi.string(lib.version) == b"1.2"
    with pytest.raises(AttributeError, match=r"libapi\.so does not export absent"):
        lib.absent(ffi.NULL)
    with pytest.raises(AttributeError, match="twice was skipped: it is defined in the header"):
        lib.twice(1)
    with pytest.raises(AttributeError, match="not a variable"):
        lib.RED = 1


BY_VALUE = {
    "plain": ("struct { char c; double a; float b; }", {"c": b"x", "a": 1.5, "b": 2.5}),
    "tagged": ("struct { int b; union { int a; char c[4]; }; }", {"a": 3, "b": 4}),
    "either": ("union { double x; struct { int a; float b; }; }", {"a": 3, "b": 0.5}),
    "bits": ("struct { unsigned a : 3, b : 9; }", {"a": 5, "b": 300}),
    "pair": ("struct __attribute__((aligned(8))) { float a, b; }", {"a": 1.5, "b": 2.5}),
    "wide": ("struct __attribute__((aligned(16))) { double a, b; }", {"a": 1.5, "b": 2.5}),
    "large": ("struct { double a; union { long b; char c[40]; }; }", {"a": 1.5, "b": 2}),
}


def test_structs_that_libffi_lacks_pass_by_value(bind_text):
    header, code = "", "HEADER"
    for name, (definition, _) in BY_VALUE.items():
        header += f"typedef {definition} {name}; {name} add_{name}(int i, {name} v, double d);\n"
        code += f"{name} add_{name}(int i, {name} v, double d) {{ v.a += i; v.b += d; return v; }}"
    binding = bind_text(header, code)
    for name, (_, members) in BY_VALUE.items():
        value = binding.ffi.new(f"{name} *")
        for member, content in members.items():
            setattr(value, member, content)
        result = getattr(binding.lib, f"add_{name}")(1, value[0], 2.0)
        assert (result.a, result.b) == (members["a"] + 1, members["b"] + 2), name


def test_structs_that_refer_to_each_other_can_be_used_in_any_order(bind_text):
    """With these, cffi's precompiled tables raise an error or abort the process."""
    header = """
    struct node; struct list;
    typedef int (*hook)(struct node *);
    struct node { hook on_free; struct list *owner; };
    struct list { struct node head; hook on_add; };
    int run(hook h);
    """
    code = "HEADER int run(hook h) { return h(0); }"
    for first in ("hook", "struct node", "struct list"):
        binding = bind_text(header, code)
        binding.ffi.typeof(first)
        assert binding.ffi.sizeof("struct list") == 24 and not binding.skipped
        assert binding.lib.run(binding.ffi.callback("hook", lambda node: 6)) == 6


def test_an_opaque_struct_has_no_fields(tmp_path):
    """In a process of its own, since cffi 2 would abort it."""
    (tmp_path / "api.h").write_text("typedef struct s s_t; union u; struct t { s_t *p; };")
    script = (
        generate(tmp_path / "api.h", "c")[0]
        + """
assert ffi.typeof("s_t").fields is ffi.typeof("union u").fields is None
((name, field),) = ffi.typeof("struct t").fields
assert name == "p" and field.type.item.fields is None and "fields" in dir(field.type.item)
assert not hasattr(ffi.typeof("int"), "fields") and not hasattr(ffi.typeof("void"), "fields")
"""
    )
    subprocess.run([sys.executable, "-"], input=script, text=True, check=True)


def test_atomic_members_are_plain_members_of_the_same_layout(bind_text, tmp_path):
    header = """
    #include <stdatomic.h>
    struct counts {
        char c; atomic_int n; atomic_bool b; atomic_flag f; atomic_llong wide; atomic_uchar u;
        _Atomic(short) s, t; _Atomic(void *) p; int *_Atomic q; atomic_int_fast16_t fast;
        atomic_size_t size; _Atomic double d; memory_order order;
    };
    int bump(struct counts *counts);
    """
    code = "HEADER int bump(struct counts *c) { return atomic_fetch_add(&c->n, 2); }"
    binding = bind_text(header, code)
    assert not binding.skipped and confirm(binding, [tmp_path / "api.h"], tmp_path) > 30
    counts = binding.ffi.new("struct counts *", {"n": 5})
    assert (binding.lib.bump(counts), counts.n) == (5, 7)


@pytest.mark.skipif(target.MACHINE != "x86_64", reason="these are x86's headers")
def test_a_header_that_includes_intrinsics_is_bound(bind_text):
    binding = bind_text(
        """#include <emmintrin.h>
        #include <immintrin.h>
        static inline __m128i zero(void) { return _mm_setzero_si128(); }
        struct lanes { __m256 v; };
        __m128 by_value(__m128 v); void by_pointer(__m128d *v, __mmask16 mask, size_t n);"""
    )
    assert dir(binding.lib) == ["by_pointer"]
    assert "vector_size" in binding.skipped["by_value"] and "struct lanes" in binding.skipped


def test_attributes_and_pragmas_reach_the_right_type(bind_text, tmp_path):
    header = """
    #include <stdalign.h>
    #include <stdint.h>
    #define PACKED __attribute__((__packed__))
    #define BEGIN_PACK _Pragma("pack(push, 2)")
    struct PACKED before { char c; int i; struct { char d; int j; } inner; };
    typedef struct { char c; long l; } PACKED after;
    struct member { char c; int i PACKED; short s; };
    struct some { char a, b __attribute__((aligned(4))), c, *d __attribute__((packed)); };
    struct all { char c; alignas(8) char a, b; alignas(long) char d; };
    struct unnamed { char c; alignas(16) union { char u; short v; }; char e; };
    struct holder { char c; struct { char d; } __attribute__((aligned(8))); char e; };
    typedef int loose __attribute__((aligned(1)));
    struct uses_loose { char c; loose i; };
    BEGIN_PACK
    struct two { char c; double d; char tail[]; };
    #pragma pack(push, inner, 1)
    struct one { char c; struct two *p; };
    #pragma pack(pop, inner)
    union still_two { char c[3]; int i; };
    #pragma pack(pop)
    struct natural { char c; long double d; char rows[sizeof(after)][2 * 3]; };
    enum PACKED small { SMALL = 200 };
    enum big { BIG = 1ULL << 40, NEGATIVE = -1 };
    struct enums { enum small s; enum big b; enum small bit : 2; char sign : 3; uint8_t : 0; };
    """
    binding = bind_text(header)
    assert set(binding.skipped) == {"PACKED", "BEGIN_PACK", "loose", "enum small"}
    assert confirm(binding, [tmp_path / "api.h"], tmp_path) > 90


def test_what_cannot_be_exact_is_skipped_with_its_reason(bind_text):
    header = """
    typedef struct { _Alignas(64) char bytes[64]; } line;
    struct lines { line first; };
    typedef float four __attribute__((vector_size(16)));
    typedef int word __attribute__((mode(DI)));
    struct atomic { _Atomic struct { char c[4]; } n; };
    struct __attribute__((scalar_storage_order("big-endian"))) wire { int n; };
    enum broken { KNOWN = 1, UNKNOWN = __builtin_popcount(3), AFTER };
    struct __attribute__((packed)) odd { char c; int i; };
    void by_pointer(line *l, four *f), by_value(line l);
    void packed(struct odd o), choose(enum broken b);
    __int128 huge(void); double _Complex root(double x); __typeof__(1 + 1) guess(void);
    int windows(int) __attribute__((ms_abi));
    extern __thread int local;
    #define SQUARE(x) ((x) * (x))
    #define HERE __LINE__
    #define TWO 2
    #pragma pack(push, TWO)
    struct unsure { char c; int i; };
    #undef TWO
    """
    binding = bind_text(header)
    reasons = {
        "line": "size 64, alignment 64", "struct lines": "member first", "four": "vector_size",
        "word": "mode", "struct atomic": "_Atomic", "struct wire": "scalar_storage_order",
        "enum broken": "UNKNOWN", "UNKNOWN": "not a constant", "AFTER": "follows",
        "by_value": "by value", "packed": "by value", "choose": "UNKNOWN", "huge": "__int128",
        "root": "_Complex", "guess": "typeof", "windows": "ms_abi", "local": "thread-local",
        "SQUARE": "function-like", "HERE": "__LINE__", "struct unsure": "disagree",
    }  # fmt: skip
    assert set(binding.skipped) == set(reasons)
    for name, reason in reasons.items():
        assert reason in binding.skipped[name], name
    assert dir(binding.lib) == ["KNOWN", "by_pointer"]
    assert len(binding.declared) == 8
    for name in ("line", "struct lines", "four", "word", "struct atomic", "struct wire"):
        with pytest.raises(TypeError, match="unknown size"):
            binding.ffi.new(f"{name} *")


def random_records(rng, count):
    integers = {"char": 8, "unsigned short": 16, "int": 32, "unsigned long long": 64}
    types, names = [*integers, "float", "double", "void *", "long double"], iter(range(10**6))

    def attribute():
        choices = ["packed", f"aligned({rng.choice([1, 2, 4, 8, 16])})"]
        return f"__attribute__(({rng.choice(choices)}))" if rng.random() < 0.12 else ""

    def member(depth):
        name, roll = f"m{next(names)}", rng.random()
        if roll < 0.2:
            ctype, bits = rng.choice(list(integers.items()))
            width = rng.randint(0, bits)
            return f"{ctype} {name if width and roll > 0.04 else ''} : {width};"
        if roll < 0.32 and depth < 2:
            return f"{rng.choice(['struct', 'union'])} {body(depth + 1)} {rng.choice([name, ''])};"
        return f"{rng.choice(types)} {name}{rng.choice(['', '', '[3]'])} {attribute()};"

    def body(depth):
        return f"{{ {' '.join(member(depth) for _ in range(rng.randint(1, 4)))} }} {attribute()}"

    for number in range(count):
        name = f"{rng.choice(['struct', 'struct', 'union'])} r{number}"
        yield f"#pragma pack({rng.choice(['', '', '', '', 1, 2, 4])})\n{name} {body(0)};\n"
        if number % 50 == 0:
            types.append(name)


def test_random_records_are_laid_out_as_the_c_compiler_does(bind_text, tmp_path):
    binding = bind_text("".join(random_records(random.Random(1), 250)))
    assert len(binding.skipped) < 250 * 0.4
    assert confirm(binding, [tmp_path / "api.h"], tmp_path) > 1000


def test_random_records_arrive_whole_when_passed_by_value(bind_text):
    rng = random.Random(2)
    records = list(random_records(rng, 150))
    records += [
        "#pragma pack(1)\nunion r900 { long : 25; char c : 5; };\n#pragma pack()\n",
        "struct r901 { short s; char c : 7; union r900 misaligned; };",
        "struct r902 { long double only; };",
    ]
    names = [re.search(r"\w+ r\d+", record)[0] for record in records]
    header, code = "".join(records), "HEADER #include <string.h>\n"
    for number, name in enumerate(names):
        # Enough other arguments that some records find the registers used up.
        before = ["long"] * (number % 7) + ["double"] * (number % 10)
        parameters = [f"{ctype} a{i}" for i, ctype in enumerate(before)]
        parameters += [f"{name} v", "int after", "float last", f"{name} *copy"]
        echo = f"{name} echo{number}({', '.join(parameters)})"
        same = f"int same{number}({name} *a, {name} *b)"
        header += f"{echo}; {same};\n"
        code += f"""{echo} {{ if (after == 7 && last == 8) *copy = v; return v; }}
        {same} {{
            __builtin_clear_padding(a); __builtin_clear_padding(b); return !memcmp(a, b, sizeof *a);
        }}"""
    binding = bind_text(header, code)
    ffi, lib = binding.ffi, binding.lib
    bound = [number for number in range(len(names)) if f"echo{number}" in binding.functions]
    assert len(bound) > 50
    for number in bound:
        value, copy = (ffi.new(f"{names[number]} *") for _ in range(2))
        # The high bit of each byte is set, as a valid long double needs.
        ffi.buffer(value)[:] = bytes(rng.randrange(129, 200) for _ in range(ffi.sizeof(value[0])))
        before = [1] * (number % 7 + number % 10)
        result = getattr(lib, f"echo{number}")(*before, value[0], 7, 8, copy)
        same = getattr(lib, f"same{number}")
        assert same(value, copy) and same(value, ffi.addressof(result)), records[number]
