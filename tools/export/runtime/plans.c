/* What the serial code of a kernel with parallel loops calls. */

RT_OPTIONAL const clcuda_launch rt_one_thread = {{1, 1, 1}, {1, 1, 1}, 0};

/* Blocks of `width` by `height` threads: x runs along the last axis, y along `row_axis`. */
typedef struct {
    const Program *program;
    int64_t width, height;
    int row_axis;
} Tiling;

RT_OPTIONAL View rt_cell(Run *run, View view, int64_t size) {
    for (int64_t axis = view.rank; axis--; size *= view.shape[axis]) view.strides[axis] = size;
    view.data = rt_allocate(run, (size_t)size);
    if (run->device != RT_CPU) (void)RT_CUDA(cuMemsetD8_v2, view.data, 0, (size_t)size);
    return view;
}

/* A time loop keeps its array from one step to the next. */
RT_OPTIONAL void rt_scratch(Run *run, View *kept, View view, int64_t size) {
    for (int64_t axis = view.rank; axis--; size = rt_times(size, rt_max(view.shape[axis], 1)))
        view.shape[axis] = rt_max(view.shape[axis], 0), view.strides[axis] = size;
    if (kept->data && !memcmp(kept->shape, view.shape, sizeof view.shape)) return;
    view.data = rt_allocate(run, (size_t)size);
    *kept = view;
}

RT_OPTIONAL int64_t rt_groups(Run *run, int64_t a_core, int64_t on_gpu) {
    return run->device == RT_CPU ? a_core * rt_max(sysconf(_SC_NPROCESSORS_ONLN), 1) : on_gpu;
}

RT_OPTIONAL void *rt_fetch(Run *run, const View *cell, void *value, size_t size) {
    rt_check_record(run);
    if (run->device != RT_CPU) (void)RT_CUDA(cuMemcpyDtoH_v2, value, cell->data, size);
    else if (!run->status) memcpy(value, cell->data, size);
    return value;
}

/* `kind` is '/' or '%', which truncate, or 'f' or 'm' for the floor's quotient and remainder. */
RT_OPTIONAL uint64_t rt_divide(Run *run, char kind, bool is_signed, uint64_t a, uint64_t b,
                               const char *message) {
    bool wants_quotient = kind == '/' || kind == 'f';
    if (!b) return rt_fail(run, CLCUDA_KERNEL_FAULT, "%s", message), 0;
    if (!is_signed) return wants_quotient ? a / b : a % b;
    int64_t x = (int64_t)a, y = (int64_t)b;
    if (y == -1) return wants_quotient ? -a : 0;
    int64_t quotient = x / y, rest = x % y;
    if ((kind == 'f' || kind == 'm') && rest && (rest < 0) != (y < 0)) --quotient, rest += y;
    return (uint64_t)(wants_quotient ? quotient : rest);
}

RT_OPTIONAL uint64_t rt_abs(int64_t a) { return a < 0 ? -(uint64_t)a : (uint64_t)a; }
RT_OPTIONAL uint64_t rt_shl(uint64_t a, uint64_t count) { return count < 64 ? a << count : 0; }
RT_OPTIONAL int64_t rt_shr(int64_t a, uint64_t count) { return a >> (count < 64 ? count : 63); }
RT_OPTIONAL uint64_t rt_unsigned_shr(uint64_t a, uint64_t n) { return n < 64 ? a >> n : 0; }
RT_OPTIONAL uint64_t rt_unsigned_min(uint64_t a, uint64_t b) { return a < b ? a : b; }
RT_OPTIONAL uint64_t rt_unsigned_max(uint64_t a, uint64_t b) { return a > b ? a : b; }
RT_OPTIONAL int rt_compare(int64_t a, int64_t b) { return (a > b) - (a < b); }
RT_OPTIONAL int rt_unsigned_compare(uint64_t a, uint64_t b) { return (a > b) - (a < b); }

static int64_t rt_ceiling(int64_t size, int64_t divisor) { return (size - 1) / divisor + 1; }

RT_OPTIONAL bool rt_is_empty(int rank, const int64_t *extents) {
    while (rank--)
        if (extents[rank] <= 0) return true;
    return false;
}

static int64_t rt_layers(const Tiling *tiling, int rank, const int64_t *extents) {
    int64_t layers = 1;
    for (int axis = 0; axis < rank - 1; ++axis)
        if (axis != tiling->row_axis) layers = rt_times(layers, extents[axis]);
    return layers;
}

/* The loop's own operands go at `own`. A narrower integer is the start of a little-endian one. */
RT_OPTIONAL void rt_pfor(Run *run, const Tiling *tiling, int rank, const int64_t *extents,
                         const void **operands, int own) {
    if (rt_is_empty(rank, extents)) return;
    int64_t first[3], columns = rt_ceiling(extents[rank - 1], tiling->width);
    int64_t rows = rank == 1 ? 1 : rt_ceiling(extents[tiling->row_axis], tiling->height);
    int64_t layers = rt_layers(tiling, rank, extents);
    for (int axis = 0; axis < rank; ++axis) operands[own + axis] = &extents[axis];
    for (int axis = 0; axis < rank && axis < 3; ++axis) operands[own + rank + axis] = &first[axis];
    for (first[2] = 0; first[2] < layers && !run->status; first[2] += 65535)
        for (first[1] = 0; first[1] < rows && !run->status; first[1] += 65535)
            for (first[0] = 0; first[0] < columns && !run->status; first[0] += INT32_MAX) {
                clcuda_launch launch = {
                    {rt_min(columns - first[0], INT32_MAX), rt_min(rows - first[1], 65535),
                     rt_min(layers - first[2], 65535)},
                    {tiling->width, tiling->height, 1},
                    0,
                };
                rt_launch(run, tiling->program, operands, &launch);
            }
}

