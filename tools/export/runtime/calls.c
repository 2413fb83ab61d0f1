/* A call from start to end: the choice of device, the checks of its arguments, and its launches. */

static int rt_device = RT_UNCHOSEN;

/* Makes a device the library's, if it works. */
static void rt_choose(Run *run, const char *name) {
    char *end = "";
    long index = RT_UNCHOSEN;
    if (!strcmp(name, "cpu")) index = RT_CPU;
    else if (!strcmp(name, "cuda")) index = 0;
    else if (!strncmp(name, "cuda:", 5) && name[5] >= '0' && name[5] <= '9') index = strtol(name + 5, &end, 10);
    if (*end || index == RT_UNCHOSEN || index >= RT_MAX_GPUS)
        rt_fail(run, CLCUDA_BAD_ARGUMENT, "no device is called \"%s\": use \"cpu\", \"cuda\" or \"cuda:N\"", name);
    else if (index != RT_CPU && !rt_first_gpu_code())
        rt_fail(run, CLCUDA_DEVICE_ERROR, "these kernels were exported with no code for a GPU");
    if (run->status) return;
    run->device = (int)index;
    if (index != RT_CPU && rt_enter(run)) {
        rt_function(run, rt_first_gpu_code());
        rt_leave();
    }
    if (!run->status) __atomic_store_n(&rt_device, run->device, __ATOMIC_RELEASE);
}

static int rt_current_device(Run *run) {
    int device = __atomic_load_n(&rt_device, __ATOMIC_ACQUIRE);
    if (device != RT_UNCHOSEN) return device;
    pthread_mutex_lock(&rt_gpu_lock);
    const char *name = getenv("CLCUDA_DEVICE");
    if (rt_device == RT_UNCHOSEN && name && *name) {
        rt_choose(run, name);
    } else if (rt_device == RT_UNCHOSEN) {
        Run trial = {.kernel = run->kernel};
        rt_choose(&trial, "cuda");
        if (trial.status) rt_choose(run, "cpu");
        if (trial.status && rt_gpus[0].context)
            fprintf(stderr, "running on the CPU, because the GPU cannot be used: %s\n", rt_message);
    }
    device = rt_device;
    pthread_mutex_unlock(&rt_gpu_lock);
    return device;
}

static clcuda_status rt_use_device(const char *name) {
    Run run = {.kernel = name ? name : ""};
    pthread_mutex_lock(&rt_gpu_lock);
    rt_choose(&run, run.kernel);
    pthread_mutex_unlock(&rt_gpu_lock);
    return run.status;
}

static const char *rt_device_name(void) {
    static _Thread_local char name[24];
    Run run = {.kernel = "the default device"};
    int device = rt_current_device(&run);
    snprintf(name, sizeof name, "cuda:%d", device);
    return run.status ? NULL : device == RT_CPU ? "cpu" : name;
}

#define RT_REFUSE(...) rt_fail(run, CLCUDA_BAD_ARGUMENT, __VA_ARGS__)

static void rt_check_launch(Run *run, const Kernel *kernel, const clcuda_launch *launch) {
    static const long long most_grid[] = {2147483647, 65535, 65535}, most_block[] = {1024, 1024, 64};
    for (int axis = 0; axis < 3; ++axis) {
        long long grid = launch->grid[axis], block = launch->block[axis];
        if (grid < 0 || grid > most_grid[axis])
            RT_REFUSE("the grid of %s is %lld along %c; it must be from 0 to %lld", run->kernel, grid,
                      "xyz"[axis], most_grid[axis]);
        if (block < 1 || block > most_block[axis])
            RT_REFUSE("the block of %s is %lld along %c; it must be from 1 to %lld", run->kernel, block,
                      "xyz"[axis], most_block[axis]);
    }
    if (run->status) return;
    long long threads = launch->block[0] * launch->block[1] * launch->block[2];
    const int64_t *declared = kernel->block;
    if (threads > kernel->most_threads)
        RT_REFUSE("the block of %s has %lld threads; the limit is %d", run->kernel, threads,
                  (int)kernel->most_threads);
    if (declared[0] && memcmp(declared, launch->block, sizeof launch->block))
        RT_REFUSE("%s declares block-dim (%d, %d, %d)", run->kernel, (int)declared[0], (int)declared[1],
                  (int)declared[2]);
}

