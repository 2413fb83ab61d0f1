// The interface between the stand-in driver and CUDA C that was built for the host.
#pragma once

namespace standin {

struct Triple { unsigned x, y, z; };
enum class WarpOp { sync, ballot, any, all, index, up, down, butterfly, aligned };
enum class Access : char { read, uncached_read, write, atomic };
enum class Space : char { global, shared, other };
enum class Format : char { f16, bf16, tf32 };

// One lane's operands of `mma`, whose result replaces `c`, and of `ldmatrix`.
struct Fragments { Format format; unsigned a[4], b[2]; float c[4]; };
struct Matrices { int count; bool transposes; const char *row; unsigned registers[4]; };

// The state of the running thread, and the services of the scheduler.
struct Machine {
    Triple thread, block, block_dim, grid_dim;
    unsigned lane;
    void (*barrier)(const void *site);
    unsigned long long (*warp)(WarpOp, unsigned mask, unsigned long long value, int operand, int width);
    void (*yield)();
    void (*exit)();
    void (*fault)(int status, const char *why);
    bool (*is_local)(const void *);
    void (*note)(unsigned site, Access, Space, unsigned long long address, unsigned bytes);
    void (*multiply)(Fragments *, const void *site);
    void (*load_matrices)(Matrices *, const void *site);
    void (*copy_async)(char *to, const void *from, unsigned bytes, unsigned read);
    void (*commit_copies)();
    void (*wait_for_copies)(unsigned pending);
    long long instructions;
};

struct Parameter {
    unsigned long size;
    unsigned long pointee_alignment;  // 0 unless the parameter is, or starts with, a pointer
};

struct Kernel {
    const char *name;
    void (*run)(void **arguments);
    const Parameter *parameters;
    const int *offsets;
    int parameter_count, max_threads, registers, static_shared_bytes, instructions;
};

struct Variable { const char *name; unsigned long size; };

constexpr int most_shared_bytes = 227 * 1024;
constexpr int shared_guard_bytes = 256;

// Both lists end with a null name.
struct Image {
    Machine **machine;
    char *static_shared, *static_shared_end, *dynamic_shared;
    const Kernel *kernels;
    const Variable *variables;
};

}  // namespace standin
