/* Launches on a GPU, through a driver that is loaded on first use. All of it runs under one lock. */

static pthread_mutex_t rt_gpu_lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
    bool is_ready;
    int (*cuInit)(unsigned);
    int (*cuGetErrorName)(int, const char **);
    int (*cuDeviceGet)(int *, int);
    int (*cuDeviceGetAttribute)(int *, int, int);
    int (*cuDevicePrimaryCtxRetain)(void **, int);
    int (*cuCtxPushCurrent_v2)(void *);
    int (*cuCtxPopCurrent_v2)(void **);
    int (*cuStreamSynchronize)(void *);
    int (*cuPointerGetAttribute)(void *, int, char *);
    int (*cuMemAlloc_v2)(char **, size_t);
    int (*cuMemFree_v2)(char *);
    int (*cuMemsetD8_v2)(char *, unsigned char, size_t);
    int (*cuMemcpyHtoD_v2)(char *, const void *, size_t);
    int (*cuMemcpyDtoH_v2)(void *, char *, size_t);
    int (*cuMemcpyDtoDAsync_v2)(char *, char *, size_t, void *);
    int (*cuModuleLoadData)(void **, const void *);
    int (*cuModuleGetFunction)(void **, void *, const char *);
    int (*cuModuleGetGlobal_v2)(char **, size_t *, void *, const char *);
    int (*cuFuncSetAttribute)(void *, int, int);
    int (*cuLaunchKernel)(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                          unsigned, void *, void **, void **);
} rt_cuda;

static struct {
    void *context;
    int architecture;
} rt_gpus[RT_MAX_GPUS];

static bool rt_checked(Run *run, const char *call, int code) {
    if (!code) return true;
    const char *name = NULL;
    rt_cuda.cuGetErrorName(code, &name);
    bool is_fault = code == RT_CUDA_ERROR_ASSERT || code == RT_CUDA_ERROR_ILLEGAL_ADDRESS ||
                    code == RT_CUDA_ERROR_MISALIGNED_ADDRESS || code == RT_CUDA_ERROR_LAUNCH_FAILED;
    clcuda_status status = code == RT_CUDA_ERROR_OUT_OF_MEMORY ? CLCUDA_OUT_OF_MEMORY : CLCUDA_DEVICE_ERROR;
    rt_fail(run, is_fault ? CLCUDA_KERNEL_FAULT : status, "%s: %s gave %s (%d)", run->kernel, call,
            name ? name : "an unknown error", code);
    return false;
}

#define RT_CUDA(call, ...) (!run->status && rt_checked(run, #call, rt_cuda.call(__VA_ARGS__)))
#define RT_FIND(call) rt_find(run, library, #call, &rt_cuda.call)

static void rt_find(Run *run, void *library, const char *name, void *slot) {
    void *address = dlsym(library, name);
    if (!address) rt_fail(run, CLCUDA_DEVICE_ERROR, "the driver is too old: it lacks %s", name);
    memcpy(slot, &address, sizeof address);
}

static void rt_load_driver(Run *run) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library) {
        rt_fail(run, CLCUDA_DEVICE_ERROR, "the GPU's driver cannot be loaded: %s", dlerror());
        return;
    }
    RT_FIND(cuInit), RT_FIND(cuGetErrorName), RT_FIND(cuDeviceGet), RT_FIND(cuDeviceGetAttribute);
    RT_FIND(cuDevicePrimaryCtxRetain), RT_FIND(cuCtxPushCurrent_v2), RT_FIND(cuCtxPopCurrent_v2);
    RT_FIND(cuStreamSynchronize), RT_FIND(cuPointerGetAttribute), RT_FIND(cuMemAlloc_v2);
    RT_FIND(cuMemFree_v2), RT_FIND(cuMemsetD8_v2), RT_FIND(cuMemcpyHtoD_v2), RT_FIND(cuMemcpyDtoH_v2);
    RT_FIND(cuMemcpyDtoDAsync_v2), RT_FIND(cuModuleLoadData), RT_FIND(cuModuleGetFunction);
    RT_FIND(cuModuleGetGlobal_v2), RT_FIND(cuFuncSetAttribute), RT_FIND(cuLaunchKernel);
    rt_cuda.is_ready = RT_CUDA(cuInit, 0);
}

/* Makes the primary context of the run's GPU current. */
static bool rt_enter(Run *run) {
    if (!rt_cuda.is_ready) rt_load_driver(run);
    void **context = &rt_gpus[run->device].context, *retained;
    int device, major, minor;
    if (!*context && RT_CUDA(cuDeviceGet, &device, run->device) &&
        RT_CUDA(cuDeviceGetAttribute, &major, RT_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device) &&
        RT_CUDA(cuDeviceGetAttribute, &minor, RT_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device) &&
        RT_CUDA(cuDevicePrimaryCtxRetain, &retained, device)) {
        *context = retained;
        rt_gpus[run->device].architecture = 10 * major + minor;
    }
    return RT_CUDA(cuCtxPushCurrent_v2, *context);
}

