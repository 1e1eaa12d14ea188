// Each cut of the edited model becomes an output, and an input that is fed the
// baseline's tensor. One run then measures all pieces.

#include "Cuts.h"

#include "Probes.h"
#include "RelativeError.h"
#include "mlir/IR/TypeUtilities.h"
#include "qfuse/Dialect/Constants.h"
#include "qfuse/Dialect/LowPrecision.h"
#include "qfuse/Dialect/Names.h"

using namespace mlir;
using namespace qfuse;
using llvm::Error;
using llvm::Expected;

namespace {
class Cutter {
public:
  Cutter(ModuleOp baseline, ModuleOp edited)
      : baseline(baseline), edited(edited), wanted(baseline), got(edited) {}
  void cutAll();
  Error measure(Job &job, ArrayRef<size_t> batches);

  std::vector<Cut> cuts;

private:
  /// Returns the input that stands for `cut` in the edited model.
  Value add(Cut cut, Value counterpart);
  void cutOperands(Operation *op, Operation *counterpart);

  ModuleOp baseline, edited;
  Probes wanted, got;
  /// For each cut, its place among the outputs of either model, and its input.
  struct Port {
    size_t wanted, got;
    std::string input;
  };
  std::vector<Port> ports;
  DenseMap<Value, Value> inputs;
};
} // namespace

/// The passes move quantizers across other ops, which renames their results.
static bool keepsItsId(Operation *op) {
  return op && op->getNumResults() == 1 &&
         !isa<QuantizeOp, DequantizeOp, ConstantOp>(op) &&
         !isLowPrecisionDequantize(op) &&
         (!isa<CommutingOpInterface>(op) || isa<ClampOp>(op));
}

static bool areAlike(Value a, Value b) {
  return isa<FloatType>(getElementTypeOrSelf(a)) && !isConstant(a) &&
         !isLowPrecisionWeight(a.getDefiningOp()) &&
         isa<FloatType>(getElementTypeOrSelf(b)) &&
         succeeded(verifyCompatibleShape(a.getType(), b.getType()));
}

Value Cutter::add(Cut cut, Value counterpart) {
  Value input = addInput(edited, counterpart.getType());
  ports.push_back(
      {wanted.add(cut.value), got.add(counterpart), getId(input).str()});
  cuts.push_back(std::move(cut));
  return input;
}

void Cutter::cutOperands(Operation *op, Operation *counterpart) {
  for (auto [use, other] :
       llvm::zip(op->getOpOperands(), counterpart->getOpOperands())) {
    if (!areAlike(use.get(), other.get()) ||
        inputs.lookup(use.get()) == other.get())
      continue;
    Value input = add({use.get(), &use}, other.get());
    other.set(input);
  }
}

void Cutter::cutAll() {
  llvm::StringMap<Value> floats = findFloats(edited);
  for (Operation &op : getBody(baseline)) {
    StringAttr id = keepsItsId(&op) ? getId(op.getResult(0)) : StringAttr();
    Value other = id ? floats.lookup(id) : Value();
    if (!other || !keepsItsId(other.getDefiningOp()) ||
        !areAlike(op.getResult(0), other))
      continue;
    floats.erase(id);
    Operation *counterpart = other.getDefiningOp();
    Cut cut{op.getResult(0)};
    cut.includesOperands =
        op.getName().getStringRef() != counterpart->getName().getStringRef();
    if (!cut.includesOperands)
      cutOperands(&op, counterpart);
    Value input = inputs[op.getResult(0)] = add(std::move(cut), other);
    other.replaceAllUsesWith(input);
  }
  cutOperands(getBody(baseline).getTerminator(),
              getBody(edited).getTerminator());
}

static void record(Cut &cut, const Host::Array &wanted,
                   const Host::Array &got) {
  Cut::Deviation &deviation = cut.deviations.emplace_back();
  cut.numElements = wanted.values.size();
  if (wanted.shape != got.shape || wanted.values == got.values)
    return;
  deviation.shape = wanted.shape;
  deviation.values.reserve(cut.numElements);
  for (auto [right, wrong] : llvm::zip_equal(wanted.values, got.values))
    deviation.values.push_back(std::isfinite(right) ? wrong - right : 0);
  RelativeError error;
  error.add(wanted, got);
  cut.error = std::max(cut.error, error.get().value_or(0));
}

Error Cutter::measure(Job &job, ArrayRef<size_t> batches) {
  std::string whole, pieces;
  if (Error error = wanted.write(job.scratch).moveInto(whole))
    return error;
  if (Error error = got.write(job.scratch).moveInto(pieces))
    return error;
  for (size_t batch : batches) {
    auto runPieces = [&](ArrayRef<Host::Array> rights) {
      std::vector<Host::Feed> feeds;
      feeds.reserve(ports.size());
      for (const Port &port : ports)
        feeds.push_back({port.input, rights[port.wanted]});
      return runWith(*job.host, pieces, batch, feeds,
                     [&](ArrayRef<Host::Array> wrongs) {
                       for (auto [cut, port] : llvm::zip_equal(cuts, ports))
                         record(cut, rights[port.wanted], wrongs[port.got]);
                       return Error::success();
                     });
    };
    if (Error error = runWith(*job.host, whole, batch, {}, runPieces))
      return error;
  }
  job.scratch.remove(whole);
  job.scratch.remove(pieces);
  return Error::success();
}

Expected<std::vector<Cut>> qfuse::measureCuts(Job &job, ModuleOp baseline,
                                              ModuleOp edited,
                                              ArrayRef<size_t> batches) {
  Cutter cutter(baseline, edited);
  cutter.cutAll();
  if (Error error = cutter.measure(job, batches))
    return error;
  return std::move(cutter.cuts);
}
