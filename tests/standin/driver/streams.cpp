// Streams, events and graphs. Work runs as late as CUDA allows, so a missing wait shows.
#include <time.h>

#include "state.h"

namespace standin {

constexpr size_t longest_queue = 1024;

static void complete(Shared<Work> goal) {
    std::vector<Shared<Work>> path = {goal};
    bool waited = false;
    while (!path.empty()) {
        auto work = path.back();
        if (!work->after.empty()) {
            path.push_back(work->after.back());
            work->after.pop_back();
            continue;
        }
        path.pop_back();
        if (work->done) continue;
        work->done = true;
        waited |= bool(work->action);
        try {
            if (work->action && !work->context->sticky) work->action();
        } catch (CUresult status) {
            work->context->sticky = status;
        }
        work->action = nullptr;
        timespec now;
        clock_gettime(CLOCK_MONOTONIC, &now);
        work->finished_ms = now.tv_sec * 1e3 + now.tv_nsec / 1e6;
    }
    state.counts["work waits"] += waited;
}

static Shared<Work> unfinished(const Shared<Stream> &stream) {
    while (!stream->queue.empty() && stream->queue.front()->done) stream->queue.pop_front();
    return stream->queue.empty() ? nullptr : stream->queue.back();
}

static Shared<Stream> create_stream(const Shared<Context> &context, bool blocking) {
    if (context->streams.empty()) context->streams.push_back(std::make_shared<Stream>(Stream{context}));
    std::erase_if(context->streams, [](auto &stream) { return stream->destroyed && !unfinished(stream); });
    context->streams.push_back(std::make_shared<Stream>(Stream{context, blocking}));
    return context->streams.back();
}

Shared<Stream> stream_of(CUstream handle) {
    if (uintptr_t(handle) > uintptr_t(CU_STREAM_PER_THREAD)) {
        auto stream = state.streams.at(handle);
        healthy(stream->context);
        return stream;
    }
    auto context = current();
    if (handle != CU_STREAM_PER_THREAD) {
        if (context->streams.empty()) create_stream(context, true)->destroyed = true;
        return context->streams.front();
    }
    static thread_local std::map<CUcontext, std::weak_ptr<Stream>> own;
    if (own[context->handle].expired()) own[context->handle] = create_stream(context, true);
    return own[context->handle].lock();
}

static void refuse_if_capturing(const Shared<Stream> &stream, CUresult status) {
    if (!stream->capture) return;
    stream->capture->invalidated = true;
    throw status;
}

void forbid_capture(const Shared<Context> &context) {
    for (auto &stream : context->streams) refuse_if_capturing(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

// The legacy stream and the blocking streams of a context wait for each other.
static Shared<Work> append(const Shared<Stream> &stream, Action action) {
    static long order = 0;
    auto work = std::make_shared<Work>(Work{stream->context, std::move(action), {}, ++order});
    auto legacy = stream->context->streams.front();
    for (auto &other : stream->context->streams) {
        bool tied = (stream == legacy && other->blocking) || (other == legacy && stream->blocking);
        if (tied) refuse_if_capturing(other, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
        if (auto last = unfinished(other); last && (tied || other == stream)) work->after.push_back(last);
    }
    if (auto &gate = stream->context->gate; gate && !gate->done) work->after.push_back(gate);
    if (stream->queue.size() >= longest_queue) complete(stream->queue.front());
    stream->queue.push_back(work);
    return work;
}

void enqueue(const Shared<Stream> &stream, Action action) {
    if (!stream->capture) return void(append(stream, std::move(action)));
    require(!stream->capture->invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    stream->capture->actions.push_back(std::move(action));
}

void finish(const Shared<Stream> &stream) {
    refuse_if_capturing(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    bool is_legacy = stream == stream->context->streams.front();
    if (auto last = is_legacy ? append(stream, nullptr) : unfinished(stream)) complete(last);
    healthy(stream->context);
}

// The newest work goes first, which is the order most likely to expose a missing wait.
void drain(const Shared<Context> &context) {
    std::map<long, Shared<Work>> ends;
    for (auto &stream : context->streams)
        if (auto last = unfinished(stream)) ends[-last->order] = last;
    for (auto &[order, work] : ends) complete(work);
}

// Work is not ready when first asked about, and is by the next time.
static void poll(const Shared<Work> &work) {
    if (!work) return;
    if (!work->done && !work->polled) work->polled = true, throw CUDA_ERROR_NOT_READY;
    complete(work);
    healthy(work->context);
}

static Shared<Event> uncaptured_event(CUevent handle) {
    auto event = state.events.at(handle);
    healthy(event->context);
    require(!event->capture, CUDA_ERROR_CAPTURED_EVENT);
    return event;
}

}  // namespace standin

extern "C" {

CUresult cuStreamCreate(CUstream *handle, unsigned flags) DRIVER_CALL(
    require(flags <= CU_STREAM_NON_BLOCKING);
    *handle = state.streams.add(create_stream(current(), flags != CU_STREAM_NON_BLOCKING)))
CUresult cuStreamDestroy(CUstream handle) DRIVER_CALL(
    auto stream = state.streams.at(handle);
    stream->destroyed = true;
    stream->capture = nullptr;
    state.streams.live.erase(handle))
CUresult cuStreamSynchronize(CUstream handle) DRIVER_CALL(finish(stream_of(handle)))
CUresult cuStreamQuery(CUstream handle) DRIVER_CALL(
    refuse_if_capturing(stream_of(handle), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    poll(unfinished(stream_of(handle))))
CUresult cuStreamGetCtx(CUstream handle, CUcontext *context) DRIVER_CALL(
    *context = stream_of(handle)->context->handle)
CUresult cuStreamWaitEvent(CUstream handle, CUevent event_handle, unsigned) DRIVER_CALL(
    auto stream = stream_of(handle);
    auto event = state.events.at(event_handle);
    if (event->capture) {
        require(event->capture->origin, CUDA_ERROR_INVALID_VALUE);
        require(stream != stream->context->streams.front(), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
        require(!stream->capture || stream->capture == event->capture, CUDA_ERROR_STREAM_CAPTURE_MERGE);
        stream->capture = event->capture;
    } else if (event->work) {
        refuse_if_capturing(stream, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
        append(stream, nullptr)->after.push_back(event->work);
    })

CUresult cuEventCreate(CUevent *handle, unsigned flags) DRIVER_CALL(
    *handle = state.events.add(std::make_shared<Event>(Event{current(), flags})))
CUresult cuEventDestroy(CUevent handle) DRIVER_CALL(
    require(state.events.live.erase(handle), CUDA_ERROR_INVALID_HANDLE))
CUresult cuEventRecord(CUevent handle, CUstream stream_handle) DRIVER_CALL(
    auto event = state.events.at(handle);
    auto stream = stream_of(stream_handle);
    require(event->context == stream->context, CUDA_ERROR_INVALID_HANDLE);
    event->capture = stream->capture;
    event->work = stream->capture ? nullptr : append(stream, nullptr))
CUresult cuCtxRecordEvent(CUcontext handle, CUevent event_handle) DRIVER_CALL(
    auto context = state.contexts.at(handle, CUDA_ERROR_INVALID_CONTEXT);
    auto event = state.events.at(event_handle);
    require(event->context == context, CUDA_ERROR_INVALID_HANDLE);
    forbid_capture(context);
    event->capture = nullptr;
    event->work = std::make_shared<Work>(Work{context});
    for (auto &stream : context->streams)
        if (auto last = unfinished(stream)) event->work->after.push_back(last))
CUresult cuCtxWaitEvent(CUcontext handle, CUevent event_handle) DRIVER_CALL(
    auto context = state.contexts.at(handle, CUDA_ERROR_INVALID_CONTEXT);
    auto event = uncaptured_event(event_handle);
    forbid_capture(context);
    auto gate = std::make_shared<Work>(Work{context});
    for (auto &work : {context->gate, event->work})
        if (work && !work->done) gate->after.push_back(work);
    context->gate = gate)
CUresult cuEventQuery(CUevent handle) DRIVER_CALL(poll(uncaptured_event(handle)->work))
CUresult cuEventSynchronize(CUevent handle) DRIVER_CALL(
    auto event = uncaptured_event(handle);
    if (event->work) complete(event->work);
    healthy(event->context))
CUresult cuEventElapsedTime(float *milliseconds, CUevent first, CUevent second) DRIVER_CALL(
    auto start = uncaptured_event(first), end = uncaptured_event(second);
    bool timed = !((start->flags | end->flags) & CU_EVENT_DISABLE_TIMING);
    require(timed && start->work && end->work && start->context == end->context, CUDA_ERROR_INVALID_HANDLE);
    require(start->work->done && end->work->done, CUDA_ERROR_NOT_READY);
    *milliseconds = end->work->finished_ms - start->work->finished_ms)

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode) DRIVER_CALL(
    auto stream = stream_of(handle);
    require(stream != stream->context->streams.front(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    require(!stream->capture, CUDA_ERROR_ILLEGAL_STATE);
    stream->capture = std::make_shared<Graph>(Graph{stream->context, {}, stream.get()}))
CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus *status) DRIVER_CALL(
    auto graph = stream_of(handle)->capture;
    *status = CUstreamCaptureStatus(graph ? 1 + graph->invalidated : 0))
CUresult cuStreamEndCapture(CUstream handle, CUgraph *result) DRIVER_CALL(
    auto stream = stream_of(handle);
    auto graph = stream->capture;
    *result = nullptr;
    require(bool(graph), CUDA_ERROR_ILLEGAL_STATE);
    require(graph->origin == stream.get(), CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
    graph->origin = nullptr;
    for (auto &other : stream->context->streams)
        if (other->capture == graph) other->capture = nullptr;
    require(!graph->invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    *result = state.graphs.add(graph))
CUresult cuGraphInstantiateWithFlags(CUgraphExec *result, CUgraph graph, unsigned long long) DRIVER_CALL(
    current();
    *result = state.executables.add(state.graphs.at(graph, CUDA_ERROR_INVALID_VALUE)))
CUresult cuGraphLaunch(CUgraphExec handle, CUstream stream) DRIVER_CALL(
    auto graph = state.executables.at(handle, CUDA_ERROR_INVALID_VALUE);
    enqueue(stream_of(stream), [graph] { for (auto &action : graph->actions) action(); }))
CUresult cuGraphDestroy(CUgraph handle) DRIVER_CALL(require(state.graphs.live.erase(handle)))
CUresult cuGraphExecDestroy(CUgraphExec handle) DRIVER_CALL(require(state.executables.live.erase(handle)))

int standin_flush(void *handle) DRIVER_CALL(
    auto stream = stream_of(CUstream(handle));
    enqueue(stream, nullptr);
    finish(stream))
int standin_enqueue(void *handle, void (*work)(void *), void *data) DRIVER_CALL(
    enqueue(stream_of(CUstream(handle)), [=] { work(data); }))

}
