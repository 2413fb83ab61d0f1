/* Launches on the CPU. The caller starts alone, and offers a launch that lasts to the workers. */

typedef struct {
    _Alignas(64) int64_t words[RT_JOB_SIZE];
    const CpuCode *code;
    bool is_offered;
} Job;

static struct {
    pthread_mutex_t lock;
    pthread_cond_t offered, finished;
    Job *job;
    bool is_taken;
    int64_t generation, busy, workers;
} rt_pool = {
    .lock = PTHREAD_MUTEX_INITIALIZER,
    .offered = PTHREAD_COND_INITIALIZER,
    .finished = PTHREAD_COND_INITIALIZER,
};

static int64_t rt_threads; /* 0 if the setting is bad */

static void rt_forget_workers(void) {
    memset(&rt_pool, 0, sizeof rt_pool);
    pthread_mutex_init(&rt_pool.lock, NULL);
    pthread_cond_init(&rt_pool.offered, NULL);
    pthread_cond_init(&rt_pool.finished, NULL);
}

static void rt_count_threads(void) {
    pthread_atfork(NULL, NULL, rt_forget_workers);
    const char *setting = getenv("CLCUDA_NUM_THREADS");
    if (setting && *setting) {
        char *end;
        long count = strtol(setting, &end, 10);
        rt_threads = *end || count < 1 || count > 1024 ? 0 : count;
        return;
    }
    rt_threads = rt_max(sysconf(_SC_NPROCESSORS_ONLN), 1);
#ifdef CPU_COUNT
    cpu_set_t usable;
    if (!sched_getaffinity(0, sizeof usable, &usable)) rt_threads = CPU_COUNT(&usable);
#endif
}

/* A thread spins for about a third of a millisecond before it sleeps, since waking is slow. */
enum { RT_SPINS = 1 << 14 };
#define RT_PEEK(word) __atomic_load_n(&(word), __ATOMIC_RELAXED)

static void rt_pause(void) {
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    __asm__ volatile("yield");
#endif
}

static int64_t rt_cores(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, rt_count_threads);
    return rt_threads;
}

static void *rt_work(void *role) {
    for (int64_t seen = 0;;) {
        for (int spins = RT_SPINS; spins-- && RT_PEEK(rt_pool.generation) == seen;) rt_pause();
        pthread_mutex_lock(&rt_pool.lock);
        while (!rt_pool.job || rt_pool.generation == seen)
            pthread_cond_wait(&rt_pool.offered, &rt_pool.lock);
        Job *job = rt_pool.job;
        seen = rt_pool.generation;
        __atomic_add_fetch(&rt_pool.busy, 1, __ATOMIC_RELAXED);
        pthread_mutex_unlock(&rt_pool.lock);
        job->code->entry(job->words, (intptr_t)role);
        pthread_mutex_lock(&rt_pool.lock);
        if (!__atomic_sub_fetch(&rt_pool.busy, 1, __ATOMIC_RELAXED)) pthread_cond_signal(&rt_pool.finished);
        pthread_mutex_unlock(&rt_pool.lock);
    }
    return NULL;
}

/* If threads run short, launches are only slower. */
static void rt_start_workers(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 8 << 20);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    while (rt_pool.workers + 1 < rt_threads &&
           !pthread_create(&thread, &attributes, rt_work, (void *)(intptr_t)(rt_pool.workers + 1)))
        ++rt_pool.workers;
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static int64_t rt_poll(int64_t *words, int64_t role) {
    Job *job = (Job *)words;
    if (!role && !job->is_offered && rt_threads > 1 &&
        __atomic_load_n(&words[RT_JOB_CLAIMED], __ATOMIC_RELAXED) < words[RT_JOB_BLOCKS]) {
        pthread_mutex_lock(&rt_pool.lock);
        if (!rt_pool.is_taken) {
            rt_pool.is_taken = job->is_offered = true;
            rt_pool.job = job;
            __atomic_add_fetch(&rt_pool.generation, 1, __ATOMIC_RELAXED);
            if (!rt_pool.workers) rt_start_workers();
            pthread_cond_broadcast(&rt_pool.offered);
        }
        pthread_mutex_unlock(&rt_pool.lock);
    }
    return __atomic_load_n(&words[RT_JOB_STOP], __ATOMIC_RELAXED) ? 0 : 1 << 22;
}

