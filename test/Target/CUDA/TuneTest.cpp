// Tuning, with the simulator's counts in the place of a GPU's times.

#include "qfuse/Target/CUDA/Tune.h"

#include "mlir/Parser/Parser.h"
#include "qfuse/Dialect/Ops.h"
#include "qfuse/Support/Files.h"
#include "llvm/Support/FileSystem.h"

#include <gtest/gtest.h>

using namespace mlir;
using namespace qfuse;

constexpr StringLiteral source = R"(
!q = tensor<64x256x!quant.uniform<i8:f32, 0.5>>
!f = tensor<64x256xf32>
func.func @main(%in: !q) -> tensor<64x64xf32> {
  %weight = qfuse.constant dense<1> : tensor<64x256xi8> as !q
  %y = qfuse.supergroup(%x = %in : !q, %w = %weight : !q) -> tensor<64x64xf32> {
    %0 = dequantize %x : !q to !f
    %1 = dequantize %w : !q to !f
    %2 = matmul %0, %1 transpose_weight : (!f, !f) -> tensor<64x64xf32>
    yield %2 : tensor<64x64xf32>
  }
  return %y : tensor<64x64xf32>
})";

static std::vector<double> countSectors(const runtime::Engine &engine) {
  std::vector<uint8_t> ones(engine.inputs[0].bytes(), 1);
  runtime::Input input{"", runtime::DType::I8, engine.inputs[0].shape, ones};
  runtime::Session session(engine, {runtime::Device::Simulator, PTXSIM_PATH});
  runtime::Profile profile;
  session.run({&input, 1}, &profile);
  return {static_cast<double>(profile.launches[0].counters->globalSectors)};
}

TEST(Tune, ASplitSumLeavesItsCountersReady) {
  MLIRContext context;
  context.loadDialect<QFuseDialect>();
  auto module = parseSourceString<ModuleOp>(source, &context);
  runtime::Session session(
      *compileToEngine(*module, {.tiles = {"32x32x128/2"}}),
      {runtime::Device::Simulator, PTXSIM_PATH});
  std::vector<uint8_t> ones(session.inputs()[0].bytes(), 1);
  runtime::Input input{"", runtime::DType::I8, session.inputs()[0].shape, ones};
  std::vector<uint8_t> first = session.run({&input, 1})[0].data;
  std::ranges::fill(ones, 2);
  EXPECT_NE(session.run({&input, 1})[0].data, first);
}

TEST(Tune, ACacheOfVersion1StillChoosesItsTile) {
  MLIRContext context;
  context.loadDialect<QFuseDialect>();
  auto module = parseSourceString<ModuleOp>(source, &context);
  Tuning tuning{TUNING_SAMPLE, "card",
                [](const runtime::Engine &) -> std::vector<double> {
                  throw runtime::Error("the cache should have the answer");
                }};
  CudaOptions options;
  ASSERT_TRUE(succeeded(tune(*module, tuning, options)));
  EngineInfo info;
  ASSERT_TRUE(succeeded(compileToEngine(*module, options, &info)));
  EXPECT_EQ(info.launches.front().tile, "64x64x64/2");
}

TEST(Tune, TheCheapestTileWinsAndIsCached) {
  MLIRContext context;
  context.loadDialect<QFuseDialect>();
  auto module = parseSourceString<ModuleOp>(source, &context);
  SmallString<128> folder;
  ASSERT_FALSE(llvm::sys::fs::createUniqueDirectory("tuning", folder));
  Tuning tuning{(folder + "/new/cache.json").str(), "card", countSectors};

  CudaOptions first, second;
  ASSERT_TRUE(succeeded(tune(*module, tuning, first)));
  EXPECT_LT(countSectors(*compileToEngine(*module, first)),
            countSectors(*compileToEngine(*module, {})));

  tuning.measure = [](const runtime::Engine &) -> std::vector<double> {
    throw runtime::Error("no card");
  };
  ASSERT_TRUE(succeeded(tune(*module, tuning, second)));
  EXPECT_EQ(second.tiles, first.tiles);

  std::string message;
  ScopedDiagnosticHandler handler(
      &context, [&](Diagnostic &error) { message = error.str(); });
  tuning.device = "another card";
  EXPECT_TRUE(failed(tune(*module, tuning, second)));
  EXPECT_EQ(message, "cannot tune: no card");

  llvm::cantFail(writeText(tuning.cache, R"({"version": 2, "cards": {}})"));
  EXPECT_TRUE(failed(tune(*module, tuning, second)));
  EXPECT_TRUE(StringRef(message).ends_with("its version is not 1"));
  std::ignore = llvm::sys::fs::remove_directories(folder);
}
