// Sessions among the streams, graphs and cards of another library.

#include "Context.h"
#include "ErrorOf.h"
#include "SampleEngine.h"

#include <set>

namespace qfuse::runtime {
namespace {

using Floats = std::array<float, 6>;
using testing::HasSubstr;

const SessionOptions onSimulator{Device::Simulator, PTXSIM_PATH};
constexpr Floats ones = {1, 1, 1, 1, 1, 1}, tens = {10, 10, 10, 10, 10, 10},
                 goodOutput = {12, 25, 40, 57, 76, 97};

/// The test plays that library, with two streams and tensors of its own.
class Streams : public testing::Test {
protected:
  Streams() {
    driver.streamCreate(&first, cuda::streamNonBlocking);
    driver.streamCreate(&second, cuda::streamNonBlocking);
    inputs = {make("x", ones), make("shift", tens)};
    outputs = makeOutputs();
  }
  ~Streams() override {
    driver.streamDestroy(first);
    driver.streamDestroy(second);
  }

  Input make(std::string name, const Floats &values) {
    uint64_t address = context.allocate(sizeof values, name);
    driver.memcpyHtoDAsync(address, &values, sizeof values, first);
    driver.streamSynchronize(first);
    return {std::move(name), DType::F32, {2, 3}, {}, address};
  }
  std::vector<Input> makeOutputs() {
    std::vector<Input> made;
    for (const Tensor &tensor : session.outputs())
      made.emplace_back(make(tensor.name, {})).shape = tensor.shape;
    return made;
  }
  Floats read(const Input &tensor, cuda::StreamHandle stream) const {
    Floats values{};
    driver.check(driver.memcpyDtoHAsync(&values, tensor.deviceAddress,
                                        sizeof values, stream),
                 "read");
    return values;
  }
  static uintptr_t handle(cuda::StreamHandle stream) {
    return std::bit_cast<uintptr_t>(stream);
  }

