// The kernels of fake quantization on the simulator, against the CPU's loops.

#include "../../ptxsim/Simulator.h"
#include "qfuse/Target/CUDA/DeviceFakeQuantizer.h"

#include <bit>
#include <random>

using namespace qfuse;
using numerics::FakeQuantization;
using Floats = std::vector<float>;

enum class Pass { Forward, ForwardWithMask, Backward, BackwardWithGrid };

static void compare(FakeQuantization job, Pass pass) {
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed)
  auto draw = [&](size_t count, auto distribution) {
    Floats values(count);
    std::ranges::generate(values, [&] { return distribution(random); });
    return values;
  };
  std::array arrays{
      draw(job.size, std::normal_distribution<float>(0, 4)),
      draw(job.size, std::normal_distribution<float>()),
      Floats(job.size),
      draw(job.channels, std::uniform_real_distribution(0.2F, 0.6F)),
      draw(job.channels, std::uniform_int_distribution(-3, 3)),
      Floats(2 * job.channels)};
  std::vector<uint8_t> mask(job.size);
  std::ranges::generate(mask, [&] { return random() % 2; });
  auto pointAt = [&](auto locate, uint8_t *own) {
    job.mask =
        pass == Pass::ForwardWithMask || pass == Pass::Backward ? own : nullptr;
    job.input = locate(0);
    job.gradient = pass >= Pass::Backward ? locate(1) : nullptr;
    job.result = locate(2);
    job.scales = locate(3);
    job.zeroPoints = locate(4);
    job.gridGradients = pass == Pass::BackwardWithGrid ? locate(5) : nullptr;
  };

  runtime::Simulator simulator;
  std::vector<uint64_t> addresses;
  addresses.reserve(arrays.size());
  for (const Floats &array : arrays)
    addresses.push_back(simulator.upload(array));
  uint64_t maskAddress = simulator.upload(mask);
  pointAt([&](size_t i) { return std::bit_cast<float *>(addresses[i]); },
          std::bit_cast<uint8_t *>(maskAddress));
  DeviceFakeQuantizer({runtime::Device::Simulator, PTXSIM_PATH}).run(job, 0, 0);

  pointAt([&](size_t i) { return arrays[i].data(); }, mask.data());
  numerics::run(job, [](size_t count, const auto &work) {
    for (size_t task = 0; task < count; ++task)
      work(task);
  });
  EXPECT_EQ(simulator.download<float>(addresses[2], job.size), arrays[2]);
  EXPECT_EQ(simulator.download<uint8_t>(maskAddress, job.size), mask);
  EXPECT_THAT(simulator.download<float>(addresses[5], 2 * job.channels),
              testing::Pointwise(testing::FloatNear(0.01), arrays[5]));
}

TEST(FakeQuantize, KernelsMatchTheCpu) {
  for (auto [channels, inner] : {std::pair(1U, 1U), {5, 1}, {7, 9}, {3, 700}})
    for (Pass pass : {Pass::Forward, Pass::ForwardWithMask, Pass::Backward,
                      Pass::BackwardWithGrid})
      for (bool isRectified : {false, true})
        compare({.size = size_t{37} * channels * inner,
                 .channels = channels,
                 .inner = inner,
                 .min = -8,
                 .max = 7,
                 .isRectified = isRectified},
                pass);
}
