// What every call passes through, and the controls that tests use: counts, settings and failures.
#include "state.h"

namespace standin {

struct Failure { std::string name; long countdown; CUresult status; bool sticky; };
static auto &failures = *new std::vector<Failure>;

static void inject(const std::string &name) {
    for (auto &failure : failures) {
        if ((failure.name.empty() || failure.name == name) && --failure.countdown == 0) {
            // A real driver has finished a copy to pageable memory, which the caller may now free.
            for (auto &[handle, context] : state.contexts.live) drain(context);
            ++state.counts["injected"];
            if (failure.sticky)
                for (auto &[handle, context] : state.contexts.live) context->sticky = failure.status;
            throw failure.status;
        }
    }
}

CUresult call(const char *symbol, const Action &body, bool needs_init) {
    if (state.forked) return CUDA_ERROR_NOT_INITIALIZED;
    std::lock_guard guard(state.lock);
    try {
        std::string name(symbol, strcspn(symbol, "_"));
        if (name.starts_with("cu")) {
            ++state.counts["call " + name];
            inject(name);
        }
        require(state.initialised || !needs_init, CUDA_ERROR_NOT_INITIALIZED);
        body();
        return CUDA_SUCCESS;
    } catch (CUresult status) {
        return status;
    }
}

static void count_live(std::map<std::string, long long> &counts) {
    const char *kinds[] = {"device_memory", "managed_memory", "pinned_memory", "registered_memory"};
    for (auto &[address, allocation] : state.allocations)
        if (allocation.kind != Memory::variable) ++counts[std::string("live ") + kinds[int(allocation.kind)]];
    for (auto &[handle, context] : state.contexts.live)
        counts["live contexts"] += !context->primary || context->retained;
    count_graphics(counts);
    counts["live streams"] = state.streams.live.size();
    counts["live events"] = state.events.live.size();
    counts["live modules"] = state.modules.live.size();
    counts["live graphs"] = state.graphs.live.size() + state.executables.live.size();
}

}  // namespace standin

extern "C" {

void standin_set(const char *name, long long value) {
    std::lock_guard guard(state.lock);
    state.settings[name] = value;
}

void standin_fail(const char *name, long nth, int status, int sticky) {
    std::lock_guard guard(state.lock);
    failures.push_back({name, nth, CUresult(status), bool(sticky)});
}

void standin_cancel_failures() {
    std::lock_guard guard(state.lock);
    failures.clear();
}

void standin_reset_counts() {
    std::lock_guard guard(state.lock);
    state.counts.clear();
}

// Lines of "group name count".
const char *standin_counts() {
    std::lock_guard guard(state.lock);
    static thread_local std::string text;
    auto counts = state.counts;
    count_live(counts);
    text.clear();
    for (auto &[name, count] : counts) text += name + " " + std::to_string(count) + "\n";
    return text.c_str();
}

#define ERRORS(X) \
    X(SUCCESS, "no error") X(ERROR_INVALID_VALUE, "invalid argument") \
    X(ERROR_OUT_OF_MEMORY, "out of memory") X(ERROR_NOT_INITIALIZED, "initialization error") \
    X(ERROR_NO_DEVICE, "no CUDA-capable device is detected") \
    X(ERROR_INVALID_DEVICE, "invalid device ordinal") X(ERROR_INVALID_IMAGE, "invalid image") \
    X(ERROR_INVALID_CONTEXT, "invalid device context") X(ERROR_INVALID_PTX, "invalid PTX") \
    X(ERROR_NO_BINARY_FOR_GPU, "no kernel image for this device") \
    X(ERROR_UNSUPPORTED_PTX_VERSION, "the PTX is newer than the driver") \
    X(ERROR_INVALID_HANDLE, "invalid resource handle") X(ERROR_NOT_FOUND, "named symbol not found") \
    X(ERROR_NOT_READY, "device not ready") X(ERROR_ILLEGAL_ADDRESS, "an illegal memory access") \
    X(ERROR_LAUNCH_OUT_OF_RESOURCES, "too many resources requested for launch") \
    X(ERROR_CONTEXT_IS_DESTROYED, "context is destroyed") \
    X(ERROR_ASSERT, "device-side assert triggered") X(ERROR_LAUNCH_FAILED, "unspecified launch failure") \
    X(ERROR_ILLEGAL_INSTRUCTION, "an illegal instruction") X(ERROR_NOT_SUPPORTED, "operation not supported") \
    X(ERROR_STREAM_CAPTURE_UNSUPPORTED, "operation not permitted when stream is capturing") \
    X(ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error ended the capture") X(ERROR_UNKNOWN, "unknown error")

CUresult cuGetErrorName(CUresult status, const char **name) {
#define NAME(code, text) if (status == CUDA_##code) return *name = "CUDA_" #code, CUDA_SUCCESS;
    ERRORS(NAME)
    return *name = nullptr, CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult status, const char **description) {
#define TEXT(code, text) if (status == CUDA_##code) return *description = text, CUDA_SUCCESS;
    ERRORS(TEXT)
    return *description = nullptr, CUDA_ERROR_INVALID_VALUE;
}

}
