// Supergroups, and nodes that are carried through unmodelled.

#include "mlir/IR/PatternMatch.h"
#include "qfuse/Dialect/Ops.h"

using namespace mlir;
using namespace qfuse;

//===----------------------------------------------------------------------===//
// SupergroupOp
//===----------------------------------------------------------------------===//

StringRef SupergroupOp::getDefaultDialect() {
  return QFuseDialect::getDialectNamespace();
}

WeightedOpInterface SupergroupOp::getLayer() {
  auto layers = getOps<WeightedOpInterface>();
  return layers.empty() ? WeightedOpInterface() : *layers.begin();
}

LogicalResult SupergroupOp::verifyRegions() {
  Block *body = getBody();
  if (body->empty() || !isa<YieldOp>(body->back()) ||
      !llvm::equal(body->back().getOperandTypes(), getResultTypes()))
    return emitOpError("(C1) must yield its results");
  if (!llvm::equal(body->getArgumentTypes(), getOperandTypes()))
    return emitOpError("(C1) needs one argument per input, of the same type");
  if (llvm::hasNItemsOrMore(getOps<WeightedOpInterface>(), 2) ||
      !getOps<SupergroupOp>().empty())
    return emitOpError("(C2) holds a second layer or another supergroup");
  return success();
}

ParseResult SupergroupOp::parse(OpAsmParser &parser, OperationState &state) {
  SmallVector<OpAsmParser::Argument> arguments;
  auto parseInput = [&]() -> ParseResult {
    OpAsmParser::Argument &argument = arguments.emplace_back();
    OpAsmParser::UnresolvedOperand input;
    return failure(parser.parseArgument(argument) || parser.parseEqual() ||
                   parser.parseOperand(input) ||
                   parser.parseColonType(argument.type) ||
                   parser.resolveOperand(input, argument.type, state.operands));
  };
  return failure(
      parser.parseCommaSeparatedList(AsmParser::Delimiter::Paren, parseInput) ||
      parser.parseOptionalArrowTypeList(state.types) ||
      parser.parseOptionalAttrDictWithKeyword(state.attributes) ||
      parser.parseRegion(*state.addRegion(), arguments,
                         /*enableNameShadowing=*/true));
}

void SupergroupOp::print(OpAsmPrinter &printer) {
  printer << "(";
  llvm::interleaveComma(
      getBody()->getArguments(), printer, [&](BlockArgument argument) {
        printer << argument << " = " << getOperand(argument.getArgNumber())
                << " : " << argument.getType();
      });
  printer << ")";
  printer.printOptionalArrowTypeList(getResultTypes());
  printer.printOptionalAttrDictWithKeyword((*this)->getAttrs());
  printer << " ";
  printer.printRegion(getRegion(), /*printEntryBlockArgs=*/false);
}

//===----------------------------------------------------------------------===//
// PickOp
//===----------------------------------------------------------------------===//

LogicalResult PickOp::verify() {
  int64_t previous = -1;
  for (int64_t index : getData())
    if (index <= std::exchange(previous, index) || index >= getNumOperands())
      return emitOpError("(C1) must list its data inputs in increasing order");
  return success();
}

SmallVector<OpOperand *> PickOp::getDataOperands() {
  SmallVector<OpOperand *> operands;
  // The interface is verified before the indices are.
  for (uint64_t index : getData())
    if (index < getNumOperands())
      operands.push_back(&getInputsMutable()[index]);
  return operands;
}

bool PickOp::keepsAllValues() { return getAll(); }

std::optional<unsigned> PickOp::getResultAxis(unsigned operandAxis) {
  ArrayRef<int64_t> axes = getAxes().value_or(ArrayRef<int64_t>());
  if (operandAxis >= axes.size() || axes[operandAxis] < 0)
    return std::nullopt;
  return axes[operandAxis];
}

ArrayRef<int64_t> PickOp::getSourceIndices(unsigned operandAxis) {
  ArrayAttr indices = getIndicesAttr();
  if (!indices || operandAxis >= indices.size())
    return {};
  return cast<DenseI64ArrayAttr>(indices[operandAxis]);
}

//===----------------------------------------------------------------------===//
// OpaqueOp
//===----------------------------------------------------------------------===//

/// A standard node has no effects, so it may go if nothing reads it. It is not
/// pure, since two random nodes must not become one.
LogicalResult OpaqueOp::canonicalize(OpaqueOp op, PatternRewriter &rewriter) {
  if (op.isCustom() || !op->use_empty())
    return failure();
  rewriter.eraseOp(op);
  return success();
}