__extension__ typedef __int128 Wide;

RT_OPTIONAL bool rt_is_small(Wide size, int bits) { return size < (Wide)1 << bits && -size < (Wide)1 << bits; }

/* Whether the last axis has no gaps; and if `compact`, no stride is negative and 2 GiB hold it all. */
RT_OPTIONAL bool rt_is_plain(const View *view, int64_t size, bool compact) {
    Wide reach = 0;
    for (int axis = 0; axis < view->rank && compact; ++axis) {
        reach += (Wide)view->shape[axis] * view->strides[axis];
        if (view->strides[axis] < 0 || reach > INT32_MAX) return false;
    }
    return view->strides[view->rank - 1] == size;
}

/* A loop nest whose blocks are each one gang of `lanes`, and run a multiple of `group` passes.
   Gives false if it would take too many blocks. A reduction's passes leave their `values`. */
RT_OPTIONAL bool rt_nest(Run *run, const Program *program, int64_t lanes, int64_t group, int rank,
                         const int64_t *extents, const void **operands, int own, View *values,
                         int64_t value_size) {
    int64_t rows = 1, last = extents[rank - 1];
    for (int axis = 0; axis < rank - 1; ++axis) rows = rt_times(rows, extents[axis]);
    int64_t wanted = rt_ceiling(RT_BLOCKS_A_CORE * rt_max(rt_cores(), 1), rows);
    int64_t passes = rt_times(rt_ceiling(last, wanted * group), group), parts = rt_ceiling(last, passes);
    if (rt_times(rows, parts) >= RT_USUAL_BLOCKS || (values && last > RT_MOST_VALUES)) return false;
    if (values) rt_scratch(run, values, (View){.rank = 1, .shape = {last}}, value_size);
    const void **next = operands + own;
    for (int axis = 0; axis < rank; ++axis) *next++ = &extents[axis];
    *next++ = &passes, *next++ = &parts;
    if (values) *next = values;
    rt_launch(run, program, operands, &(clcuda_launch){{rows * parts, 1, 1}, {lanes, 1, 1}, 0});
    return true;
}

/* `tilings` has one for each row axis. The second last serves, unless most of a block would idle. */
RT_OPTIONAL const Tiling *rt_by_row_axis(const Tiling *tilings, int rank, const int64_t *extents) {
    int best = rank - 2;
    if (extents[best] > tilings->height / 2) return tilings + best;
    for (int axis = best; axis--;)
        if (extents[axis] > extents[best]) best = axis;
    return tilings + best;
}

/* One pass of a reduction over `*partials`, or over its own range if that has no data.
   Its results become `*partials`; the last pass writes `result` and gives false. */
RT_OPTIONAL bool rt_reduce(Run *run, const Tiling *tiling, int rank, const int64_t *extents,
                           const void **operands, int own, const View *result, View *partials) {
    int64_t threads = tiling->width * tiling->height, last = extents[rank - 1], count = 1;
    for (int axis = 0; axis < rank; ++axis) count = rt_times(count, extents[axis]);
    bool is_later = partials->data && (partials->data == run->partials[0].data ||
                                       partials->data == run->partials[1].data);
    int64_t length = rt_ceiling(count, threads * (is_later ? 1 : RT_ENOUGH_BLOCKS));
    length = rt_min(rt_max(length, RT_SHORTEST_RUN), is_later ? RT_LONGEST_LATER_RUN : RT_LONGEST_RUN);
    int64_t across = rt_min(length, rt_ceiling(last, tiling->width)), down = 1, rows = 1;
    int64_t columns = rt_ceiling(last, (rank == 1 ? threads : tiling->width) * across);
    if (rank > 1) {
        down = rt_min(length / across, rt_ceiling(extents[tiling->row_axis], tiling->height));
        rows = rt_ceiling(extents[tiling->row_axis], tiling->height * down);
    }
    int64_t blocks = rt_times(rt_times(columns, rows), rt_layers(tiling, rank, extents));
    if (blocks > INT32_MAX) rt_fail(run, CLCUDA_KERNEL_FAULT, "a preduce of %s is too large", run->kernel);
    bool is_last = blocks == 1;
    View results = *result;
    if (!is_last) {
        View *spare = &run->partials[partials->data && partials->data == run->partials[0].data];
        int64_t size = result->strides[0], bytes = rt_times(blocks, size);
        if (spare->shape[0] < bytes) *spare = rt_flat(rt_allocate(run, 2 * (size_t)bytes), rt_times(2, bytes), 1);
        results = rt_flat(spare->data, blocks, size);
    }
    const void **next = operands + own;
    for (int axis = 0; axis < rank; ++axis) *next++ = &extents[axis];
    *next++ = &across, *next++ = &down, *next++ = &columns, *next++ = &rows;
    *next++ = &is_last, *next++ = &results;
    if (partials->data) *next = partials;
    clcuda_launch launch = {{blocks, 1, 1}, {tiling->width, tiling->height, 1}, 0};
    rt_launch(run, tiling->program, operands, &launch);
    *partials = results;
    return !is_last && !run->status;
}