  Session session{sampleEngine(), onSimulator};
  cuda::CudaDriver driver = cuda::CudaDriver::open(onSimulator);
  cuda::Context context{driver};
  cuda::Context::Scope scope{context};
  cuda::StreamHandle first = nullptr, second = nullptr;
  std::vector<Input> inputs, outputs;
};

TEST_F(Streams, AMissingDependencyIsAFault) {
  session.enqueue(inputs, outputs, handle(first));
  EXPECT_THAT(errorOf([&] { read(outputs[1], second); }),
              HasSubstr("another stream may still be writing"));
  EXPECT_NE(driver.memcpyHtoDAsync(inputs[0].deviceAddress, &tens, sizeof tens,
                                   second),
            cuda::Result::Success);
  EXPECT_THAT(driver.lastError(), HasSubstr("may still be reading"));
  session.makeWait(handle(second));
  EXPECT_EQ(read(outputs[1], second), goodOutput);
}

TEST_F(Streams, InferencesOnTwoStreamsTakeTurnsInTheArena) {
  std::vector<Input> others = makeOutputs();
  session.enqueue(inputs, outputs, handle(first));
  session.enqueue(inputs, others, handle(second));
  EXPECT_EQ(session.countPending(), 2U);
  EXPECT_EQ(read(outputs[1], first), goodOutput);
  EXPECT_EQ(session.countPending(), 1U);
  session.wait();
  EXPECT_EQ(session.countPending(), 0U);
  EXPECT_EQ(read(others[1], first), goodOutput);
}

TEST_F(Streams, AnInferenceJoinsTheCallersGraph) {
  std::vector<Input> others = makeOutputs();
  // The scope above has relaxed this thread, which a caller's is not.
  cuda::CaptureMode mode = cuda::CaptureMode::Global;
  driver.exchangeCaptureMode(&mode);
  driver.streamBeginCapture(first, cuda::CaptureMode::Global);
  std::shared_ptr<const uint64_t> result =
      session.allocate(sizeof(Floats), handle(first));
  outputs[1].deviceAddress = *result;
  EXPECT_TRUE(session.enqueue(inputs, outputs, handle(first)));
  std::vector<Input> onHost = inputs;
  onHost[0].deviceAddress = 0;
  onHost[0].data = {reinterpret_cast<const uint8_t *>(&ones), sizeof ones};
  EXPECT_THAT(errorOf([&] { session.enqueue(onHost, outputs, handle(first)); }),
              HasSubstr("each input must be on the device"));
  cuda::GraphHandle graph = nullptr;
  cuda::GraphExecHandle executable = nullptr;
  ASSERT_EQ(driver.streamEndCapture(first, &graph), cuda::Result::Success);
  driver.exchangeCaptureMode(&mode);
  driver.graphInstantiate(&executable, graph, 0);

  // Replays and plain inferences share the arena, and must wait for each other.
  for (int round = 0; round < 2; ++round) {
    EXPECT_FALSE(session.enqueue(inputs, others, handle(second)));
    driver.check(driver.graphLaunch(executable, first), "replay");
  }
  EXPECT_EQ(read(outputs[1], first), goodOutput);
  driver.graphExecDestroy(executable);
  driver.graphDestroy(graph);
}

/// A further launch computes the first output from the arena's copy of 'x',
/// which shows whether an inference has made that copy.
Engine tellingEngine() {
  Engine engine = movableEngine();
  Argument x{Argument::Buffer::Arena, 0}, w{Argument::Buffer::Weights, 4};
  Launch last = engine.launches.back();
  last.arguments = {last.arguments[1], x, w, x};
  engine.launches.push_back(last);
  return engine;
}

TEST_F(Streams, AddressesThatComeAgainAreUsedInPlace) {
  session = Session(tellingEngine(), onSimulator);
  constexpr Floats fromOnes = {2, 3, 4, 5, 6, 7};
  session.enqueue(inputs, outputs, handle(first));
  EXPECT_EQ(read(outputs[0], first), fromOnes);
  driver.memcpyHtoDAsync(inputs[0].deviceAddress, &tens, sizeof tens, first);
  session.enqueue(inputs, outputs, handle(first));
  EXPECT_EQ(read(outputs[0], first), fromOnes);
  EXPECT_EQ(read(outputs[1], first), (Floats{30, 70, 130, 210, 310, 430}));
}

TEST_F(Streams, ArraysThatOverlapOrAreNotAlignedAreCopied) {
  session = Session(movableEngine(), onSimulator);
  uint64_t odd = context.allocate(sizeof tens + 2, "shift") + 2;
  inputs[1].deviceAddress = odd;
  driver.memcpyHtoDAsync(odd, &tens, sizeof tens, first);
  // The first launch writes this output, and the second still reads 'x'.
  outputs[0].deviceAddress = inputs[0].deviceAddress;
  for (int call = 0; call < 3; ++call) {
    driver.memcpyHtoDAsync(inputs[0].deviceAddress, &ones, sizeof ones, first);
    session.enqueue(inputs, outputs, handle(first));
    EXPECT_EQ(read(outputs[1], first), goodOutput);
  }
}

TEST_F(Streams, DroppingAnOutputWaitsForNothingAndSparesItsReaders) {
  std::set<uint64_t> addresses;
  constexpr size_t calls = 1500;
  for (size_t call = 0; call < calls; ++call) {
    std::shared_ptr<const uint64_t> result = session.allocate(sizeof(Floats));
    addresses.insert(outputs[1].deviceAddress = *result);
    session.enqueue(inputs, outputs, handle(first));
    session.makeWait(handle(second));
    driver.check(driver.memcpyDtoDAsync(context.allocate(4, "a copy"), *result,
                                        4, second),
                 "read on another stream");
    result.reset();
    ASSERT_GT(session.countPending(), 0U);
  }
  EXPECT_LT(addresses.size(), calls);
}

TEST_F(Streams, EachCardHasItsOwnMemory) {
  SessionOptions onSecond = onSimulator;
  onSecond.ordinal = 1;
  Session other(sampleEngine(), onSecond);
  EXPECT_EQ(Session::findOrdinal(onSimulator, *other.allocate(4)), 1);
  EXPECT_EQ(Session::findOrdinal(onSimulator, inputs[0].deviceAddress), 0);
  EXPECT_THAT(errorOf([&] { Session::findOrdinal(onSimulator, 64); }),
              HasSubstr("not one of a GPU's"));
  EXPECT_THAT(errorOf([&] { other.run(inputs); }),
              HasSubstr("device 1 uses memory of device 0"));
}

} // namespace
} // namespace qfuse::runtime
