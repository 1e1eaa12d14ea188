// A map or a norm, computed by the product that reads it.

#include "Codegen/Cost.h"
#include "Codegen/Sweeps/RowNorm.h"
#include "Prologue.h"

using namespace mlir;
using namespace qfuse;
using namespace qfuse::cuda;
using llvm::divideCeilSigned;

namespace {
/// A team of lanes computes 128 codes of one row in a *pass*, which fills all
/// banks once.
struct RowPrologue final : Prologue {
  RowPrologue(Operands given, std::optional<View> input, NormAttr norm,
              const Architecture &architecture)
      : Prologue(architecture), operands(std::move(given)),
        input(std::move(input)), norm(norm) {
    // A lane loads a chunk at once.
    bool readsBytes =
        !norm && llvm::all_of(operands.extras, [&](const View &view) {
          return view.getElementBytes() == 1 || !variesByRow(view);
        });
    width = readsBytes ? chunkBytes : RowNorm::width;
  }

  bool variesByRow(const View &view) const {
    return countBytes(view) >
           view.shape[operands.axis] * view.getElementBytes();
  }
  int64_t getTeamSize() const { return allBanksBytes / width; }

  StringRef getName() const override { return norm ? "norm" : "map"; }

  bool accepts(const Gemm &gemm, const Tile &tile) const override {
    // The code is unrolled.
    constexpr int64_t maxThreadCodes = 256;
    int64_t passes = divideCeilSigned(gemm.getDepth(), allBanksBytes);
    return (!norm || passes <= RowNorm::maxKeptPasses) &&
           tile.rows * passes * allBanksBytes <=
               maxThreadCodes * tile.getThreads();
  }

  BlockCost getCost(const Gemm &gemm, const Tile &tile,
                    double copyRate) const override {
    double codes = tile.rows * llvm::alignTo(gemm.getDepth(), allBanksBytes);
    double bytes = input ? input->getElementBytes() : 0;
    for (const View &extra : operands.extras)
      bytes += variesByRow(extra) ? extra.getElementBytes() : 0;
    // Each lane of a norm takes part in two sums across its team.
    double shuffles = norm ? 20.0 * tile.rows * warpLanes : 0;
    return BlockCost::of(
        codes * countInstructions(operands.epilogue->getParentOp()) + shuffles,
        bytes * tile.rows * gemm.getDepth(),
        std::ceil(codes * bytes / 4 / tile.getThreads() / wordsInFlight),
        architecture, copyRate);
  }

  std::unique_ptr<ALoader> createLoader(const GemmBlock &block) const override;

  /// What a thread asks for before it uses the first.
  static constexpr int64_t wordsInFlight = 48;

  Operands operands;
  std::optional<View> input;
  NormAttr norm;
  /// The codes of a lane's run.
  int64_t width;
};

class ComputedRows final : public ResidentRows {
public:
  ComputedRows(const GemmBlock &block, const RowPrologue &prologue)
      : ResidentRows(block), prologue(prologue),
        passes(divideCeilSigned(gemm.getDepth(), allBanksBytes)),
        teams(emitter.threads / prologue.getTeamSize()),
        team(block.thread / prologue.getTeamSize()) {}

  void fill() override {
    Epilogue epilogue(emitter, prologue.operands, passes * allBanksBytes);
    prologue.norm ? normalize(epilogue) : map(epilogue);
  }

private:
  void map(Epilogue &epilogue);
  void normalize(Epilogue &epilogue);
  void store(int64_t firstRow, Int column, ArrayRef<Value> codes);

  const RowPrologue &prologue;
  int64_t passes, teams;
  Int team;
};
} // namespace

std::unique_ptr<ALoader>
RowPrologue::createLoader(const GemmBlock &block) const {
  return std::make_unique<ComputedRows>(block, *this);
}

void ComputedRows::store(int64_t firstRow, Int column, ArrayRef<Value> codes) {
  Values words;
  for (; !codes.empty(); codes = codes.drop_front(4))
    words.push_back(packBytes(emitter, codes.take_front(4), gemm.inputElement));
  emitter.store(getAddress(team + firstRow, column), words,
                gemm.getDepth() % allBanksBytes == 0
                    ? Value()
                    : emitter.isBelow(column, gemm.getDepth()));
}

/// The rows of a pass share the constants of their channels.
void ComputedRows::map(Epilogue &epilogue) {
  int64_t rowsPerTeam = tile.rows / teams, rowWords = 0;
  for (const View &extra : prologue.operands.extras)
    if (prologue.variesByRow(extra))
      rowWords += divideCeilSigned(prologue.width * extra.getElementBytes(), 4);
  size_t ahead = std::clamp<int64_t>(RowPrologue::wordsInFlight /
                                         std::max<int64_t>(rowWords, 1),
                                     1, rowsPerTeam + 1);
  std::deque<std::pair<int64_t, Epilogue::Run>> begun;
  auto finishFirst = [&] {
    auto &[firstRow, run] = begun.front();
    store(firstRow, run.column, epilogue.compute(run, {}).front());
    begun.pop_front();
  };
  for (int64_t pass : llvm::seq(passes)) {
    Int column = block.thread % prologue.getTeamSize() * prologue.width +
                 pass * allBanksBytes;
    for (int64_t first = 0; first < tile.rows; first += teams) {
      if (begun.size() == ahead)
        finishFirst();
      begun.emplace_back(first, epilogue.begin(locate(team + first).index,
                                               column, prologue.width, {}));
    }
  }
  while (!begun.empty())
    finishFirst();
}

void ComputedRows::normalize(Epilogue &epilogue) {
  RowNorm::Team lanes(emitter, *prologue.input, prologue.operands.axis,
                      prologue.getTeamSize(), gemm.getDepth());
  int64_t batch =
      teams * std::max<int64_t>(
                  RowPrologue::wordsInFlight / passes / RowNorm::width, 1);
  for (int64_t begin = 0; begin < tile.rows; begin += batch) {
    std::deque<std::tuple<int64_t, Int, RowNorm>> rows;
    for (int64_t first = begin; first < std::min(begin + batch, tile.rows);
         first += teams) {
      Int row = locate(team + first).index;
      rows.emplace_back(first, row, RowNorm(lanes, row));
    }
    for (auto &[first, row, own] : rows)
      own.emit(prologue.norm, [&](Int column, const Values &reals) {
        Epilogue::Run run = epilogue.begin(row, column, RowNorm::width, {});
        store(first, column, epilogue.compute(run, reals).front());
      });
  }
}

std::unique_ptr<Prologue>
cuda::createRowPrologue(Operands operands, std::optional<View> input,
                        NormAttr norm, const Architecture &architecture) {
  return std::make_unique<RowPrologue>(std::move(operands), std::move(input),
                                       norm, architecture);
}
