// Sessions on the simulator: results, profiles and errors.

#include "qfuse/Runtime/Session.h"

#include "ErrorOf.h"
#include "SampleEngine.h"

#include <cstring>
#include <dlfcn.h>
#include <thread>

namespace qfuse::runtime {
namespace {

using Floats = std::array<float, 6>;

const SessionOptions onSimulator{Device::Simulator, PTXSIM_PATH};
constexpr Floats ones = {1, 1, 1, 1, 1, 1}, tens = {10, 10, 10, 10, 10, 10};

Input input(std::string name, const Floats &values) {
  return {std::move(name),
          DType::F32,
          {2, 3},
          {reinterpret_cast<const uint8_t *>(&values), sizeof values}};
}

const std::vector<Input> goodInputs = {input("shift", tens), input("x", ones)};
constexpr Floats goodOutput = {12, 25, 40, 57, 76, 97};

Floats valuesOf(const Output &output) {
  return readScalar<Floats>(output.data.data());
}

std::string runError(const Engine &engine,
                     const std::vector<Input> &inputs = goodInputs) {
  return errorOf([&] { Session(engine, onSimulator).run(inputs); });
}

TEST(Session, RunsAgainWithNewInputsFromAnyThread) {
  Session session(sampleEngine(), onSimulator);
  EXPECT_TRUE(session.simulated());
  EXPECT_EQ(session.deviceName(), "ptxsim");
  std::vector<Output> outputs = session.run(goodInputs);
  ASSERT_EQ(outputs.size(), 2U);
  EXPECT_EQ(outputs[0].name, "/layer/hidden");
  EXPECT_EQ(valuesOf(outputs[0]), (Floats{11, 12, 13, 14, 15, 16}));
  EXPECT_EQ(valuesOf(outputs[1]), goodOutput);
  std::thread([&] {
    outputs = session.run(std::array{input("x", tens), input("shift", ones)});
  }).join();
  EXPECT_EQ(valuesOf(outputs[0]), (Floats{11, 21, 31, 41, 51, 61}));
}

/// The checks of a device on which the first weight is `first`, and not 1.
std::vector<LaunchCheck> checkWithWeight(float first) {
  Engine engine = sampleEngine();
  Session reference(engine, onSimulator);
  std::memcpy(&engine.weights[sizeof first], &first, sizeof first);
  return Session(engine, onSimulator).check(goodInputs, reference);
}

TEST(Session, ChecksEachLaunchAgainstAReference) {
  auto count = [](const LaunchCheck &check) {
    return std::array{check.written, check.different, check.wrong};
  };
  using Counts = std::array<uint64_t, 3>;
  ASSERT_EQ(checkWithWeight(1).size(), 2U);
  EXPECT_EQ(checkWithWeight(1)[1].label, "second");
  EXPECT_EQ(count(checkWithWeight(1)[1]), (Counts{6, 0, 0}));
  EXPECT_EQ(count(checkWithWeight(1.00001F)[1]), (Counts{6, 1, 0}));
  EXPECT_EQ(count(checkWithWeight(1.3F)[0]), (Counts{6, 1, 1}));
}

TEST(Session, OutlivesAnotherOnTheSameDevice) {
  Session session(sampleEngine(), onSimulator);
  Session(sampleEngine(), onSimulator).run(goodInputs);
  EXPECT_EQ(valuesOf(session.run(goodInputs)[1]), goodOutput);
}

TEST(Session, ProfilesWithCountsAndNoTimes) {
  Profile profile;
  EXPECT_EQ(
      valuesOf(
          Session(sampleEngine(), onSimulator).run(goodInputs, &profile)[1]),
      goodOutput);
  ASSERT_EQ(profile.launches.size(), 2U);
  EXPECT_EQ(profile.launches[1].label, "second");
  EXPECT_EQ(profile.launches[1].counters.value().instructions, 2 * 18U);
  EXPECT_EQ(profile.launches[1].counters.value().globalBytes,
            4 * sizeof(Floats));
  EXPECT_FALSE(profile.launches[1].microseconds);
}

TEST(Session, TakesThePtxWhenTheDeviceRefusesTheCubin) {
  Engine engine = Engine::load(FROZEN_ENGINES "1.qfx");
  engine.arch = 120; // The simulator's own generation, so the cubin is offered.
  EXPECT_EQ(valuesOf(Session(engine, onSimulator).run(goodInputs)[1]),
            goodOutput);
}

TEST(Session, RefusesWrongInputs) {
  std::pair<const char *, void (*)(Input &)> cases[] = {
      {"no input 'y'; it has 'x', 'shift'", [](Input &x) { x.name = "y"; }},
      {"each input needs its name", [](Input &x) { x.name = ""; }},
      {"'shift' is given twice", [](Input &x) { x.name = "shift"; }},
      {"must be float32, not int32", [](Input &x) { x.dtype = DType::I32; }},
      {"must have shape [2, 3], not [3, 2]",
       [](Input &x) { x.shape = {3, 2}; }},
      {"has 4 bytes", [](Input &x) { x.data = x.data.first(4); }},
  };
  for (auto [message, damage] : cases) {
    std::vector<Input> inputs = goodInputs;
    damage(inputs[1]);
    EXPECT_THAT(runError(sampleEngine(), inputs), HasSubstr(message));
  }
  EXPECT_EQ(runError(sampleEngine(), {goodInputs[0]}), "input 'x' is missing");
}

TEST(Session, ASoleInputNeedsNoName) {
  Engine engine = sampleEngine();
  engine.inputs.pop_back();
  engine.launches[0].arguments[3].offset = 0;
  EXPECT_EQ(
      valuesOf(
          Session(engine, onSimulator).run(std::array{input("", ones)})[0]),
      (Floats{2, 3, 4, 5, 6, 7}));
}

TEST(Session, SaysWhyAnEngineCannotRun) {
  std::pair<const char *, void (*)(Engine &)> cases[] = {
      {"compiled for sm_130, but ptxsim is sm_121",
       [](Engine &e) { e.arch = 130; }},
      {"bytes for the arena on ptxsim: out of memory",
       [](Engine &e) { e.arenaBytes = 1ULL << 39; }},
      {"PTX line 1: expected '.version'",
       [](Engine &e) { e.modules[0].ptx = "int main;"; }},
      {"cannot find kernel 'other'",
       [](Engine &e) { e.launches[1].kernel = "other"; }},
      {"at most 166912 bytes on sm_80",
       [](Engine &e) { e.launches[1].dynamicSharedBytes = 200000; }},
      {"takes 32 bytes of parameters, not 24",
       [](Engine &e) { e.launches[1].arguments.pop_back(); }},
      {"launch 0, kernel 'multiply_add', PTX line 12, block [0, 0, 0], thread "
       "0: uninitialised",
       [](Engine &e) { e.launches.erase(e.launches.begin()); }},
      {"output 'ŷ': uninitialised", [](Engine &e) { e.launches.pop_back(); }},
  };
  for (auto [message, damage] : cases) {
    Engine engine = sampleEngine();
    damage(engine);
    EXPECT_THAT(runError(engine), HasSubstr(message));
  }
}

TEST(Session, SaysThatTheSimulatorIsMissing) {
  EXPECT_THAT(errorOf([] {
                Session(sampleEngine(), {Device::Simulator, "absent.so"});
              }),
              ContainsRegex("cannot load the simulator: .*absent.so"));
}

TEST(Session, WithoutADriverOnlyAutoFallsBack) {
  if (dlopen("libcuda.so.1", RTLD_LAZY))
    GTEST_SKIP() << "this machine has NVIDIA's driver";
  EXPECT_THAT(
      errorOf([] { Session(sampleEngine(), {Device::Gpu, PTXSIM_PATH}); }),
      ContainsRegex("no NVIDIA driver.*libcuda.so.1"));
  EXPECT_TRUE(Session(sampleEngine(), {Device::Auto, PTXSIM_PATH}).simulated());
}

} // namespace
} // namespace qfuse::runtime