static void rt_check_array(Run *run, const Input *input, const View *view) {
    uint64_t reach = 0, limit = (uint64_t)1 << (RT_OFFSET_BITS - 1);
    for (int axis = 0; axis < view->rank && !run->status; ++axis) {
        int64_t length = view->shape[axis], step = llabs(rt_max(view->strides[axis], -INT64_MAX));
        if (length < 0 || (reach += (uint64_t)rt_times(rt_max(length - 1, 0), step)) >= limit)
            RT_REFUSE("argument %s of %s has a length of %lld, with a stride of %lld bytes", input->name,
                      run->kernel, (long long)length, (long long)view->strides[axis]);
    }
    if (!view->data && rt_count(view)) RT_REFUSE("argument %s of %s is null", input->name, run->kernel);
}

static void rt_check_alignment(Run *run, const Kernel *kernel, const View *views) {
    for (int at = 0; at < kernel->input_count; ++at) {
        const Input *input = &kernel->inputs[at];
        int align = (int)(run->device == RT_CPU ? input->scalar_align : input->align);
        if (input->rank != RT_VALUE && !rt_is_aligned(&views[at], align))
            RT_REFUSE("argument %s of %s is not aligned to %d bytes", input->name, run->kernel, align);
    }
}

/* The view without its axes of one element, the others in order of their strides' sizes. */
static View rt_sorted(const View *view) {
    View sorted = {.data = view->data};
    for (int axis = 0; axis < view->rank; ++axis) {
        if (view->shape[axis] == 1) continue;
        int64_t at = sorted.rank++;
        for (; at && llabs(sorted.strides[at - 1]) > llabs(view->strides[axis]); --at)
            sorted.shape[at] = sorted.shape[at - 1], sorted.strides[at] = sorted.strides[at - 1];
        sorted.shape[at] = view->shape[axis], sorted.strides[at] = view->strides[axis];
    }
    return sorted;
}

static bool rt_overlaps_itself(const View *view, int64_t reach) {
    View sorted = rt_sorted(view);
    for (int axis = 0; axis < sorted.rank; ++axis) {
        if (llabs(sorted.strides[axis]) < reach) return true;
        reach += llabs(sorted.strides[axis]) * (sorted.shape[axis] - 1);
    }
    return false;
}

/* Columns of one table, for instance: within each period, either keeps to bytes of its own. */
static bool rt_interleave(const View *a, int64_t a_size, const View *b, int64_t b_size) {
    View parts[] = {rt_sorted(a), rt_sorted(b)};
    while (parts[0].rank && parts[1].rank) {
        int64_t period = llabs(parts[0].strides[--parts[0].rank]);
        if (!period || period != llabs(parts[1].strides[--parts[1].rank])) return false;
        Extent x = rt_extent(&parts[0], a_size), y = rt_extent(&parts[1], b_size);
        int64_t gap = ((int64_t)(y.start - x.start) % period + period) % period;
        if (gap >= (int64_t)(x.end - x.start) && gap + (int64_t)(y.end - y.start) <= period) return true;
        if (rt_max((int64_t)x.end, (int64_t)y.end) - rt_min((int64_t)x.start, (int64_t)y.start) > period)
            return false;
    }
    return false;
}

/* Whether two inputs, or one alone, could make a result depend on the order of a loop's passes. */
static bool rt_clash(const Kernel *kernel, const View *views, int at, int other) {
    const Input *a = &kernel->inputs[at], *b = &kernel->inputs[other];
    if (a->rank == RT_VALUE || b->rank == RT_VALUE || !(a->written || b->written)) return false;
    if (!rt_count(&views[at]) || !rt_count(&views[other])) return false;
    if (at == other) return rt_overlaps_itself(&views[at], a->size);
    if (a->size == b->size && !memcmp(&views[at], &views[other], sizeof(View)))
        return kernel->may_be_same[at * kernel->input_count + other] != 'y';
    Extent x = rt_extent(&views[at], a->size), y = rt_extent(&views[other], b->size);
    return x.start < y.end && y.start < x.end && !rt_interleave(&views[at], a->size, &views[other], b->size);
}

