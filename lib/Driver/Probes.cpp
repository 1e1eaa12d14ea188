// Probes follow the model's own outputs, in the order in which they came.

#include "Probes.h"

#include "mlir/Interfaces/FunctionInterfaces.h"
#include "qfuse/Dialect/Ops.h"

using namespace mlir;
using namespace qfuse;

size_t Probes::add(Value value) {
  auto [entry, isNew] = positions.try_emplace(
      value, getBody(module).getTerminator()->getNumOperands() + values.size());
  if (isNew)
    values.push_back(value);
  return entry->second;
}

SmallVector<std::optional<size_t>>
Probes::add(ArrayRef<Checkpoint> checkpoints) {
  llvm::StringMap<Value> floats = findFloats(module);
  return llvm::map_to_vector(checkpoints, [&](const Checkpoint &checkpoint) {
    Value value = floats.lookup(checkpoint.label.name);
    return checkpoint.output || !value ? checkpoint.output : add(value);
  });
}

Value qfuse::addInput(ModuleOp module, Type type) {
  Block &body = getBody(module);
  auto function = cast<FunctionOpInterface>(body.getParentOp());
  Builder builder(module);
  unsigned index = function.getNumArguments();
  NamedAttribute id(QFuseDialect::idAttrName,
                    builder.getStringAttr("qfuse.input." + Twine(index)));
  std::ignore = function.insertArgument(
      index, type, builder.getDictionaryAttr(id), builder.getUnknownLoc());
  return body.getArgument(index);
}

llvm::Error
qfuse::runWith(Host &host, const std::string &model, size_t batch,
               ArrayRef<Host::Feed> feeds,
               function_ref<llvm::Error(ArrayRef<Host::Array>)> visit) {
  std::optional<llvm::Error> visited;
  llvm::Error error = host.runWith(model, batch, feeds,
                                   [&](ArrayRef<Host::Array> arrays, size_t) {
                                     visited.emplace(visit(arrays));
                                   });
  return visited ? joinErrors(std::move(error), std::move(*visited))
                 : std::move(error);
}
