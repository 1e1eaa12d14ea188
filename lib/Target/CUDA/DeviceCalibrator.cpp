// Compiles the calibration kernels to engines, and reads their results.

#include "qfuse/Target/CUDA/DeviceCalibrator.h"

#include "Assemble.h"
#include "qfuse/Codegen/CalibrationKernels.h"
#include "qfuse/Numerics/Calibrators.h"

#include <cstring>

using namespace mlir;
using namespace qfuse;
using cuda::EntropyState;
using cuda::HistogramState;
using runtime::Session;

/// The driver assembles this PTX for any later card too.
static runtime::Engine compile(size_t bins) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  auto architecture =
      *cuda::Architecture::find("sm_80", UnknownLoc::get(&context));
  OwningOpRef<ModuleOp> program =
      bins ? cuda::buildEntropyProgram(&context, bins)
           : cuda::buildHistogramProgram(&context, architecture);
  EngineInfo info;
  FailureOr<runtime::Engine> engine =
      cuda::assembleEngine(*program, architecture, /*ptxas=*/"", info);
  if (failed(engine))
    throw runtime::Error("cannot compile the calibration kernels");
  return std::move(*engine);
}

template <typename State>
static std::unique_ptr<State>
run(std::map<std::pair<int, size_t>, Session> &sessions,
    runtime::SessionOptions options, size_t bins, uint64_t address,
    size_t size) {
  if (size > 0)
    options.ordinal = Session::findOrdinal(options, address);
  std::pair key(options.ordinal, bins);
  if (!sessions.contains(key))
    sessions.try_emplace(key, compile(bins), options);
  Session &session = sessions.at(key);
  auto state = std::make_unique<State>();
  state->address = address;
  state->size = size;
  runtime::Input input{
      .dtype = runtime::DType::I8,
      .shape = {sizeof(State)},
      .data = {reinterpret_cast<const uint8_t *>(state.get()), sizeof(State)}};
  session.awaitDevice();
  std::memcpy(state.get(), session.run({&input, 1}).front().data.data(),
              sizeof(State));
  return state;
}

numerics::Histogram DeviceCalibrator::count(uint64_t address, size_t size) {
  auto state = run<HistogramState>(sessions, options, 0, address, size);
  numerics::Histogram histogram;
  histogram.range = histogram.range.join(
      {-std::bit_cast<float>(state->low), std::bit_cast<float>(state->high)});
  llvm::copy(state->positive, histogram.positive.begin());
  llvm::copy(state->negative, histogram.negative.begin());
  histogram.zeros = state->zeros;
  histogram.nonFinite = state->nonFinite;
  return histogram;
}

size_t DeviceCalibrator::searchEntropy(uint64_t address, size_t bins) {
  if (bins > EntropyState::maxBins)
    throw runtime::Error("a GPU searches at most " +
                         std::to_string(EntropyState::maxBins) + " bins");
  if (bins <= EntropyState::levels)
    return bins;
  auto state = run<EntropyState>(sessions, options, bins, address, bins);
  if (state->total == 0)
    return 1;
  ArrayRef<int64_t> scores(state->divergences, bins - EntropyState::levels + 1);
  int64_t tied = *llvm::min_element(scores) +
                 std::llround(numerics::entropyTolerance * EntropyState::unit);
  while (scores[bins - EntropyState::levels] > tied)
    --bins;
  return bins;
}
