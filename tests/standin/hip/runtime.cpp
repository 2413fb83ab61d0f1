// A stand-in libamdhip64, declared by AMD's headers and built on the stand-in CUDA driver.
//
// It adds what HIP does otherwise: a current device for each thread, an error that stays until it
// is asked for, 64 KiB of shared memory, and a limit on the threads along an axis.
#include <cuda.h>
#include <hip/hip_runtime_api.h>

#include <cstdio>
#include <cstring>
#include <mutex>

namespace {

constexpr int shared_bytes = 64 * 1024;
thread_local int current_device;
thread_local hipError_t last_error;
char architecture[64] = "gfx90a:sramecc+:xnack-";
bool is_integrated;

// HIP's contexts last as long as the process. The tests' restart of the driver ends them.
CUcontext context_of(int device) {
    static std::mutex lock;
    std::lock_guard guard(lock);
    CUcontext context = nullptr;
    unsigned flags;
    int active;
    if (cuDevicePrimaryCtxGetState(device, &flags, &active) || cuDevicePrimaryCtxRetain(&context, device)) return nullptr;
    if (active) cuDevicePrimaryCtxRelease(device);
    return context;
}

hipError_t noted(int status) { return status ? last_error = hipError_t(status) : hipSuccess; }

template <class Body> hipError_t on_current_device(Body body) {
    if (int status = cuInit(0)) return noted(status);
    if (int status = cuCtxPushCurrent(context_of(current_device))) return noted(status);
    int status = body();
    cuCtxPopCurrent(nullptr);
    return noted(status);
}
#define FORWARD(...) { return on_current_device([&]() -> int { return __VA_ARGS__; }); }

// Only CUDA has the handles 1 and 2.
CUstream cu(hipStream_t stream) { return CUstream(stream && size_t(stream) <= 2 ? (void *)3 : stream); }
CUevent cu(hipEvent_t event) { return CUevent(event); }
CUdeviceptr at(const void *pointer) { return CUdeviceptr(pointer); }

int function_attribute(int *value, hipFunction_attribute which, hipFunction_t function) {
    if (which == HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)
        return cuFuncGetAttribute(value, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, CUfunction(function));
    if (which != HIP_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return hipErrorNotSupported;
    return *value = shared_bytes, hipSuccess;
}

}  // namespace

extern "C" {

void standin_hip_configure(const char *arch, int integrated) {
    snprintf(architecture, sizeof architecture, "%s", arch);
    is_integrated = integrated, current_device = 0, last_error = hipSuccess;
}

hipError_t hipGetLastError() { hipError_t error = last_error; return last_error = hipSuccess, error; }
const char *hipGetErrorString(hipError_t error) {
    const char *text;
    return cuGetErrorString(CUresult(error), &text) ? "unknown error" : text;
}

hipError_t hipInit(unsigned flags) { return noted(cuInit(flags)); }
hipError_t hipGetDeviceCount(int *count) { return noted(cuDeviceGetCount(count)); }
hipError_t hipGetDevice(int *device) { return *device = current_device, hipSuccess; }
hipError_t hipSetDevice(int device) {
    CUdevice handle;
    return cuDeviceGet(&handle, device) ? noted(hipErrorInvalidDevice) : (current_device = device, hipSuccess);
}
hipError_t hipGetDeviceProperties(hipDeviceProp_t *facts, int device) {
    memset(facts, 0, sizeof *facts);
    snprintf(facts->name, sizeof facts->name, "Stand-in HIP device %d", device);
    strcpy(facts->gcnArchName, architecture);
    facts->sharedMemPerBlock = shared_bytes, facts->multiProcessorCount = 2, facts->integrated = is_integrated;
    return noted(cuDeviceTotalMem(&facts->totalGlobalMem, device));
}
hipError_t hipDeviceSynchronize() FORWARD(cuCtxSynchronize())
hipError_t hipDeviceCanAccessPeer(int *can, int device, int peer) FORWARD(cuDeviceCanAccessPeer(can, device, peer))
hipError_t hipDeviceEnablePeerAccess(int peer, unsigned flags) FORWARD(cuCtxEnablePeerAccess(context_of(peer), flags))

hipError_t hipMalloc(void **pointer, size_t size) FORWARD(cuMemAlloc((CUdeviceptr *)pointer, size))
hipError_t hipFree(void *pointer) FORWARD(cuMemFree(at(pointer)))
hipError_t hipHostMalloc(void **pointer, size_t size, unsigned flags) FORWARD(
    flags & ~(hipHostMallocPortable | hipHostMallocMapped | hipHostMallocCoherent)
        ? CUDA_ERROR_INVALID_VALUE : cuMemHostAlloc(pointer, size, 0))
hipError_t hipHostFree(void *pointer) FORWARD(cuMemFreeHost(pointer))
hipError_t hipHostGetDevicePointer(void **pointer, void *host, unsigned flags) FORWARD(
    cuMemHostGetDevicePointer((CUdeviceptr *)pointer, host, flags))
hipError_t hipPointerGetAttribute(void *data, hipPointer_attribute which, hipDeviceptr_t pointer) FORWARD(
    which != HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        ? CUDA_ERROR_NOT_SUPPORTED : cuPointerGetAttribute(data, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, at(pointer)))
hipError_t hipMemcpyHtoDAsync(hipDeviceptr_t to, const void *from, size_t bytes, hipStream_t stream) FORWARD(
    cuMemcpyHtoDAsync(at(to), from, bytes, cu(stream)))
hipError_t hipMemcpyDtoHAsync(void *to, hipDeviceptr_t from, size_t bytes, hipStream_t stream) FORWARD(
    cuMemcpyDtoHAsync(to, at(from), bytes, cu(stream)))
hipError_t hipMemcpyDtoDAsync(hipDeviceptr_t to, hipDeviceptr_t from, size_t bytes, hipStream_t stream) FORWARD(
    cuMemcpyDtoDAsync(at(to), at(from), bytes, cu(stream)))
hipError_t hipMemcpyPeerAsync(void *to, int a, const void *from, int b, size_t bytes, hipStream_t stream) FORWARD(
    cuMemcpyPeerAsync(at(to), context_of(a), at(from), context_of(b), bytes, cu(stream)))
hipError_t hipMemsetD8Async(hipDeviceptr_t to, unsigned char value, size_t count, hipStream_t stream) FORWARD(
    cuMemsetD8Async(at(to), value, count, cu(stream)))
hipError_t hipMemsetD32Async(hipDeviceptr_t to, int value, size_t count, hipStream_t stream) FORWARD(
    cuMemsetD32Async(at(to), value, count, cu(stream)))

// The shared code passes CUDA's numbers for these.
static_assert(hipStreamNonBlocking == CU_STREAM_NON_BLOCKING && hipEventDisableTiming == CU_EVENT_DISABLE_TIMING);
static_assert(hipHostMallocPortable == CU_MEMHOSTALLOC_PORTABLE && hipHostMallocMapped == CU_MEMHOSTALLOC_DEVICEMAP);
static_assert(int(hipStreamCaptureModeRelaxed) == CU_STREAM_CAPTURE_MODE_RELAXED && hipStreamCaptureStatusNone == 0);
#define SAME(ours, theirs) static_assert(int(hipError##ours) == CUDA_ERROR_##theirs);
SAME(InvalidValue, INVALID_VALUE) SAME(OutOfMemory, OUT_OF_MEMORY) SAME(NoDevice, NO_DEVICE) SAME(NotReady, NOT_READY)
SAME(IllegalAddress, ILLEGAL_ADDRESS) SAME(LaunchOutOfResources, LAUNCH_OUT_OF_RESOURCES)
SAME(LaunchFailure, LAUNCH_FAILED) SAME(Assert, ASSERT)

hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned flags) FORWARD(cuStreamCreate((CUstream *)stream, flags))
hipError_t hipStreamDestroy(hipStream_t stream) FORWARD(cuStreamDestroy(cu(stream)))
hipError_t hipStreamQuery(hipStream_t stream) FORWARD(cuStreamQuery(cu(stream)))
hipError_t hipStreamSynchronize(hipStream_t stream) FORWARD(cuStreamSynchronize(cu(stream)))
hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned flags) FORWARD(
    cuStreamWaitEvent(cu(stream), cu(event), flags))
