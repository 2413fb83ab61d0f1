"""Write driver_api/generated/hip.py: `python -m clcuda.driver_api._regenerate_hip FOLDER...`.

The folders hold hip/hip_runtime_api.h, of ROCm 6 or later, and hip/hiprtc.h. Only the functions
that clcuda calls are bound, and ROCm 6 and 7 agree on them.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

from clcuda.driver_api._regenerate import outputs_table
from clcuda.driver_api.bindgen import emit, stub
from clcuda.driver_api.bindgen.binding import Request

_BOUND = """
    hipInit hipGetErrorString hipGetLastError hipGetDeviceCount
    hipGetDevicePropertiesR0600 hipGetDevice hipSetDevice hipDeviceSynchronize
    hipDeviceCanAccessPeer hipDeviceEnablePeerAccess
    hipMalloc hipFree hipHostMalloc hipHostFree hipHostGetDevicePointer hipPointerGetAttribute
    hipMemcpyHtoDAsync hipMemcpyDtoHAsync hipMemcpyDtoDAsync hipMemcpyPeerAsync
    hipMemsetD8Async hipMemsetD32Async
    hipStreamCreateWithFlags hipStreamDestroy hipStreamQuery hipStreamSynchronize hipStreamWaitEvent
    hipStreamIsCapturing hipStreamBeginCapture hipStreamEndCapture
    hipGraphInstantiateWithFlags hipGraphLaunch hipGraphDestroy hipGraphExecDestroy
    hipEventCreateWithFlags hipEventDestroy hipEventRecord hipEventQuery hipEventSynchronize
    hipEventElapsedTime
    hipModuleLoadData hipModuleUnload hipModuleGetFunction hipModuleGetGlobal hipModuleLaunchKernel
    hipModuleOccupancyMaxPotentialBlockSize hipFuncGetAttribute
    hipHostMallocCoherent
    hiprtcCreateProgram hiprtcCompileProgram hiprtcDestroyProgram hiprtcGetErrorString
    hiprtcGetCode hiprtcGetCodeSize hiprtcGetProgramLog hiprtcGetProgramLogSize
"""


def sources(folders: Sequence[str]) -> dict[str, str]:
    """Return the text of each generated file."""
    headers = [
        next(path for folder in folders if (path := Path(folder, "hip", name)).exists())
        for name in ("hip_runtime_api.h", "hiprtc.h")
    ]
    request = Request.of(headers, folders, {"__HIP_PLATFORM_AMD__": 1}, _BOUND.split())
    selection, _ = request.run()
    return {
        "hip.py": emit.module_source(selection, "libamdhip64.so"),
        "hip.pyi": stub.stub_source(selection),
        "hip_outputs.py": outputs_table(selection),
    }


if __name__ == "__main__":
    for file_name, text in sources(sys.argv[1:]).items():
        (Path(__file__).parent / "generated" / file_name).write_bytes(text.encode())