static void rt_leave(void) {
    void *context;
    rt_cuda.cuCtxPopCurrent_v2(&context);
}

static bool rt_is_on_gpu(char *data) {
    unsigned kind = 0;
    int code = rt_cuda.cuPointerGetAttribute(&kind, RT_CU_POINTER_ATTRIBUTE_MEMORY_TYPE, data);
    return !code && kind != RT_CU_MEMORYTYPE_HOST;
}

/* Takes the newest cubin that the GPU runs, or else the PTX, which comes last. */
static void *rt_function(Run *run, GpuCode *code) {
    void **module = &code->modules[run->device], **function = &code->functions[run->device], *found;
    int have = rt_gpus[run->device].architecture;
    for (const Image *image = code->images; !*module && !run->status; ++image) {
        int need = image->architecture;
        if (need && (need / 10 != have / 10 || need > have)) continue;
        int status = rt_cuda.cuModuleLoadData(&found, image->data);
        if (status == RT_CUDA_ERROR_INVALID_PTX || status == RT_CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
            rt_fail(run, CLCUDA_DEVICE_ERROR,
                    "%s: no cubin suits this GPU, and its driver refuses the PTX (%d); export with "
                    "--arch sm_%d", run->kernel, status, have);
        if (need && status == RT_CUDA_ERROR_NO_BINARY_FOR_GPU) continue;
        if (rt_checked(run, "cuModuleLoadData", status)) *module = found;
    }
    if (!*function && RT_CUDA(cuModuleGetFunction, &found, *module, code->symbol)) *function = found;
    return *function;
}

/* Where a thread that fails writes that down. One more word follows, for it to claim the record. */
static char *rt_record(Run *run) {
    GpuCode *first = rt_first_gpu_code();
    size_t size;
    if (!run->record && rt_function(run, first) &&
        RT_CUDA(cuModuleGetGlobal_v2, &run->record, &size, first->modules[run->device], RT_RECORD_SYMBOL))
        (void)RT_CUDA(cuMemsetD8_v2, run->record, 0, size);
    return run->record;
}

/* Waits for the launches so far, if any can fail, and reports the first that did. */
static void rt_check_record(Run *run) {
    int64_t words[RT_WORD_COUNT];
    if (!run->record || !RT_CUDA(cuMemcpyDtoH_v2, words, run->record, sizeof words)) return;
    if (!words[RT_WORD_FAILED]) return;
    const GpuCode *code = (const GpuCode *)(uintptr_t)words[RT_WORD_KERNEL];
    rt_fault(run, &code->sites[words[RT_WORD_SITE]], code->arrays[words[RT_WORD_NAME]],
             words[RT_WORD_INDEX], words[RT_WORD_LENGTH], words + RT_WORD_BLOCK, words + RT_WORD_THREAD);
}

static void rt_gpu_launch(Run *run, const Program *program, const void *const *operands,
                          const clcuda_launch *launch) {
    GpuCode *code = program->gpu + (program->gpu->dense && !rt_are_dense(program, operands));
    void *function = rt_function(run, code), *parameters[2 * program->input_count + 4];
    int64_t words[RT_MAX_WORDS], *next = words;
    uintptr_t record = code->sites ? (uintptr_t)rt_record(run) : 0;
    uint64_t context[] = {(uint64_t)launch->shared_bytes, record + 8 * RT_WORD_COUNT, record, (uintptr_t)code};
    for (int at = 0, count = 0; at <= program->input_count; ++at) {
        char *address;
        size_t size;
        if (at == code->parameter_count && code->is_guarded) {
            for (int own = 0; own < at; ++own) /* a pointer's length follows its address */
                if (program->inputs[own].rank == RT_POINTER) parameters[count++] = (int64_t *)parameters[own] + 1;
            for (int word = 0; word < 4; ++word) parameters[count++] = &context[word];
        }
        if (at == program->input_count) break;
        if (!code->constants[at]) {
            parameters[count++] = next;
            next += rt_pack(next, &program->inputs[at], operands[at]);
        } else if (RT_CUDA(cuModuleGetGlobal_v2, &address, &size, code->modules[run->device],
                           code->constants[at])) {
            (void)RT_CUDA(cuMemcpyDtoDAsync_v2, address, ((const View *)operands[at])->data, size, NULL);
        }
    }
    const int64_t *grid = launch->grid, *block = launch->block;
    if (program->fixed_shared_bytes + launch->shared_bytes > RT_MAX_FIXED_SHARED_BYTES)
        (void)RT_CUDA(cuFuncSetAttribute, function, RT_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                      (int)launch->shared_bytes);
    (void)RT_CUDA(cuLaunchKernel, function, (unsigned)grid[0], (unsigned)grid[1], (unsigned)grid[2],
                  (unsigned)block[0], (unsigned)block[1], (unsigned)block[2],
                  (unsigned)launch->shared_bytes, NULL, parameters, NULL);
}
