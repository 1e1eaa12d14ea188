// The driver API's streams, events and graphs.

#include "Api.h"

#include <bit>
#include <set>

using namespace qfuse::ptxsim;

// NOLINTBEGIN(readability-identifier-naming): the names are the driver's.
struct CUgraph_st {
  std::vector<Work> nodes;
};
struct CUgraphExec_st : CUgraph_st {};
struct CUstream_st {
  unsigned number = 0;
  Clock clock;
  /// Set while the stream is being captured.
  std::unique_ptr<CUgraph_st> graph;
};
struct CUevent_st {
  /// Shared with the graphs that use the event.
  std::shared_ptr<Clock> clock = std::make_shared<Clock>();
};
// NOLINTEND(readability-identifier-naming)

static CUstream_st defaultStream;
static std::set<StreamHandle> streams;
/// All work so far.
static Clock submitted;
static thread_local CaptureMode captureMode = CaptureMode::Global;

static CUstream_st &find(StreamHandle stream) {
  // 0, 1 and 2 are the default streams.
  if (std::bit_cast<uintptr_t>(stream) <= 2)
    return defaultStream;
  if (!streams.contains(stream))
    fail("that stream is not one of the simulator's");
  return *stream;
}

static bool isAnyCapturing() {
  return std::ranges::any_of(
      streams, [](StreamHandle stream) { return !!stream->graph; });
}

void qfuse::ptxsim::submit(StreamHandle handle, Work work) {
  CUstream_st &stream = find(handle);
  if (stream.graph)
    return stream.graph->nodes.push_back(std::move(work));
  stream.clock.join(machine.host);
  stream.clock.tick(stream.number);
  submitted.join(stream.clock);
  work(stream.clock);
}

void qfuse::ptxsim::synchronize(StreamHandle stream) {
  if (find(stream).graph)
    fail("a stream that is being captured cannot be waited for");
  machine.host.join(find(stream).clock);
}

void qfuse::ptxsim::synchronizeAll() { machine.host.join(submitted); }

void qfuse::ptxsim::refuseWhileCapturing(std::string_view action) {
  if (captureMode != CaptureMode::Relaxed && isAnyCapturing())
    fail("a stream is being captured, which forbids to ", action);
}

/// A capture takes an event only as a node that acts whenever the graph runs.
static void checkEventFlags(StreamHandle stream, unsigned flags) {
  if (!!find(stream).graph != (flags == eventExternal))
    fail("ptxsim takes an event as external if and only if it is captured");
}

// NOLINTBEGIN(readability-identifier-naming)
Result cuStreamCreate(StreamHandle *stream, unsigned) {
  static unsigned created = 0;
  return inContext(Result::InvalidValue, [&] {
    streams.insert(*stream = new CUstream_st{++created});
  });
}

Result cuStreamDestroy_v2(StreamHandle stream) {
  return inContext(Result::InvalidValue, [&] {
    if (streams.erase(stream))
      delete stream;
  });
}

Result cuStreamWaitEvent(StreamHandle stream, EventHandle event,
                         unsigned flags) {
  return inContext(Result::IllegalState, [&] {
    checkEventFlags(stream, flags);
    submit(stream,
           [reached = event->clock](Clock &now) { now.join(*reached); });
  });
}

Result cuCtxSynchronize() {
  return inContext(Result::IllegalState, [] {
    if (isAnyCapturing())
      fail("the device cannot be waited for while a stream is being captured");
    synchronizeAll();
  });
}

Result cuStreamSynchronize(StreamHandle stream) {
  return inContext(Result::IllegalState, [&] { synchronize(stream); });
}

Result cuStreamIsCapturing(StreamHandle stream, CaptureStatus *status) {
  return inContext(Result::InvalidValue, [&] {
    *status = find(stream).graph ? CaptureStatus::Active : CaptureStatus::None;
  });
}

Result cuThreadExchangeStreamCaptureMode(CaptureMode *mode) {
  std::swap(*mode, captureMode);
  return Result::Success;
}

Result cuStreamBeginCapture_v2(StreamHandle stream, CaptureMode) {
  return inContext(Result::IllegalState, [&] {
    if (&find(stream) == &defaultStream || stream->graph)
      fail("the stream is the default one, or is being captured already");
    stream->graph = std::make_unique<CUgraph_st>();
  });
}

Result cuStreamEndCapture(StreamHandle stream, GraphHandle *graph) {
  return inContext(Result::IllegalState, [&] {
    if (!find(stream).graph)
      fail("the stream is not being captured");
    *graph = stream->graph.release();
  });
}

Result cuGraphInstantiateWithFlags(GraphExecHandle *executable,
                                   GraphHandle graph, unsigned long long) {
  return inContext(Result::InvalidValue,
                   [&] { *executable = new CUgraphExec_st{*graph}; });
}

Result cuGraphDestroy(GraphHandle graph) {
  return inContext(Result::InvalidValue, [&] { delete graph; });
}

Result cuGraphExecDestroy(GraphExecHandle graph) {
  return inContext(Result::InvalidValue, [&] { delete graph; });
}

Result cuGraphLaunch(GraphExecHandle graph, StreamHandle stream) {
  return inContext(Result::LaunchFailed, [&] {
    if (find(stream).graph)
      fail("a graph cannot be launched into a capture");
    for (size_t i = 0; i < graph->nodes.size(); ++i) {
      try {
        submit(stream, std::ref(graph->nodes[i]));
      } catch (const Error &error) {
        fail("launch ", i, ", ", error.what());
      }
    }
  });
}

Result cuEventCreate(EventHandle *event, unsigned) {
  return inContext(Result::InvalidValue, [&] { *event = new CUevent_st; });
}

Result cuEventDestroy_v2(EventHandle event) {
  return inContext(Result::InvalidValue, [&] { delete event; });
}

Result cuEventRecordWithFlags(EventHandle event, StreamHandle stream,
                              unsigned flags) {
  return inContext(Result::IllegalState, [&] {
    checkEventFlags(stream, flags);
    submit(stream, [reached = event->clock](Clock &now) { *reached = now; });
  });
}

/// The slowest GPU that there could be finishes nothing until the host waits.
Result cuEventQuery(EventHandle event) {
  bool isDone = false;
  Result result = inContext(Result::IllegalState, [&] {
    refuseWhileCapturing("ask after an event");
    isDone = machine.host.follows(*event->clock);
  });
  return result != Result::Success || isDone ? result : Result::NotReady;
}

Result cuEventElapsedTime(float *, EventHandle, EventHandle) {
  return failWith(Result::NotSupported, "ptxsim gives counts, never times");
}
// NOLINTEND(readability-identifier-naming)
