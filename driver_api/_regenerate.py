"""Write driver_api/generated/ from the headers: `python -m clcuda.driver_api._regenerate`.

C does not say which pointers are outputs. A pointer to something that is neither const nor void
is taken for one output value, unless it is listed here. Review the lists when the header changes.
"""

import importlib.metadata
import tempfile
from pathlib import Path

from clcuda.driver_api.bindgen import emit, model, stub
from clcuda.driver_api.bindgen.binding import Request
from clcuda.driver_api.bindgen.model import bare, spell

_Output = tuple[int, str, str]  # position, how it is read, the type to allocate

# The caller passes these wherever they occur: inputs not marked const, and arrays.
_PASSED = """
    options optionValues jitOptions jitOptionsValues libraryOptions libraryOptionValues
    kernelParams extra launchParamsList ctxCreateParams streamCigCaptureParams args location
    dsts srcs sizes attrs attrsIdxs attr op opList paramsArray paramArray mapInfoList dptrs
    prefetchLocs prefetchLocIdxs dataSizes attributes data resources shareData capabilities
    dependencies edgeData tensorMap groupParams
"""
# And these in the function named: arrays, in/out values, and what matters when the call fails.
_PASSED_TO = {
    "cuModuleEnumerateFunctions": "functions",
    "cuLibraryEnumerateKernels": "kernels",
    "cuMemBatchDecompressAsync": "errorIndex",
    "cuDeviceGetCliqueInfo": "cliqueInfo count",
    "cuMemGetLocationInfo": "location_out",
    "cuThreadExchangeStreamCaptureMode": "mode",
    "cuGraphAddMemAllocNode": "nodeParams",
    "cuGraphGetNodes": "nodes numNodes",
    "cuGraphGetRootNodes": "rootNodes numRootNodes",
    "cuGraphGetEdges_v2": "from to numEdges",
    "cuGraphNodeGetDependencies_v2": "numDependencies",
    "cuGraphNodeGetDependentNodes_v2": "dependentNodes numDependentNodes",
    "cuGraphInstantiateWithParams": "instantiateParams",
    "cuGraphExecUpdate_v2": "resultInfo",
    "cuGraphAddNode_v2": "nodeParams",
    "cuGraphAddNode_v3": "nodeParams",
    "cuGraphNodeSetParams": "nodeParams",
    "cuGraphNodeSetParams_v2": "nodeParams",
    "cuGraphExecNodeSetParams": "nodeParams",
    "cuTexRefSetBorderColor": "pBorderColor",
    "cuCoredumpGetAttribute": "size",
    "cuCoredumpGetAttributeGlobal": "size",
    "cuCoredumpSetAttribute": "size",
    "cuCoredumpSetAttributeGlobal": "size",
    "cuDevSmResourceSplitByCount": "result nbGroups",
    "cuDevSmResourceSplit": "result",
    "cuGLGetDevices_v2": "pCudaDevices",
    "cuLogsDumpToFile": "iterator",
    "cuLogsDumpToMemory": "iterator buffer size",
}
# Output buffers whose size is fixed, or ours to choose. A text buffer's length follows it.
_BUFFERS = {
    ("cuDeviceGetName", "name"): ("text", "char[257]"),
    ("cuDeviceGetPCIBusId", "pciBusId"): ("text", "char[65]"),
    ("cuDeviceGetLuid", "luid"): ("bytes", "char[8]"),
    ("cuTexRefGetBorderColor", "pBorderColor"): ("list", "float[4]"),
}
# What drivers before 12.8 and 12.5 export in place of the symbols that cuda.h now names.
_OLDER_FORMS = """
CUresult _older_cuEventElapsedTime(float *, CUevent, CUevent) __asm__("cuEventElapsedTime");
CUresult _older_cuCtxCreate(CUcontext *, unsigned int, CUdevice) __asm__("cuCtxCreate_v2");
"""
# All that cudaGL.h needs of OpenGL's header.
_GL_TYPES = "typedef unsigned int GLuint; typedef unsigned int GLenum;"


def pinned_header() -> Path:
    """Return the cuda.h of the wheel that the `test` extra pins."""
    files = importlib.metadata.files("nvidia-cuda-runtime") or []
    return next(Path(str(file.locate())) for file in files if file.name == "cuda.h")


def sources(header: Path) -> dict[str, str]:
    """Return the text of each generated file."""
    texts = {"older_forms.h": _OLDER_FORMS}
    headers: list[Path | str] = [header, header.with_name("cudaGL.h"), "older_forms.h"]
    with tempfile.TemporaryDirectory() as folder:  # which hides the system's GL/gl.h
        Path(folder, "GL").mkdir()
        Path(folder, "GL/gl.h").write_text(_GL_TYPES)
        selection, _ = Request.of(headers, [folder, header.parent], include_texts=texts).run()
    module = emit.module_source(selection, "libcuda.so.1").replace(
        "'libcuda.so.1'", "'nvcuda.dll' if sys.platform == 'win32' else 'libcuda.so.1'"
    )
    outputs = outputs_table(selection)
    return {"cuda.py": module, "cuda.pyi": stub.stub_source(selection), "outputs.py": outputs}


def outputs_table(selection: emit.Selection) -> str:
    rows = {
        name: repr(_split(selection.symbols[name].exported, function))
        for name, function in selection.functions().items()
        if not name.startswith("_")
    }
    return (
        f"{emit.BANNER}\n"
        '"""For each function, its inputs\' names and its outputs (position, reading, type)."""\n\n'
        + emit.table(
            "OUTPUTS: dict[str, tuple[tuple[str, ...], tuple[tuple[int, str, str], ...]]]", rows
        )
    )


def _split(symbol: str, function: model.Function) -> tuple[tuple[str, ...], tuple[_Output, ...]]:
    passed = f"{_PASSED} {_PASSED_TO.get(symbol, '')}".split()
    inputs: list[str] = []
    outputs: list[_Output] = []
    for position, (name, ctype) in enumerate(function.parameters):
        if outputs and outputs[-1][:2] == (position - 1, "text"):
            continue
        if buffer := _BUFFERS.get((symbol, name or "")):
            outputs.append((position, *buffer))
        elif name in passed or not _may_be_written(ctype):
            inputs.append(name or f"arg{position}")
        else:
            kind = "string" if spell(ctype) == "const char **" else "value"
            outputs.append((position, kind, spell(ctype)))
    return tuple(inputs), tuple(outputs)


def _may_be_written(ctype: model.Type) -> bool:
    # A handle or a callback is a pointer too, but behind a typedef.
    if not isinstance(ctype, model.Pointer):
        return False
    return not model.is_const(ctype.of) and not isinstance(bare(ctype.of), model.Void)


if __name__ == "__main__":
    for file_name, text in sources(pinned_header()).items():
        (Path(__file__).parent / "generated" / file_name).write_bytes(text.encode())
