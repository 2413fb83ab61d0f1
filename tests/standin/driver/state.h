// The objects of the stand-in driver. One lock guards them all, and one kernel runs at a time.
#pragma once
#include <cuda.h>

#include <cstdint>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "../module.h"
#include "../standin.h"

namespace standin {

using Action = std::function<void()>;
template <class T> using Shared = std::shared_ptr<T>;

inline void require(bool holds, CUresult otherwise = CUDA_ERROR_INVALID_VALUE) {
    if (!holds) throw otherwise;
}

// Handles are never reused, so a stale one is always caught.
template <class Handle, class T> struct Registry {
    std::map<Handle, Shared<T>> live;

    Handle add(Shared<T> object) {
        static uintptr_t next = 0;
        Handle handle = Handle(uintptr_t(this) << 16 ^ (next += 16));
        live[handle] = object;
        return handle;
    }
    Shared<T> at(Handle handle, CUresult otherwise = CUDA_ERROR_INVALID_HANDLE) {
        auto found = live.find(handle);
        require(found != live.end(), otherwise);
        return found->second;
    }
    template <class Context> void drop_all_of(Context context) {
        std::erase_if(live, [&](auto &item) { return item.second->context == context; });
    }
};

struct Stream;
struct Work;

struct Context {
    CUcontext handle;
    CUdevice device;
    int retained = 0;  // a primary context is active while this is positive
    bool primary = false;
    CUresult sticky = CUDA_SUCCESS;
    std::set<Context *> peers;
    std::map<CUlimit, size_t> limits = {{CU_LIMIT_STACK_SIZE, 1024}};
    std::vector<Shared<Stream>> streams;  // the legacy stream first; destroyed ones until idle
    Shared<Work> gate;                    // what all later work waits for
};

// A step of a stream. It runs only when something waits for it.
struct Work {
    Shared<Context> context;
    Action action;
    std::vector<Shared<Work>> after;
    long order;
    bool done = false, polled = false;
    double finished_ms = 0;
};

struct Graph {
    Shared<Context> context;
    std::vector<Action> actions;
    Stream *origin = nullptr;
    bool invalidated = false;
};

struct Stream {
    Shared<Context> context;
    bool blocking = true, destroyed = false;
    std::deque<Shared<Work>> queue;
    Shared<Graph> capture;
};

struct Event {
    Shared<Context> context;
    unsigned flags;
    Shared<Work> work;
    Shared<Graph> capture;
};

enum class Memory { device, managed, pinned, registered, variable };

struct Allocation {
    Shared<Context> context;
    Memory kind;
    char *address, *host_view;
    size_t size;
};

struct Module {
    Shared<Context> context;
    void *library;
    const Image *image;
    ~Module();
};

struct Function {
    Shared<Context> context;
    Shared<Module> module;
    const Kernel *kernel;
    int max_dynamic_shared;
};

// Never destroyed, since finalisers may call the driver while the process exits.
struct State {
    std::recursive_mutex lock;
    bool initialised = false, forked = false;
    std::map<std::string, long long> settings, counts;
    Registry<CUcontext, Context> contexts;
    Registry<CUstream, Stream> streams;
    Registry<CUevent, Event> events;
    Registry<CUmodule, Module> modules;
    Registry<CUfunction, Function> functions;
    Registry<CUgraph, Graph> graphs;
    Registry<CUgraphExec, Graph> executables;
    std::map<char *, Allocation> allocations;
};
inline State &state = *new State;

// control.cpp
CUresult call(const char *name, const Action &body, bool needs_init = true);
#define DRIVER_CALL(...) { return call(__func__, [&] { __VA_ARGS__; }); }

// contexts.cpp
Shared<Context> current();  // throws if there is none, or if it has a sticky error
void healthy(const Shared<Context> &);
int attribute(CUdevice_attribute, CUdevice);

// streams.cpp
Shared<Stream> stream_of(CUstream);
void enqueue(const Shared<Stream> &, Action);
void finish(const Shared<Stream> &);
void drain(const Shared<Context> &);
void forbid_capture(const Shared<Context> &);

// graphics.cpp
void count_graphics(std::map<std::string, long long> &counts);

// memory.cpp
char *allocate(Memory, size_t);
void release(Allocation);
char *view_of(const void *, size_t bytes, CUresult otherwise);
const Allocation *find_allocation(const void *, size_t bytes);
bool reaches(const Shared<Context> &, const Allocation &);
void expose_device_memory(bool);
void free_all_of(const Shared<Context> &);

// threads.cpp
struct Launch { Triple grid, block; unsigned shared_bytes; };
CUresult run_grid(const Image &, const Kernel &, const Launch &, void **arguments);

// tensor.cpp
void multiply_fragments(void **lanes);
void distribute_matrices(void **lanes);
void start_copy(int thread, char *to, const void *from, unsigned bytes, unsigned read);
void commit_copies(int thread);
void finish_copies(int thread, unsigned pending);
void forget_copies(int thread);

// counters.cpp
void note_access(int thread, unsigned site, Access, Space, uint64_t address, unsigned bytes);
void count_accesses(int threads);
void count_launch(const Kernel &, const Launch &);

}  // namespace standin

using namespace standin;
