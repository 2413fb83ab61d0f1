// Runs a grid, block by block, with each thread as a fiber.
//
// A thread runs until it must wait, so nothing is in lockstep by luck. Barriers and warp operations
// follow CUDA's rules, and breaking one fails the launch.
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>

#include "state.h"

namespace standin {
namespace {

constexpr size_t stack_bytes = 1 << 20, guard_bytes = 1 << 16, most_fibers = 1024;
constexpr unsigned long long undefined_value = 0xdeadbeefdeadbeef;
enum class Status { ready, at_barrier, in_warp_op, exited };

struct Fiber {
    jmp_buf resume;
    bool started;
    Status status;
    Triple index;
    const void *site;
    WarpOp op;
    void (*together)(void **lanes);
    unsigned mask;
    int operand, width;
    unsigned long long value, result;
};

Fiber fibers[most_fibers], *running;
int thread_count;
long long barriers;
char *stacks;
jmp_buf scheduler;
sigjmp_buf escape;
const char *fault_reason;
const Kernel *kernel;
void **arguments;
thread_local bool in_kernel;
extern Machine machine;

[[noreturn]] void fault(int status, const char *why) {
    fault_reason = why;
    siglongjmp(escape, status);
}

// These jumps are far quicker than swapcontext, which only starts a fiber.
void suspend(Status status) {
    running->status = status;
    if (!_setjmp(running->resume)) _longjmp(scheduler, 1);
}

void fiber_main() {
    for (;;) {
        kernel->run(arguments);
        suspend(Status::exited);
    }
}

void resume(int thread) {
    running = &fibers[thread];
    machine.thread = running->index;
    machine.lane = thread % 32;
    if (_setjmp(scheduler)) return;
    if (running->started) _longjmp(running->resume, 1);
    running->started = true;
    static ucontext_t start;
    getcontext(&start);
    char *stack = stacks + (running - fibers) * stack_bytes + guard_bytes;
    mprotect(stack, stack_bytes - guard_bytes, PROT_READ | PROT_WRITE);
    start.uc_stack = {.ss_sp = stack, .ss_size = stack_bytes - guard_bytes};
    makecontext(&start, fiber_main, 0);
    setcontext(&start);
}

// PTX's exit, from any depth of calls. The fiber's stack is given up, so it starts afresh.
void exit_thread() {
    running->status = Status::exited, running->started = false;
    _longjmp(scheduler, 1);
}

void barrier(const void *site) {
    running->site = site;
    suspend(Status::at_barrier);
}

unsigned long long warp(WarpOp op, unsigned mask, unsigned long long value, int operand, int width) {
    if (!(mask >> machine.lane & 1)) fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, "a lane is not in its own mask");
    Fiber &me = *running;
    me.op = op, me.mask = mask, me.value = value, me.operand = operand & 31, me.width = width;
    suspend(Status::in_warp_op);
    return me.result;
}

// An instruction that all 32 lanes must reach together. `together` gets each lane's operands.
template <auto together> void aligned(auto *operands, const void *site) {
    running->together = together, running->site = site;
    warp(WarpOp::aligned, ~0u, (unsigned long long)operands, 0, 32);
}

bool is_local(const void *pointer) { return stacks <= pointer && pointer < stacks + most_fibers * stack_bytes; }

void note(unsigned site, Access access, Space space, unsigned long long address, unsigned bytes) {
    note_access(running - fibers, site, access, space, address, bytes);
}

Machine machine = {.barrier = barrier, .warp = warp, .yield = [] { suspend(Status::ready); },
                   .exit = exit_thread, .fault = fault, .is_local = is_local, .note = note,
                   .multiply = aligned<multiply_fragments>, .load_matrices = aligned<distribute_matrices>,
                   .copy_async = [](auto... copy) { start_copy(running - fibers, copy...); },
                   .commit_copies = [] { commit_copies(running - fibers); },
                   .wait_for_copies = [](unsigned pending) { finish_copies(running - fibers, pending); }};

int source_lane(const Fiber &fiber, int lane) {
    int first = lane & -fiber.width, last = first + fiber.width - 1;
    switch (fiber.op) {
        case WarpOp::index: return first + fiber.operand % fiber.width;
        case WarpOp::up: return lane - fiber.operand < first ? lane : lane - fiber.operand;
        case WarpOp::down: return lane + fiber.operand > last ? lane : lane + fiber.operand;
        default: return (lane ^ fiber.operand) > last ? lane : lane ^ fiber.operand;
    }
}

// Ends the operation of `asker` if each lane of its mask has come to it or has exited.
bool try_warp_op(Fiber *lanes, int count, const Fiber &asker) {
    unsigned present = 0, votes = 0;
    for (int lane = 0; lane < count; ++lane) {
        Fiber &other = lanes[lane];
        if (!(asker.mask >> lane & 1) || other.status == Status::exited) continue;
        if (other.status != Status::in_warp_op || other.op != asker.op || other.mask != asker.mask) return false;
        present |= 1u << lane;
        votes |= unsigned(other.value != 0) << lane;
    }
    for (int lane = 0; lane < count; ++lane) {
        if (!(present >> lane & 1)) continue;
        Fiber &fiber = lanes[lane];
        fiber.status = Status::ready;
        int source = source_lane(fiber, lane);
        fiber.result = fiber.op == WarpOp::ballot ? votes
                     : fiber.op == WarpOp::any ? votes != 0
                     : fiber.op == WarpOp::all ? votes == present
                     : present >> source & 1 ? lanes[source].value : undefined_value;
    }
    return true;
}

// A warp runs on through such instructions alone, so that a missing barrier is not hidden.
void run_aligned(Fiber *lanes, int count, int &live) {
    auto waits = [](const Fiber &fiber) { return fiber.status == Status::in_warp_op && fiber.op == WarpOp::aligned; };
    while (count == 32 && std::all_of(lanes, lanes + 32, waits)) {
        void *operands[32];
        for (int lane = 0; lane < 32; ++lane) {
            if (lanes[lane].site != lanes->site) fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, "lanes at different aligned instructions");
            operands[lane] = (void *)lanes[lane].value;
        }
        lanes->together(operands);
        for (Fiber *fiber = lanes; fiber < lanes + 32; ++fiber) {
            resume(fiber - fibers);
            live -= running->status == Status::exited;
        }
    }
}

