"""Headers written by others: the C compiler confirms each binding, and libraries are called."""

import importlib.metadata
import lzma
import re
import zlib
from pathlib import Path

import pytest

from clcuda.driver_api.bindgen import bind
from tests.driver_api.c_compiler import confirm

pytestmark = pytest.mark.slow


@pytest.fixture
def debian(tmp_path):
    def debian(package, header, library):
        if not Path("/usr/include", header).exists():
            pytest.skip(f"the Debian package {package} is not installed")
        binding = bind(header, library)
        assert set(binding.declared) <= set(binding.functions)
        assert confirm(binding, [header], tmp_path) > 200
        return binding.ffi, binding.lib

    return debian


def test_zlib(debian):
    ffi, lib = debian("zlib1g-dev", "zlib.h", "z")
    data, packed = b"abc" * 1000, ffi.new("Bytef[200]")
    source = ffi.from_buffer("Bytef[]", data)
    stream = ffi.new("z_stream *", {"next_in": source, "avail_in": len(data)})
    stream.next_out, stream.avail_out = packed, len(packed)
    assert lib.deflateInit_(stream, 9, lib.ZLIB_VERSION, ffi.sizeof("z_stream")) == lib.Z_OK
    assert lib.deflate(stream, lib.Z_FINISH) == lib.Z_STREAM_END
    assert zlib.decompress(ffi.buffer(packed, stream.total_out)) == data
    assert lib.deflateEnd(stream) == lib.Z_OK


def test_sqlite(debian):
    ffi, lib = debian("libsqlite3-dev", "sqlite3.h", "sqlite3")
    database, rows = ffi.new("sqlite3 **"), []

    @ffi.callback("sqlite3_callback")
    def collect(_, count, values, names):
        rows.append([ffi.string(values[i]) for i in range(count)])
        return 0

    assert lib.sqlite3_open(b":memory:", database) == lib.SQLITE_OK
    query = lib.sqlite3_mprintf(
        b"select %d * 7, %Q", ffi.cast("int", 6), ffi.new("char[]", b"it's")
    )
    assert lib.sqlite3_exec(database[0], query, collect, ffi.NULL, ffi.NULL) == lib.SQLITE_OK
    assert rows == [[b"42", b"it's"]]
    # A Python from conda loads its own SQLite, which need not be the header's version.
    assert ffi.string(lib.sqlite3_version) == ffi.string(lib.sqlite3_libversion())
    header = Path("/usr/include/sqlite3.h").read_bytes()
    assert re.search(rb'#define SQLITE_VERSION +"(.*)"', header)[1] == lib.SQLITE_VERSION
    lib.sqlite3_free(query)
    assert lib.sqlite3_close(database[0]) == lib.SQLITE_OK


def test_expat(debian):
    ffi, lib = debian("libexpat1-dev", "expat.h", "expat")
    names, parser, text = [], lib.XML_ParserCreate(ffi.NULL), b"<a><b/></c>"
    start = ffi.callback("XML_StartElementHandler", lambda _, n, a: names.append(ffi.string(n)))
    lib.XML_SetStartElementHandler(parser, start)
    assert lib.XML_Parse(parser, text, len(text), lib.XML_TRUE) == lib.XML_STATUS_ERROR
    assert (names, lib.XML_GetErrorCode(parser)) == ([b"a", b"b"], lib.XML_ERROR_TAG_MISMATCH)
    assert lib.XML_ExpatVersionInfo().major == lib.XML_MAJOR_VERSION
    lib.XML_ParserFree(parser)


def test_png(debian):
    ffi, lib = debian("libpng-dev", "png.h", "png")
    shape = {"version": lib.PNG_IMAGE_VERSION, "width": 2, "height": 1}
    image = ffi.new("png_image *", shape | {"format": lib.PNG_FORMAT_RGB})
    file, size = ffi.new("char[500]"), ffi.new("png_alloc_size_t *", 500)
    assert lib.png_image_write_to_memory(image, file, size, 0, b"abcdef", 0, ffi.NULL)
    assert zlib.decompress(ffi.buffer(file)[:].partition(b"IDAT")[2])[1:4] == b"abc"


def test_yaml(debian):
    ffi, lib = debian("libyaml-dev", "yaml.h", "yaml")
    parser, event, text = ffi.new("yaml_parser_t *"), ffi.new("yaml_event_t *"), b"k: [x, y]"
    assert lib.yaml_parser_initialize(parser)
    lib.yaml_parser_set_input_string(parser, text, len(text))
    scalars = []
    while lib.yaml_parser_parse(parser, event) and event.type != lib.YAML_STREAM_END_EVENT:
        if event.type == lib.YAML_SCALAR_EVENT:
            scalars.append(ffi.string(event.data.scalar.value))
        lib.yaml_event_delete(event)
    lib.yaml_parser_delete(parser)
    assert scalars == [b"k", b"x", b"y"]