hipError_t hipStreamIsCapturing(hipStream_t stream, hipStreamCaptureStatus *status) FORWARD(
    cuStreamIsCapturing(cu(stream), (CUstreamCaptureStatus *)status))
hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode) FORWARD(
    cuStreamBeginCapture(cu(stream), CUstreamCaptureMode(mode)))
hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t *graph) FORWARD(cuStreamEndCapture(cu(stream), (CUgraph *)graph))
hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t *result, hipGraph_t graph, unsigned long long flags) FORWARD(
    cuGraphInstantiateWithFlags((CUgraphExec *)result, CUgraph(graph), flags))
hipError_t hipGraphLaunch(hipGraphExec_t graph, hipStream_t stream) FORWARD(cuGraphLaunch(CUgraphExec(graph), cu(stream)))
hipError_t hipGraphDestroy(hipGraph_t graph) FORWARD(cuGraphDestroy(CUgraph(graph)))
hipError_t hipGraphExecDestroy(hipGraphExec_t graph) FORWARD(cuGraphExecDestroy(CUgraphExec(graph)))

hipError_t hipEventCreateWithFlags(hipEvent_t *event, unsigned flags) FORWARD(cuEventCreate((CUevent *)event, flags))
hipError_t hipEventDestroy(hipEvent_t event) FORWARD(cuEventDestroy(cu(event)))
hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) FORWARD(cuEventRecord(cu(event), cu(stream)))
hipError_t hipEventQuery(hipEvent_t event) FORWARD(cuEventQuery(cu(event)))
hipError_t hipEventSynchronize(hipEvent_t event) FORWARD(cuEventSynchronize(cu(event)))
hipError_t hipEventElapsedTime(float *time, hipEvent_t start, hipEvent_t end) FORWARD(cuEventElapsedTime(time, cu(start), cu(end)))