void pass_barrier() {
    const void *site = nullptr;
    if (machine.instructions) count_accesses(thread_count);
    for (Fiber *fiber = fibers; fiber < fibers + thread_count; ++fiber) {
        if (fiber->status == Status::exited) continue;
        if (fiber->status != Status::at_barrier)
            fault(CUDA_ERROR_LAUNCH_FAILED, "a warp operation waits for a lane that never comes");
        if (site && site != fiber->site) fault(CUDA_ERROR_LAUNCH_FAILED, "threads wait at different barriers");
        site = fiber->site;
        fiber->status = Status::ready;
    }
    barriers += site != nullptr;
}

void run_block() {
    for (int thread = 0; thread < thread_count; ++thread) fibers[thread].status = Status::ready, forget_copies(thread);
    for (int live = thread_count; live;) {
        bool can_go_on = false;
        for (int thread = 0; thread < thread_count; ++thread) {
            if (fibers[thread].status != Status::ready) continue;
            resume(thread);
            live -= running->status == Status::exited;
        }
        for (int first = 0; first < thread_count; first += 32)
            run_aligned(fibers + first, std::min(32, thread_count - first), live);
        for (int thread = 0; thread < thread_count; ++thread) {
            int first = thread / 32 * 32;
            can_go_on |= fibers[thread].status == Status::ready;
            if (fibers[thread].status == Status::in_warp_op && fibers[thread].op != WarpOp::aligned)
                can_go_on |= try_warp_op(fibers + first, std::min(32, thread_count - first), fibers[thread]);
        }
        if (!can_go_on) pass_barrier();
    }
}

void run_blocks(const Image &image, const Launch &launch) {
    char *guard = image.dynamic_shared + launch.shared_bytes;
    Triple &at = machine.block;
    for (at.z = 0; at.z < launch.grid.z; ++at.z)
        for (at.y = 0; at.y < launch.grid.y; ++at.y)
            for (at.x = 0; at.x < launch.grid.x; ++at.x) {
                memset(image.static_shared, 0xcd, image.static_shared_end - image.static_shared);
                memset(image.dynamic_shared, 0xcd, launch.shared_bytes + shared_guard_bytes);
                run_block();
                if (guard[0] != char(0xcd) || memcmp(guard, guard + 1, shared_guard_bytes - 1))
                    fault(CUDA_ERROR_ILLEGAL_ADDRESS, "a write past the shared memory of the launch");
            }
}

constexpr int caught_signals[] = {SIGSEGV, SIGBUS, SIGFPE};
struct sigaction outer_handlers[NSIG];

void on_signal(int number, siginfo_t *, void *context) {
    if (!in_kernel) return void(sigaction(number, &outer_handlers[number], nullptr));
#ifdef __x86_64__
    if (number == SIGFPE) {  // a GPU does not trap on division, so step over the instruction
        auto &counter = ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
        auto code = (const unsigned char *)counter;
        while ((*code++ & 0xfe) != 0xf6) {}
        int mode = *code >> 6, base = *code++ & 7;
        if (mode != 3 && base == 4) base = *code++ & 7;
        counter = greg_t(code + (mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0));
        return;
    }
#endif
    fault(CUDA_ERROR_ILLEGAL_ADDRESS, "an access to memory that the device cannot reach");
}

}  // namespace

CUresult run_grid(const Image &image, const Kernel &entry, const Launch &launch, void **given) {
    if (!stacks)
        stacks = (char *)mmap(nullptr, most_fibers * stack_bytes, PROT_NONE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    *image.machine = &machine;
    kernel = &entry, arguments = given;
    count_launch(entry, launch);
    machine.instructions = barriers = 0;
    Triple block = machine.block_dim = launch.block;
    machine.grid_dim = launch.grid;
    thread_count = block.x * block.y * block.z;
    for (unsigned i = 0; i < unsigned(thread_count); ++i)
        fibers[i].index = {i % block.x, i / block.x % block.y, i / block.x / block.y};

    static char signal_stack[1 << 16];
    stack_t own_stack = {.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, outer_stack;
    struct sigaction handler = {};
    handler.sa_sigaction = on_signal;
    handler.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
    sigaltstack(&own_stack, &outer_stack);
    for (int number : caught_signals) sigaction(number, &handler, &outer_handlers[number]);
    in_kernel = true;
    int status = sigsetjmp(escape, false);
    if (!status) run_blocks(image, launch);
    in_kernel = false;
    for (int number : caught_signals) sigaction(number, &outer_handlers[number], nullptr);
    sigaltstack(&outer_stack, nullptr);

    state.counts["work instructions"] += machine.instructions;
    state.counts["work barriers"] += barriers;
    fflush(stdout);
    if (status) {
        fprintf(stderr, "stand-in driver: %s in %s\n", fault_reason, entry.name);
        for (auto &fiber : fibers) fiber.started = false;
    }
    return CUresult(status);
}

}  // namespace standin