def test_lzma(debian):
    ffi, lib = debian("liblzma-dev", "lzma.h", "lzma")
    out, used = ffi.new("uint8_t[200]"), ffi.new("size_t *")
    arguments = 0, lib.LZMA_CHECK_CRC64, ffi.NULL, b"hello", 5, out, used, len(out)
    assert lib.lzma_easy_buffer_encode(*arguments) == lib.LZMA_OK
    assert lzma.decompress(ffi.buffer(out, used[0])) == b"hello"


def test_sdl(tmp_path):
    if not Path("/usr/include/SDL2").exists():
        pytest.skip("the Debian package libsdl2-dev is not installed")
    binding = bind("SDL2/SDL.h", "SDL2")
    assert set(binding.declared) <= set(binding.functions)
    assert confirm(binding, ["SDL2/SDL.h"], tmp_path) > 2000
    a, b, both = (binding.ffi.new("SDL_Rect *", r) for r in ([0, 0, 4, 4], [1, 2, 9, 9], [0]))
    assert binding.lib.SDL_IntersectRect(a, b, both) and (both.w, both.h) == (3, 2)


def wheel_file(distribution, name):
    try:
        files = importlib.metadata.files(distribution)
    except importlib.metadata.PackageNotFoundError:
        pytest.skip(f"the {distribution} wheel is not installed")
    return next(Path(file.locate()) for file in files if file.match(name))


def confirmed(headers, include, missing, folder):
    """Bind the headers, with the text of the includes that their wheels lack."""
    binding = bind(headers, "unused", [include], include_texts=missing)
    for name, text in missing.items():
        (folder / name).parent.mkdir()
        (folder / name).write_text(text)
    assert confirm(binding, headers, folder, f"-I{folder}", f"-I{include}") > 200
    return binding


def share_bound(binding, prefix):
    declared = [name for name in binding.declared if name.startswith(prefix)]
    assert len(declared) > 25
    return sum(name in binding.functions for name in declared) / len(declared)


def confirm_cuda(binding, headers, folder):
    include = wheel_file("nvidia-cuda-runtime", "cuda.h").parent
    (folder / "nv").mkdir()
    (folder / "nv" / "target").touch()  # gcc needs a file, which only CCCL's wheel has
    assert confirm(binding, headers, folder, f"-I{include}", f"-I{folder}") > 200


def test_nccl(tmp_path):
    header = wheel_file("nvidia-nccl-cu13", "nccl.h")
    binding = bind(header, "unused", wheel_file("nvidia-cuda-runtime", "cuda.h").parent)
    confirm_cuda(binding, [header], tmp_path)
    assert share_bound(binding, "nccl") >= 0.99


def test_the_cuda_maths_libraries(tmp_path):
    names = {"cublas": "_v2", "cufft": "", "curand": "", "cusparse": "", "cusolver": "Dn"}
    headers = [wheel_file(f"nvidia-{name}", f"{name}{end}.h") for name, end in names.items()]
    headers.append(wheel_file("nvidia-cublas", "cublasLt.h"))
    binding = bind(headers, "unused")
    confirm_cuda(binding, headers, tmp_path)
    assert "cublasLtMatmul" in binding.functions
    assert min(share_bound(binding, name) for name in names) >= 0.99
    assert binding.functions["cublasSgemm"].symbol == "cublasSgemm_v2"


def test_cugraph(tmp_path):
    folder = wheel_file("libcugraph-cu13", "cugraph_c/graph.h").parent
    missing = {"dlpack/dlpack.h": "typedef struct DLDataType DLDataType;"}
    # tree_algorithms.h repeats a typedef, which gcc refuses and we accept.
    (tmp_path / "cugraph_c").mkdir()
    tree = (folder / "tree_algorithms.h").read_text()
    repeated = r"typedef struct \{[^}]*\} cugraph_layout_result_t;"
    (tmp_path / "cugraph_c" / "tree_algorithms.h").write_text(re.sub(repeated, "", tree))
    headers = sorted(f"cugraph_c/{path.name}" for path in folder.glob("*.h"))
    binding = confirmed(headers, folder.parent, missing, tmp_path)
    assert share_bound(binding, "cugraph") >= 0.99
