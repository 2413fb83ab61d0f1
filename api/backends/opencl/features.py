"""What an OpenCL device offers a kernel, by the extensions that it lists."""

from typing import Any

from clcuda.api.devices.interface import Feature

_CL_FP_DENORM = 1
EXTENSIONS: dict[Feature, set[str]] = {
    Feature.FENCES: set(),
    Feature.PRINTING: set(),
    Feature.SUBNORMALS: {"subnormals"},
    Feature.FLOAT64: {"cl_khr_fp64"},
    Feature.INT64_ATOMICS: {"cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics"},
}


def features_of(handle: Any) -> frozenset[Feature]:
    present = set(handle.extensions.split())
    present |= {"subnormals"} if handle.single_fp_config & _CL_FP_DENORM else set()
    return frozenset(feature for feature, needed in EXTENSIONS.items() if needed <= present)
