// The arena's plan.

#include "Arena.h"

#include <gtest/gtest.h>
#include <random>

using namespace qfuse::cuda;

TEST(Arena, AChainNeedsTwoBuffers) {
  std::vector<Lifetime> buffers(100);
  for (unsigned moment = 0; moment < buffers.size(); ++moment)
    buffers[moment] = {1024, moment, moment + 1};
  EXPECT_EQ(planArena(buffers), 2048U);
}

TEST(Arena, NeighbouringGapsJoin) {
  std::vector<Lifetime> buffers{
      {256, 0, 0}, {256, 0, 1}, {256, 0, 0}, {256, 0, 2}, {768, 2, 2}};
  EXPECT_EQ(planArena(buffers), 1024U);
}

TEST(Arena, AGrowingChainStaysAtItsPeak) {
  std::vector<Lifetime> buffers{{256, 0, 1}, {512, 1, 2}, {768, 2, 3}};
  EXPECT_EQ(getPeakBytes(buffers), 1280U);
  EXPECT_EQ(planArena(buffers), 1280U);
}

TEST(Arena, LiveBuffersNeverOverlap) {
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed)
  std::vector<Lifetime> buffers(500);
  for (Lifetime &buffer : buffers) {
    buffer.bytes = 1 + random() % 5000;
    buffer.first = random() % 200;
    buffer.last = buffer.first + random() % 20;
  }
  uint64_t size = planArena(buffers);
  for (const Lifetime &a : buffers) {
    ASSERT_EQ(a.offset % bufferAlignment, 0U);
    ASSERT_LE(a.offset + a.bytes, size);
    for (const Lifetime &b : buffers)
      ASSERT_TRUE(&a == &b || a.last < b.first || b.last < a.first ||
                  a.offset + a.bytes <= b.offset ||
                  b.offset + b.bytes <= a.offset);
  }
}
