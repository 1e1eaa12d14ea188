// Fusion of what supergroups leave apart: branches of a float remainder, and
// the quantizer after a norm or a pool.

#include "GenericBuilder.h"
#include "Utilities.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "qfuse/Kernel/IR/Ops.h"

namespace qfuse::kernel {
#define GEN_PASS_DEF_MERGEMAPSPASS
#include "qfuse/Kernel/Transforms/Passes.h.inc"
} // namespace qfuse::kernel

using namespace mlir;
using namespace qfuse;
using namespace qfuse::kernel;

/// Beyond these an epilogue would no longer fit in a thread's registers.
constexpr size_t maxExtraInputs = 6, maxResults = 3, maxOps = 128;

static SmallVector<OpResult> getResultsReadElsewhere(Operation *op,
                                                     Operation *map) {
  return llvm::filter_to_vector<4>(op->getResults(), [&](OpResult result) {
    return llvm::any_of(result.getUsers(),
                        [&](Operation *user) { return user != map; });
  });
}

/// Where the two can run as one kernel; null if nowhere.
static Operation *findPlace(KernelOpInterface producer, MapOp map) {
  auto isUnusual = [](Type type) {
    Type element = cast<ShapedType>(type).getElementType();
    return element.isInteger(16) || element.isInteger(64);
  };
  // The registers of a reduction leave no space for such integers.
  if (producer.getReduced() &&
      (llvm::any_of(map->getOperandTypes(), isUnusual) ||
       llvm::any_of(map->getResultTypes(), isUnusual)))
    return nullptr;
  if (producer->getBlock() != map->getBlock() ||
      producer.getShape() != cast<KernelOpInterface>(*map).getShape() ||
      producer.getExtraInputs().size() + map.getExtraInputs().size() - 1 >
          maxExtraInputs ||
      getResultsReadElsewhere(producer, map).size() + map->getNumResults() >
          maxResults ||
      producer.getEpilogue().front().getOperations().size() +
              map.getBody()->getOperations().size() >
          maxOps)
    return nullptr;
  if (llvm::all_of(map.getExtraInputs(), [&](Value extra) {
        Operation *source = extra.getDefiningOp();
        return !source || isa<ConstantOp>(source) ||
               source->getBlock() != map->getBlock() ||
               !producer->isBeforeInBlock(source);
      }))
    return producer;
  bool canWait = llvm::none_of(producer->getUsers(), [&](Operation *user) {
    Operation *own = map->getBlock()->findAncestorOpInBlock(*user);
    return own && own->isBeforeInBlock(map);
  });
  return canWait ? map : nullptr;
}

static Operation *merge(KernelOpInterface producer, MapOp map,
                        Operation *place) {
  Block &epilogue = producer.getEpilogue().front();
  Operation *yield = epilogue.getTerminator();
  SmallVector<Value> operands(producer->getOperands());
  size_t numReduced = operands.size() - producer.getExtraInputs().size();
  IRMapping scalars;
  for (auto [extra, scalar] :
       llvm::zip_equal(map.getExtraInputs(), map.getBody()->getArguments())) {
    if (extra.getDefiningOp() == producer) {
      scalars.map(scalar,
                  yield->getOperand(cast<OpResult>(extra).getResultNumber()));
      continue;
    }
    if (auto constant = extra.getDefiningOp<ConstantOp>();
        constant && constant->getBlock() == place->getBlock() &&
        place->isBeforeInBlock(constant))
      constant->moveBefore(place);
    size_t fromEnd = operands.end() -
                     llvm::find(llvm::drop_begin(operands, numReduced), extra);
    if (fromEnd == 0) {
      operands.push_back(extra);
      scalars.map(scalar,
                  epilogue.addArgument(scalar.getType(), extra.getLoc()));
    } else {
      scalars.map(scalar, epilogue.getArguments().take_back(fromEnd).front());
    }
  }

  OpBuilder builder(yield);
  for (Operation &op : map.getBody()->without_terminator())
    builder.clone(op, scalars);
  SmallVector<Value> results, yielded;
  for (OpResult result : getResultsReadElsewhere(producer, map)) {
    results.push_back(result);
    yielded.push_back(yield->getOperand(result.getResultNumber()));
  }
  llvm::append_range(results, map->getResults());
  for (Value scalar : map.getBody()->getTerminator()->getOperands())
    yielded.push_back(scalars.lookup(scalar));
  yield->setOperands(yielded);

  builder.setInsertionPoint(place);
  OperationState state(builder.getFusedLoc({producer.getLoc(), map.getLoc()}),
                       producer->getName(), operands,
                       ValueRange(results).getTypes(),
                       producer->getAttrDictionary().getValue());
  state.addRegion()->takeBody(producer.getEpilogue());
  Operation *merged = builder.create(state);
  for (auto [from, to] : llvm::zip_equal(results, merged->getResults()))
    from.replaceAllUsesWith(to);
  map.erase();
  producer.erase();
  return merged;
}