static void rt_withdraw(void) {
    for (int spins = RT_SPINS; spins-- && RT_PEEK(rt_pool.busy);) rt_pause();
    pthread_mutex_lock(&rt_pool.lock);
    rt_pool.job = NULL;
    while (rt_pool.busy) pthread_cond_wait(&rt_pool.finished, &rt_pool.lock);
    rt_pool.is_taken = false;
    pthread_mutex_unlock(&rt_pool.lock);
}

/* `directive` has no letter yet. The types are int, uint, long and ulong ("iulm") and double. */
static void rt_print_value(const char *directive, int length, char letter, char type, int64_t word) {
    char format[64];
    bool is_signed = (type == 'i' || type == 'l') && (letter == 'd' || letter == 'i');
    if (type == 'd' || letter == 'c') {
        double number;
        memcpy(&number, &word, sizeof number);
        snprintf(format, sizeof format, "%.*s%c", length, directive, letter);
        type == 'd' ? printf(format, number) : printf(format, (int)word);
        return;
    }
    if (type == 'i' || type == 'u') word = is_signed ? (int64_t)(int32_t)word : (uint32_t)word;
    if (!is_signed && word < 0 && (letter == 'd' || letter == 'i')) letter = 'u';
    snprintf(format, sizeof format, "%.*sll%c", length, directive, letter);
    printf(format, (long long)word);
}

static void rt_print(int64_t *words, int64_t number, const int64_t *values) {
    const Site *site = &((Job *)words)->code->sites[number];
    const char *types = site->types;
    flockfile(stdout);
    for (const char *text = site->text; *text; ++text) {
        const char *start = text;
        if (*text == '%') text += 1 + strspn(text + 1, "-+ #.0123456789");
        if (text == start || *text == '%') putchar(*text);
        else rt_print_value(start, (int)(text - start), *text, *types++, *values++);
    }
    fflush(stdout);
    funlockfile(stdout);
}

/* A thread that spins may be waiting for the caller's own threads, so it is left to wait. */
static int64_t rt_is_stuck(int64_t *job, int64_t *since) { return (void)job, (void)since, 0; }

static void rt_report(Run *run, const Program *program, const Job *job, const int64_t *block) {
    const CpuCode *code = job->code;
    const int64_t *fault = job->words + RT_JOB_FAULT;
    const Site *site = &code->sites[fault[RT_FAULT_SITE]];
    long long index = fault[RT_FAULT_INDEX], length = fault[RT_FAULT_LENGTH];
    int64_t region = fault[RT_FAULT_REGION] - 1, hosted = program->input_count;
    const char *array = site->text;
    if (!*array && region >= 0 && region < hosted + code->region_count)
        array = region < hosted ? program->inputs[region].name : code->regions[region - hosted].name;
    int64_t position = fault[RT_FAULT_GANG] * code->lanes + fault[RT_FAULT_LANE], width = block[0];
    if (!code->linear && !code->fused) width += (code->run_length - width % code->run_length) % code->run_length;
    int64_t row = position / width, across = fault[RT_FAULT_BLOCK];
    if (code->fused) across += row, row = fault[RT_FAULT_ROW];
    rt_fault(run, site, array, index, length,
             (int64_t[]){across, fault[RT_FAULT_BLOCK + 1], fault[RT_FAULT_BLOCK + 2]},
             (int64_t[]){position % width, row % block[1], row / block[1]});
}

