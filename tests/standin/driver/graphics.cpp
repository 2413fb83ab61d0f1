// OpenGL interop, on the real OpenGL of the current EGL context.
//
// A mapped buffer is a copy in device memory. Unmapping runs only the stream that it is given, writes
// the copy back and frees it, so work that was not ordered before the unmapping is lost or faults.
#include <dlfcn.h>

#include "state.h"

namespace standin {

struct GraphicsResource {
    Shared<Context> context;
    void *gl_context;
    unsigned buffer, flags;
    int64_t size;
    char *mapped = nullptr;
};
static auto &graphics = *new Registry<CUgraphicsResource, GraphicsResource>;

template <class Result = void, class... Arguments> static Result egl(const char *name, Arguments... arguments) {
    void *library = dlopen("libEGL.so.1", RTLD_NOW | RTLD_NOLOAD);
    require(library, CUDA_ERROR_INVALID_GRAPHICS_CONTEXT);
    return ((Result(*)(Arguments...))dlsym(library, name))(arguments...);
}

template <class Result = void, class... Arguments> static Result gl(const char *name, Arguments... arguments) {
    return ((Result(*)(Arguments...))egl<void *>("eglGetProcAddress", name))(arguments...);
}

// Or -1, if there is no such buffer.
static int64_t gl_size(unsigned buffer) {
    int64_t size = -1;
    if (gl<unsigned char>("glIsBuffer", buffer)) gl("glGetNamedBufferParameteri64v", buffer, 0x8764u, &size);
    return size;
}

static CUgraphicsResource register_buffer(unsigned buffer, unsigned flags) {
    auto context = current();
    void *gl_context = egl<void *>("eglGetCurrentContext");
    require(gl_context, CUDA_ERROR_INVALID_GRAPHICS_CONTEXT);
    require(state.settings["gl_interop"], CUDA_ERROR_OPERATING_SYSTEM);
    require(flags <= CU_GRAPHICS_REGISTER_FLAGS_WRITE_DISCARD && gl_size(buffer) > 0);
    for (auto &[handle, other] : graphics.live)
        require(!other->mapped || other->buffer != buffer || other->gl_context != gl_context, CUDA_ERROR_ALREADY_MAPPED);
    return graphics.add(std::make_shared<GraphicsResource>(GraphicsResource{context, gl_context, buffer, flags, gl_size(buffer)}));
}

static Shared<GraphicsResource> resource_of(CUgraphicsResource handle) {
    auto resource = graphics.at(handle);
    require(resource->context == current(), CUDA_ERROR_INVALID_CONTEXT);
    require(resource->gl_context == egl<void *>("eglGetCurrentContext"), CUDA_ERROR_INVALID_GRAPHICS_CONTEXT);
    return resource;
}

static auto resources_of(unsigned count, CUgraphicsResource *handles, CUstream stream, bool mapped) {
    require(count && handles);
    require(std::set(handles, handles + count).size() == count, CUDA_ERROR_INVALID_HANDLE);
    std::vector<Shared<GraphicsResource>> all;
    for (unsigned i = 0; i < count; ++i) {
        all.push_back(resource_of(handles[i]));
        require(bool(all[i]->mapped) == mapped, mapped ? CUDA_ERROR_NOT_MAPPED : CUDA_ERROR_ALREADY_MAPPED);
    }
    require(!stream_of(stream)->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return all;
}

static void map_resource(GraphicsResource &resource, CUstream stream) {
    require(gl_size(resource.buffer) == resource.size, CUDA_ERROR_MAP_FAILED);
    char *address = resource.mapped = allocate(Memory::device, resource.size);
    if (resource.flags == CU_GRAPHICS_REGISTER_FLAGS_WRITE_DISCARD) return;
    std::string contents(resource.size, 0);
    gl("glGetNamedBufferSubData", resource.buffer, int64_t(0), resource.size, contents.data());
    enqueue(stream_of(stream), [=] {
        contents.copy(view_of(address, contents.size(), CUDA_ERROR_ILLEGAL_ADDRESS), contents.size());
    });
}

static void unmap_resource(GraphicsResource &resource) {
    auto allocation = state.allocations.at(resource.mapped);
    if (resource.flags != CU_GRAPHICS_REGISTER_FLAGS_READ_ONLY && gl_size(resource.buffer) == resource.size)
        gl("glNamedBufferSubData", resource.buffer, int64_t(0), resource.size, allocation.host_view);
    release(allocation);
    resource.mapped = nullptr;
}

void count_graphics(std::map<std::string, long long> &counts) {
    if (graphics.live.size()) counts["live graphics_resources"] = graphics.live.size();
}

}  // namespace standin

extern "C" {

CUresult cuGraphicsGLRegisterBuffer(CUgraphicsResource *result, unsigned buffer, unsigned flags) DRIVER_CALL(
    *result = register_buffer(buffer, flags))
CUresult cuGraphicsUnregisterResource(CUgraphicsResource handle) DRIVER_CALL(
    require(!resource_of(handle)->mapped, CUDA_ERROR_ALREADY_MAPPED);
    graphics.live.erase(handle))
CUresult cuGraphicsMapResources(unsigned count, CUgraphicsResource *handles, CUstream stream) DRIVER_CALL(
    for (auto &resource : resources_of(count, handles, stream, false)) map_resource(*resource, stream))
CUresult cuGraphicsUnmapResources(unsigned count, CUgraphicsResource *handles, CUstream stream) DRIVER_CALL(
    auto all = resources_of(count, handles, stream, true);
    finish(stream_of(stream));
    for (auto &resource : all) unmap_resource(*resource))
CUresult cuGraphicsResourceGetMappedPointer(CUdeviceptr *address, size_t *size, CUgraphicsResource handle) DRIVER_CALL(
    auto resource = resource_of(handle);
    require(resource->mapped, CUDA_ERROR_NOT_MAPPED);
    *address = CUdeviceptr(resource->mapped), *size = resource->size)

}