hipError_t hipModuleLoadData(hipModule_t *module, const void *image) FORWARD(cuModuleLoadData((CUmodule *)module, image))
hipError_t hipModuleUnload(hipModule_t module) FORWARD(cuModuleUnload(CUmodule(module)))
hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *name) FORWARD(
    cuModuleGetFunction((CUfunction *)function, CUmodule(module), name)
        ?: cuFuncSetAttribute(CUfunction(*function), CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes))
hipError_t hipModuleGetGlobal(hipDeviceptr_t *pointer, size_t *bytes, hipModule_t module, const char *name) FORWARD(
    cuModuleGetGlobal((CUdeviceptr *)pointer, bytes, CUmodule(module), name))
hipError_t hipFuncGetAttribute(int *value, hipFunction_attribute which, hipFunction_t function) FORWARD(
    function_attribute(value, which, function))
hipError_t hipModuleOccupancyMaxPotentialBlockSize(int *grid, int *block, hipFunction_t function, size_t shared, int limit)
    FORWARD(cuOccupancyMaxPotentialBlockSize(grid, block, CUfunction(function), nullptr, shared, limit))
hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned gx, unsigned gy, unsigned gz, unsigned x, unsigned y,
                                 unsigned z, unsigned shared, hipStream_t stream, void **parameters, void **extra) FORWARD(
    (size_t(gx) * x | size_t(gy) * y | size_t(gz) * z) >> 32
        ? CUDA_ERROR_INVALID_VALUE
        : cuLaunchKernel(CUfunction(function), gx, gy, gz, x, y, z, shared, cu(stream), parameters, extra))

}