static const CpuCode *rt_cpu_code(const Program *program, bool dense, const clcuda_launch *launch) {
    const int64_t *block = launch->block;
    for (const CpuCode *code = program->cpu; code < program->cpu + program->cpu_count; ++code)
        if ((dense || !code->dense) && code->is_supported() &&
            (code->any_grid || launch->grid[0] < RT_USUAL_BLOCKS) &&
            (!code->block[0] || !memcmp(code->block, block, sizeof code->block)))
            return code;
    return NULL;
}

static void rt_cpu_launch(Run *run, const Program *program, const void *const *operands,
                          const clcuda_launch *launch) {
    const CpuCode *code = rt_cpu_code(program, rt_are_dense(program, operands), launch);
    if (!rt_cores()) rt_fail(run, CLCUDA_BAD_ARGUMENT, "CLCUDA_NUM_THREADS must be from 1 to 1024");
    if (!code)
        rt_fail(run, CLCUDA_DEVICE_ERROR,
                "%s was exported for instructions that this processor lacks: " RT_CPU_NAMES, run->kernel);
    if (run->status) return;

    int row_count = 1 + program->input_count + code->region_count;
    int64_t rows[row_count][RT_ENTRY_SIZE], request[RT_REQUEST_ARGUMENTS + RT_MAX_WORDS];
    int64_t *next = request + RT_REQUEST_ARGUMENTS;
    memset(rows, 0, sizeof rows);
    for (int at = 0; at < program->input_count; ++at) {
        const Input *input = &program->inputs[at];
        next += rt_pack(next, input, operands[at]);
        if (input->rank == RT_VALUE) continue;
        Extent extent = rt_extent(operands[at], input->size);
        rows[1 + at][RT_ENTRY_BASE] = (int64_t)extent.start;
        rows[1 + at][RT_ENTRY_BYTES] = (int64_t)(extent.end - extent.start);
        rows[1 + at][RT_ENTRY_KIND] = RT_KIND_HOST;
    }
    for (int at = 0; at < code->region_count; ++at) {
        const Region *region = &code->regions[at];
        int64_t *row = rows[1 + program->input_count + at];
        row[RT_ENTRY_BASE] = region->offset;
        row[RT_ENTRY_BYTES] = region->size < 0 ? launch->shared_bytes : region->size;
        row[RT_ENTRY_KIND] = region->kind;
        row[RT_ENTRY_GANG_STRIDE] = region->gang_stride;
    }
    request[RT_REQUEST_ENTRY] = (intptr_t)code->entry;
    memcpy(request + RT_REQUEST_GRID, launch->grid, sizeof launch->grid);
    memcpy(request + RT_REQUEST_BLOCK, launch->block, sizeof launch->block);
    request[RT_REQUEST_SHARED_BYTES] = launch->shared_bytes;
    request[RT_REQUEST_REGIONS] = (intptr_t)rows;
    request[RT_REQUEST_REGION_COUNT] = row_count;

    Job job = {.code = code};
    job.words[RT_JOB_REQUEST] = (intptr_t)request;
    job.words[RT_JOB_THREADS] = rt_threads;
    job.words[RT_JOB_POLL] = (intptr_t)rt_poll;
    job.words[RT_JOB_IS_STUCK] = (intptr_t)rt_is_stuck;
    job.words[RT_JOB_PRINT] = (intptr_t)rt_print;
    job.words[RT_JOB_BLOCKS] = launch->grid[0] * launch->grid[1] * launch->grid[2];
    code->entry(job.words, 0);
    if (job.is_offered) rt_withdraw();
    if (job.words[RT_JOB_STOP] == RT_STOP_FAULTED)
        rt_report(run, program, &job, launch->block);
    else if (job.words[RT_JOB_STOP])
        rt_fail(run, CLCUDA_OUT_OF_MEMORY, "no memory for the shared and local arrays of kernel %s",
                run->kernel);
}