static void rt_launch(Run *run, const Program *program, const void *const *operands,
                      const clcuda_launch *launch) {
    if (launch->shared_bytes < 0 || launch->shared_bytes > RT_MAX_SHARED_BYTES - program->fixed_shared_bytes)
        RT_REFUSE("shared_bytes is %lld; for %s it must be from 0 to %d", (long long)launch->shared_bytes,
                  run->kernel, (int)(RT_MAX_SHARED_BYTES - program->fixed_shared_bytes));
    if (run->status || !launch->grid[0] || !launch->grid[1] || !launch->grid[2]) return;
    (run->device == RT_CPU ? rt_cpu_launch : rt_gpu_launch)(run, program, operands, launch);
}

static void rt_run(Run *run, const Kernel *kernel, const void *const *arguments, const View *given,
                   void *result) {
    int count = kernel->input_count;
    View views[count + 1];
    const void *operands[count + 1];
    memcpy(views, given, sizeof views);
    for (int at = 0; at < count; ++at)
        operands[at] = kernel->inputs[at].rank == RT_VALUE ? arguments[at] : &views[at];
    if (run->device != RT_CPU) rt_upload(run, kernel, views);
    rt_check_alignment(run, kernel, views);
    if (!run->status) kernel->plan(run, operands, result);
    if (run->device != RT_CPU) rt_checked(run, "cuStreamSynchronize", rt_cuda.cuStreamSynchronize(NULL));
    rt_check_record(run);
    for (int at = 0; at < count && !run->status; ++at)
        if (kernel->inputs[at].written && views[at].data != given[at].data)
            rt_download(run, &given[at], &views[at], kernel->inputs[at].size);
    rt_release(run);
}

static clcuda_status rt_call(const Kernel *kernel, const clcuda_launch *launch,
                             const void *const *arguments, void *result) {
    Run state = {.kernel = kernel->name, .launch = launch}, *run = &state;
    View views[kernel->input_count + 1];
    memset(views, 0, sizeof views);
    if (launch) rt_check_launch(run, kernel, launch);
    for (int at = 0; at < kernel->input_count; ++at) {
        const Input *input = &kernel->inputs[at];
        if (input->rank == RT_VALUE) continue;
        views[at] = input->global ? rt_flat(input->global, 1, input->size) : *(const View *)arguments[at];
        rt_check_array(run, input, &views[at]);
    }
    for (int at = 0; kernel->may_be_same && at < kernel->input_count; ++at)
        for (int other = 0; other <= at && !run->status; ++other) {
            const char *name = kernel->inputs[at].name;
            if (!rt_clash(kernel, views, at, other)) continue;
            if (kernel->sequential) return rt_call(kernel->sequential, launch, arguments, result);
            if (at == other) RT_REFUSE("argument %s of %s is written, but its elements overlap", name, run->kernel);
            RT_REFUSE("arguments %s and %s of %s may overlap, and one of them is written; pass a copy",
                      kernel->inputs[other].name, name, run->kernel);
        }
    if (!run->status) run->device = rt_current_device(run);
    if (!run->status && run->device != RT_CPU) {
        pthread_mutex_lock(&rt_gpu_lock);
        if (rt_enter(run)) {
            if (!kernel->is_pinned) rt_run(run, kernel, arguments, views, result);
            for (int at = 0; kernel->is_pinned && at < kernel->input_count; ++at)
                if (views[at].data && rt_is_on_gpu(views[at].data))
                    RT_REFUSE("%s is pinned to the CPU, but its argument %s is on a GPU", kernel->name,
                              kernel->inputs[at].name);
            rt_leave();
        }
        pthread_mutex_unlock(&rt_gpu_lock);
        if (kernel->is_pinned) run->device = RT_CPU;
    }
    if (!run->status && run->device == RT_CPU) rt_run(run, kernel, arguments, views, result);
    return run->status;
}
