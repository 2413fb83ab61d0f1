/* The tables that describe the kernels, and the state of one call. */

#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define RT_OPTIONAL __attribute__((unused)) static

enum { RT_CPU = -1, RT_UNCHOSEN = -2, RT_MAX_GPUS = 16 };
enum { RT_VALUE = -1, RT_POINTER = 0 }; /* an input's rank, unless it is a shaped array's */

typedef struct {
    char *data;
    int64_t rank, shape[RT_MAX_RANK], strides[RT_MAX_RANK];
} View;

/* A parameter or a global. Its operand is the address of a value, or else of a View. */
typedef struct {
    const char *name;
    int rank;
    int64_t size, align, scalar_align;
    bool written;
    void *global;
} Input;

/* A message goes between `before` and `after`. `types` has a letter for each printed value. */
typedef struct {
    enum { RT_INDEX, RT_ASSERT, RT_DEPTH, RT_WAIT, RT_PRINT } kind;
    const char *before, *after, *text, *types;
    int axis;
} Site;

typedef struct {
    const char *name;
    int64_t offset, size, kind, gang_stride;
} Region;

/* A block of zeros suits every launch. */
typedef struct {
    void (*entry)(int64_t *job, int64_t role);
    bool (*is_supported)(void);
    bool dense, any_grid;
    int64_t block[3], lanes, run_length;
    bool linear, fused;
    const Site *sites;
    int region_count;
    const Region *regions;
} CpuCode;

/* PTX has the architecture 0. */
typedef struct {
    int architecture;
    const uint64_t *data;
} Image;

/* `constants` names the __constant__ variable, if any, that takes each input's place.
   Code that `is_guarded` takes more after its own `parameter_count`, and has `sites` if it can fail. */
typedef struct {
    bool dense;
    const char *symbol;
    const char *const *constants;
    const Image *images;
    int parameter_count;
    bool is_guarded;
    const Site *sites;
    const char *const *arrays;
    void *modules[RT_MAX_GPUS], *functions[RT_MAX_GPUS];
} GpuCode;

/* One explicit-grid program. Its codes are listed best first. */
typedef struct {
    int input_count;
    const Input *inputs;
    int64_t fixed_shared_bytes;
    int cpu_count;
    const CpuCode *cpu;
    GpuCode *gpu;
} Program;

typedef struct Memory {
    struct Memory *next;
    char *data;
} Memory;

/* After the first failure, each further step of a call does nothing. */
typedef struct {
    const char *kernel;
    int device;
    clcuda_status status;
    const clcuda_launch *launch;
    Memory *memory;
    View partials[2];
    char *record; /* on the GPU, once a kernel that can fail has been launched */
} Run;

/* `may_be_same` is a square of 'y' and 'n': whether two inputs may be one array. It is null if
   the kernel has no parallel loop. `sequential`, if any, serves arguments that overlap. */
typedef struct Kernel {
    const char *name;
    int input_count;
    const Input *inputs;
    const char *may_be_same;
    const struct Kernel *sequential;
    bool is_pinned;
    int64_t block[3], most_threads;
    void (*plan)(Run *, const void *const *operands, void *result);
} Kernel;

static _Thread_local char rt_message[4096];

__attribute__((format(printf, 3, 4))) static void rt_fail(Run *run, clcuda_status status,
                                                          const char *format, ...) {
    if (run->status) return;
    run->status = status;
    va_list values;
    va_start(values, format);
    vsnprintf(rt_message, sizeof rt_message, format, values);
    va_end(values);
}

static int64_t rt_min(int64_t a, int64_t b) { return a < b ? a : b; }
static int64_t rt_max(int64_t a, int64_t b) { return a > b ? a : b; }

static int64_t rt_times(int64_t a, int64_t b) {
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

static View rt_flat(const void *data, int64_t length, int64_t size) {
    return (View){(char *)data, 1, {length}, {size}};
}

static int64_t rt_count(const View *view) {
    int64_t count = 1;
    for (int axis = 0; axis < view->rank; ++axis) count = rt_times(count, view->shape[axis]);
    return count;
}

typedef struct {
    uintptr_t start, end;
} Extent;

static Extent rt_extent(const View *view, int64_t size) {
    Extent extent = {(uintptr_t)view->data, (uintptr_t)view->data};
    if (!rt_count(view)) return extent;
    for (int axis = 0; axis < view->rank; ++axis) {
        uintptr_t reach = (uintptr_t)(view->shape[axis] - 1) * (uintptr_t)view->strides[axis];
        *(view->strides[axis] < 0 ? &extent.start : &extent.end) += reach;
    }
    extent.end += (uintptr_t)size;
    return extent;
}

static bool rt_is_aligned(const View *view, int64_t align) {
    uintptr_t bits = (uintptr_t)view->data;
    for (int axis = 0; axis < view->rank; ++axis)
        if (view->shape[axis] > 1) bits |= (uintptr_t)view->strides[axis];
    return bits % (uintptr_t)align == 0 || !rt_count(view);
}

static bool rt_are_dense(const Program *program, const void *const *operands) {
    for (int at = 0; at < program->input_count; ++at) {
        const Input *input = &program->inputs[at];
        const View *view = input->rank > 0 ? operands[at] : NULL;
        int last = input->rank - 1;
        if (view && view->shape[last] > 1 && view->strides[last] != input->size) return false;
    }
    return true;
}

/* Writes an operand as 64-bit words, and gives their number. */
static int64_t rt_pack(int64_t *words, const Input *input, const void *operand) {
    if (input->rank == RT_VALUE) {
        words[(input->size - 1) / 8] = 0;
        memcpy(words, operand, (size_t)input->size);
        return (input->size + 7) / 8;
    }
    const View *view = operand;
    words[0] = (int64_t)(uintptr_t)view->data;
    if (input->rank == RT_POINTER) return words[1] = rt_count(view), 2;
    memcpy(words + 1, view->shape, 8 * (size_t)input->rank);
    memcpy(words + 1 + input->rank, view->strides, 8 * (size_t)input->rank);
    return 1 + 2 * input->rank;
}

/* A failed assertion, or a bad index into `array`, which is empty if the pointer leads nowhere. */
static void rt_fault(Run *run, const Site *site, const char *array, long long index, long long length,
                     const int64_t *block, const int64_t *thread) {
    char what[1024], axis[32] = "";
    if (site->axis >= 0) snprintf(axis, sizeof axis, "axis %d of ", site->axis);
    if (site->kind == RT_ASSERT)
        snprintf(what, sizeof what, "assertion failed: %s", site->text);
    else if (site->kind == RT_DEPTH)
        snprintf(what, sizeof what,
                 "calls nest %lld deep, past the CPU device's limit of %lld calls or 1 MiB", index,
                 length);
    else if (!*array)
        strcpy(what, "the pointer is null, or points to nothing that this launch was given");
    else
        snprintf(what, sizeof what, "index %lld is out of bounds for %s%s, of length %lld", index,
                 axis, array, length);
    rt_fail(run, CLCUDA_KERNEL_FAULT, "%s%s%s\n  in kernel %s, block (%d, %d, %d), thread (%d, %d, %d)",
            site->before, what, site->after, run->kernel, (int)block[0], (int)block[1], (int)block[2],
            (int)thread[0], (int)thread[1], (int)thread[2]);
}