/// The generic kernel reads the map's other extra inputs itself.
static bool mergeIntoGeneric(GenericOp producer, MapOp map) {
  if (map->getNumResults() != 1 || producer->getBlock() != map->getBlock() ||
      !llvm::all_of(producer->getUsers(),
                    [&](Operation *user) { return user == map; }) ||
      producer.getType().getShape() !=
          cast<KernelOpInterface>(*map).getShape() ||
      producer.getBody()->getOperations().size() +
              map.getBody()->getOperations().size() >
          maxOps)
    return false;
  producer->moveBefore(map);
  GenericBuilder builder(producer);
  Operation *yield = producer.getBody()->getTerminator();
  IRMapping scalars;
  for (auto [extra, scalar] :
       llvm::zip_equal(map.getExtraInputs(), map.getBody()->getArguments()))
    scalars.map(scalar, extra == producer
                            ? yield->getOperand(0)
                            : builder.read(extra, builder.getIndex()));
  for (Operation &op : map.getBody()->without_terminator())
    builder.clone(op, scalars);
  yield->setOperands(
      scalars.lookup(map.getBody()->getTerminator()->getOperand(0)));
  producer.getResult().setType(
      cast<RankedTensorType>(map->getResult(0).getType()));
  producer->setLoc(builder.getFusedLoc({producer.getLoc(), map.getLoc()}));
  map->replaceAllUsesWith(producer);
  map.erase();
  return true;
}

/// Returns the merged kernel, or null.
static Operation *mergeIntoProducer(MapOp map) {
  for (Value extra : map.getExtraInputs())
    if (auto producer = extra.getDefiningOp<KernelOpInterface>())
      if (Operation *place = findPlace(producer, map))
        return merge(producer, map, place);
  for (Value extra : map.getExtraInputs())
    if (auto producer = extra.getDefiningOp<GenericOp>();
        producer && mergeIntoGeneric(producer, map))
      return producer;
  return nullptr;
}

/// The one element of `producer` at `index`, computed where `builder` stands.
static Value inlineElement(GenericBuilder &builder, Operation *producer,
                           ValueRange index) {
  Block &body = producer->getRegion(0).front();
  IRMapping scalars;
  if (isa<MapOp>(producer))
    for (auto [input, scalar] :
         llvm::zip_equal(producer->getOperands(), body.getArguments()))
      scalars.map(scalar, builder.read(input, index));
  else
    scalars.map(cast<GenericOp>(producer).getIndices(), index);
  for (Operation &op : body.without_terminator()) {
    auto read = dyn_cast<ReadOp>(op);
    if (!read) {
      builder.clone(op, scalars);
      continue;
    }
    Value tensor = producer->getOperand(
        cast<BlockArgument>(Value(read.getTensor())).getArgNumber() -
        index.size());
    scalars.map(read.getResult(),
                builder.read(tensor, llvm::map_to_vector(
                                         read.getIndices(), [&](Value at) {
                                           return scalars.lookup(at);
                                         })));
  }
  return scalars.lookup(body.getTerminator()->getOperand(0));
}

static bool hasLoops(Operation *op) {
  return !op->getRegion(0).front().getOps<scf::ForOp>().empty();
}

/// Has `reader` compute the elements of one input itself, if a map or a generic
/// kernel makes that input for it alone, and it reads them at one place.
static bool absorbProducer(GenericOp reader) {
  for (auto [input, tensor] :
       llvm::zip_equal(reader.getInputs(), reader.getTensors())) {
    Operation *producer = input.getDefiningOp();
    if (!isa_and_present<GenericOp, MapOp>(producer) ||
        !producer->hasOneUse() || producer->getNumResults() != 1 ||
        !tensor.hasOneUse() || producer->getBlock() != reader->getBlock() ||
        hasLoops(producer) || hasLoops(reader) ||
        cast<ShapedType>(input.getType()).getElementType().isF16() ||
        producer->getRegion(0).front().getOperations().size() +
                reader.getBody()->getOperations().size() >
            maxOps)
      continue;
    auto read = cast<ReadOp>(*tensor.user_begin());
    unsigned argument = tensor.getArgNumber();
    GenericBuilder builder(reader);
    builder.setInsertionPoint(read);
    read.replaceAllUsesWith(
        inlineElement(builder, producer, read.getIndices()));
    read.erase();
    reader.getBody()->eraseArgument(argument);
    reader.getInputsMutable().erase(argument - reader.getType().getRank());
    reader->setLoc(builder.getFusedLoc({producer->getLoc(), reader.getLoc()}));
    producer->erase();
    return true;
  }
  return false;
}

void kernel::mergeMaps(Block &body) {
  for (MapOp map : llvm::to_vector(body.getOps<MapOp>()))
    while (map)
      map = dyn_cast_if_present<MapOp>(mergeIntoProducer(map));
  for (GenericOp reader : llvm::to_vector(body.getOps<GenericOp>()))
    while (absorbProducer(reader)) {
    }
}

namespace {
struct MergeMaps final
    : kernel::BlockPass<kernel::impl::MergeMapsPassBase<MergeMaps>,
                        kernel::mergeMaps> {};
} // namespace
