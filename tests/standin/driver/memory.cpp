// Allocation, copies and pointer attributes.
//
// Device memory is one arena mapped twice: at the addresses handed out, which fault except while a
// kernel runs, and at a second place that only the driver knows.
#include <sys/mman.h>
#include <unistd.h>

#include "state.h"

namespace standin {

constexpr size_t arena_bytes = size_t(16) << 30, granule = 512, most_scribbled = 1 << 22;
static char *arena, *arena_view;
static size_t arena_high_water;

static size_t footprint(size_t size) { return (size + 2 * granule - 1) / granule * granule; }

void expose_device_memory(bool exposed) {
    if (arena) mprotect(arena, arena_high_water, exposed ? PROT_READ | PROT_WRITE : PROT_NONE);
}

static size_t bytes_used(CUdevice device) {
    size_t used = 0;
    for (auto &[address, allocation] : state.allocations)
        if (allocation.kind == Memory::device && allocation.context->device == device) used += allocation.size;
    return used;
}

static char *arena_gap(size_t size) {
    if (!arena) {
        int file = memfd_create("stand-in device memory", MFD_CLOEXEC);
        require(ftruncate(file, arena_bytes) == 0, CUDA_ERROR_OUT_OF_MEMORY);
        void *hidden = mmap(nullptr, arena_bytes, PROT_NONE, MAP_SHARED, file, 0);
        void *view = mmap(nullptr, arena_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        close(file);
        require(hidden != MAP_FAILED && view != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
        arena = (char *)hidden, arena_view = (char *)view;
    }
    char *start = arena + granule;
    for (auto &[address, allocation] : state.allocations) {
        if (allocation.kind != Memory::device) continue;
        if (start + footprint(size) <= address) break;
        start = address + footprint(allocation.size);
    }
    require(start + footprint(size) <= arena + arena_bytes, CUDA_ERROR_OUT_OF_MEMORY);
    arena_high_water = std::max<size_t>(arena_high_water, start + footprint(size) - arena);
    return start;
}

char *allocate(Memory kind, size_t size) {
    auto context = current();
    require(size > 0);
    require(size < arena_bytes, CUDA_ERROR_OUT_OF_MEMORY);
    char *address, *view;
    if (kind == Memory::device) {
        require(bytes_used(context->device) + size <= size_t(state.settings["capacity"]), CUDA_ERROR_OUT_OF_MEMORY);
        address = arena_gap(size);
        view = arena_view + (address - arena);
    } else {
        address = view = (char *)aligned_alloc(granule, footprint(size));
        require(address, CUDA_ERROR_OUT_OF_MEMORY);
    }
    memset(view, 0xcd, std::min(size, most_scribbled));  // new memory is not zero
    state.allocations[address] = {context, kind, address, view, size};
    return address;
}

void release(Allocation allocation) {
    if (allocation.kind == Memory::device && allocation.size > most_scribbled) {
        uintptr_t page = getpagesize(), start = uintptr_t(allocation.host_view) + page - 1;
        madvise((void *)(start / page * page), (allocation.size / page - 1) * page, MADV_REMOVE);
    }
    if (allocation.kind == Memory::pinned || allocation.kind == Memory::managed) free(allocation.address);
    state.allocations.erase(allocation.address);
}

static void free_one(const void *address, Memory kind, Memory other_kind) {
    current();
    auto found = state.allocations.find((char *)address);
    require(found != state.allocations.end() && (found->second.kind == kind || found->second.kind == other_kind));
    drain(found->second.context);
    release(found->second);
}

void free_all_of(const Shared<Context> &context) {
    for (auto &[address, allocation] : std::map(state.allocations))
        if (allocation.context == context) release(allocation);
}

const Allocation *find_allocation(const void *pointer, size_t bytes) {
    auto after = state.allocations.upper_bound((char *)pointer);
    if (after == state.allocations.begin()) return nullptr;
    auto &allocation = std::prev(after)->second;
    size_t offset = (char *)pointer - allocation.address;
    return offset <= allocation.size && bytes <= allocation.size - offset ? &allocation : nullptr;
}

bool reaches(const Shared<Context> &context, const Allocation &allocation) {
    if (allocation.kind != Memory::device && allocation.kind != Memory::variable) return true;
    return allocation.context == context || context->peers.count(allocation.context.get());
}

char *view_of(const void *pointer, size_t bytes, CUresult otherwise) {
    auto allocation = find_allocation(pointer, bytes);
    require(allocation, otherwise);
    return allocation->host_view + ((char *)pointer - allocation->address);
}

static bool on_device(const void *pointer) {
    auto allocation = find_allocation(pointer, 1);
    if (allocation) return allocation->kind != Memory::pinned && allocation->kind != Memory::registered;
    return arena && arena <= pointer && pointer < arena + arena_bytes;
}

enum Side { host, device };

static void copy(Side to, const void *target, Side from, const void *source, size_t bytes, CUstream handle,
                 bool waits = false, const char *label = nullptr) {
    current();
    auto stream = stream_of(handle);
    if (bytes == 0) return;
    // Memory that the driver knows is looked up again when the copy runs, in case it was freed.
    auto known = [&](Side side, const void *pointer) {
        bool is_known = side == device || find_allocation(pointer, 1);
        require(pointer && (is_known ? bool(find_allocation(pointer, bytes)) : !on_device(pointer)));
        require(side == device || !is_known || find_allocation(pointer, 1)->kind != Memory::device);
        return is_known;
    };
    bool known_target = known(to, target), known_source = known(from, source);
    Shared<std::string> staged;  // the caller may reuse pageable memory at once
    if (!known_source && !stream->capture) staged = std::make_shared<std::string>((char *)source, bytes);
    std::string name = label ? label : std::string(from ? "device" : "host") + (to ? "_to_device" : "_to_host");
    enqueue(stream, [=] {
        auto in = known_source ? view_of(source, bytes, CUDA_ERROR_ILLEGAL_ADDRESS) : staged ? staged->data() : source;
        memmove(known_target ? view_of(target, bytes, CUDA_ERROR_ILLEGAL_ADDRESS) : (void *)target, in, bytes);
    });
    ++state.counts["copies " + name];
    state.counts["bytes " + name] += bytes;
    if (waits) finish(stream);
}

static void copy_peer(CUdeviceptr target, CUcontext to, CUdeviceptr source, CUcontext from, size_t bytes, CUstream stream) {
    for (auto [pointer, handle] : {std::pair(target, to), std::pair(source, from)}) {
        auto context = state.contexts.at(handle, CUDA_ERROR_INVALID_CONTEXT);
        auto allocation = find_allocation((void *)pointer, bytes);
        require(!bytes || (allocation && allocation->context == context));
    }
    copy(device, (void *)target, device, (void *)source, bytes, stream, false, "peer");
}

template <class T> static void fill(CUdeviceptr target, T value, size_t count, CUstream stream) {
    current();
    if (count == 0) return;
    require(target % sizeof value == 0 && find_allocation((void *)target, count * sizeof value));
    enqueue(stream_of(stream), [=] {
        std::fill_n((T *)view_of((void *)target, count * sizeof value, CUDA_ERROR_ILLEGAL_ADDRESS), count, value);
        ++state.counts["work memsets"];
        state.counts["work memset_bytes"] += count * sizeof value;
    });
}

static void describe(void *data, CUpointer_attribute which, CUdeviceptr pointer) {
    auto allocation = find_allocation((void *)pointer, 1);
    require(allocation);
    bool host_can_read = allocation->kind != Memory::device && allocation->kind != Memory::variable;
    switch (which) {
        case CU_POINTER_ATTRIBUTE_CONTEXT: *(CUcontext *)data = allocation->context->handle; break;
        case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: *(int *)data = allocation->context->device; break;
        case CU_POINTER_ATTRIBUTE_IS_MANAGED: *(unsigned *)data = allocation->kind == Memory::managed; break;
        case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
            *(unsigned *)data = on_device((void *)pointer) ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
            break;
        case CU_POINTER_ATTRIBUTE_HOST_POINTER: require(host_can_read); [[fallthrough]];
        case CU_POINTER_ATTRIBUTE_DEVICE_POINTER: *(CUdeviceptr *)data = pointer; break;
        case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: *(char **)data = allocation->address; break;
        case CU_POINTER_ATTRIBUTE_RANGE_SIZE: *(size_t *)data = allocation->size; break;
        default: throw CUDA_ERROR_NOT_SUPPORTED;
    }
}

}  // namespace standin

extern "C" {

CUresult cuMemGetInfo(size_t *available, size_t *total) DRIVER_CALL(
    *total = state.settings["capacity"];
    *available = *total - std::min(*total, bytes_used(current()->device)))
CUresult cuMemAlloc(CUdeviceptr *result, size_t size) DRIVER_CALL(
    *result = CUdeviceptr(allocate(Memory::device, size)))
CUresult cuMemAllocManaged(CUdeviceptr *result, size_t size, unsigned flags) DRIVER_CALL(
    require(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST);
    *result = CUdeviceptr(allocate(Memory::managed, size)))
CUresult cuMemAllocHost(void **result, size_t size) DRIVER_CALL(*result = allocate(Memory::pinned, size))
CUresult cuMemHostAlloc(void **result, size_t size, unsigned) DRIVER_CALL(*result = allocate(Memory::pinned, size))
CUresult cuMemFree(CUdeviceptr address) DRIVER_CALL(
    if (address) free_one((void *)address, Memory::device, Memory::managed))
CUresult cuMemFreeHost(void *address) DRIVER_CALL(if (address) free_one(address, Memory::pinned, Memory::pinned))
CUresult cuMemHostRegister(void *address, size_t size, unsigned) DRIVER_CALL(
    require(address && size);
    require(!find_allocation(address, 1), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    state.allocations[(char *)address] = {current(), Memory::registered, (char *)address, (char *)address, size})
CUresult cuMemHostUnregister(void *address) DRIVER_CALL(free_one(address, Memory::registered, Memory::registered))
CUresult cuMemHostGetDevicePointer(CUdeviceptr *result, void *address, unsigned) DRIVER_CALL(
    current();
    require(find_allocation(address, 1) && !on_device(address));
    *result = CUdeviceptr(address))
CUresult cuMemGetAddressRange(CUdeviceptr *base, size_t *size, CUdeviceptr pointer) DRIVER_CALL(
    current();
    auto allocation = find_allocation((void *)pointer, 1);
    require(allocation, CUDA_ERROR_NOT_FOUND);
    if (base) *base = CUdeviceptr(allocation->address);
    if (size) *size = allocation->size)
CUresult cuPointerGetAttribute(void *data, CUpointer_attribute which, CUdeviceptr pointer) DRIVER_CALL(
    describe(data, which, pointer))

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes) DRIVER_CALL(
    copy(device, (void *)to, host, from, bytes, nullptr, true))
CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes) DRIVER_CALL(
    copy(host, to, device, (void *)from, bytes, nullptr, true))
CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t bytes) DRIVER_CALL(
    copy(device, (void *)to, device, (void *)from, bytes, nullptr))
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) DRIVER_CALL(
    copy(device, (void *)to, host, from, bytes, stream))
CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) DRIVER_CALL(
    copy(host, to, device, (void *)from, bytes, stream))
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) DRIVER_CALL(
    copy(device, (void *)to, device, (void *)from, bytes, stream))
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) DRIVER_CALL(
    copy(Side(on_device((void *)to)), (void *)to, Side(on_device((void *)from)), (void *)from, bytes, stream))
CUresult cuMemcpyPeer(CUdeviceptr to, CUcontext a, CUdeviceptr from, CUcontext b, size_t bytes) DRIVER_CALL(
    for (auto context : {a, b}) drain(state.contexts.at(context, CUDA_ERROR_INVALID_CONTEXT));
    copy_peer(to, a, from, b, bytes, nullptr);
    finish(stream_of(nullptr)))
CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext a, CUdeviceptr from, CUcontext b, size_t bytes, CUstream stream)
    DRIVER_CALL(copy_peer(to, a, from, b, bytes, stream))

CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t count) DRIVER_CALL(fill(to, value, count, nullptr))
CUresult cuMemsetD32(CUdeviceptr to, unsigned value, size_t count) DRIVER_CALL(fill(to, value, count, nullptr))
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) DRIVER_CALL(
    fill(to, value, count, stream))
CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) DRIVER_CALL(
    fill(to, value, count, stream))

void *standin_translate(const void *pointer, size_t bytes) {
    void *view = nullptr;
    call(__func__, [&] {
        auto allocation = find_allocation(pointer, bytes);
        if (allocation && reaches(current(), *allocation)) view = view_of(pointer, bytes, CUDA_ERROR_INVALID_VALUE);
    });
    return view;
}

}
