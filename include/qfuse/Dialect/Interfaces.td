// What passes ask of an op. No pass lists op classes.

#ifndef QFUSE_DIALECT_INTERFACES_TD
#define QFUSE_DIALECT_INTERFACES_TD

include "mlir/IR/OpBase.td"

def QFuse_CommutingOpInterface : OpInterface<"CommutingOpInterface"> {
  let cppNamespace = "::qfuse";
  let description = [{
    An op `f` that accepts codes in place of floats, such that
    `quantize(f(x)) = f(quantize(x))` bit for bit on inputs without NaN. That
    holds for ops that copy elements and for ops that choose them by order.
    Moving such an op between floats and codes changes only its types.
  }];
  let methods = [
    InterfaceMethod<"The operands whose elements reach the results.",
      "::llvm::SmallVector<::mlir::OpOperand *>", "getDataOperands", (ins), "", [{
        return ::llvm::to_vector(::llvm::make_pointer_range($_op->getOpOperands()));
      }]>,
    InterfaceMethod<[{
        Whether every element of the data operands is in some result, so that a
        range that covers the results covers the operands.
      }], "bool", "keepsAllValues", (ins), "", "return true;">,
    InterfaceMethod<[{
        Whether inputs on `grid` give results on `grid`, which is what lets a
        dequantize move forward. False if the op brings in an off-grid constant.
      }], "bool", "staysOnGrid", (ins "::qfuse::Grid":$grid), "", [{
        std::optional<float> fill = $_op.getFill();
        return !fill || llvm::all_of(grid.getChannels(), [&](const auto &channel) {
          return channel.holds(*fill);
        });
      }]>,
    InterfaceMethod<[{
        Whether the op can run on a per-axis `grid`, which it cannot if one of its
        constants is another code in each channel.
      }], "bool", "runsOnChannels", (ins "::qfuse::Grid":$grid), "", [{
        std::optional<float> fill = $_op.getFill();
        return !fill || grid.hasOneCodeFor(*fill);
      }]>,
    InterfaceMethod<"A constant that the op adds to the elements, if any.",
      "std::optional<float>", "getFill", (ins), "", "return std::nullopt;">,
    InterfaceMethod<[{
        The result axis whose index `i` holds only elements from one index of the
        given operand axis, if there is one. Per-axis scales follow it.
      }], "std::optional<unsigned>", "getResultAxis", (ins "unsigned":$operandAxis),
      "", "return operandAxis;">,
    InterfaceMethod<"That one index for each `i`, or nothing if it is `i` itself.",
      "::llvm::ArrayRef<int64_t>", "getSourceIndices", (ins "unsigned":$operandAxis),
      "", "return {};">,
    InterfaceMethod<[{
        The axis along which the operands are joined or the results are cut, if
        any. Scales along it are joined or cut the same way.
      }], "std::optional<unsigned>", "getSeamAxis", (ins), "", "return std::nullopt;">,
  ];
  let verify = "return ::qfuse::detail::verifyCommutingOp($_op);";
}

def QFuse_WeightedOpInterface : OpInterface<"WeightedOpInterface"> {
  let cppNamespace = "::qfuse";
  let description = [{
    A *layer*: an op that sums products of an input and a weight, and may add
    a bias. A supergroup has at most one.
  }];
  let methods = [
    InterfaceMethod<"The activation.", "::mlir::OpOperand &", "getInputMutable">,
    InterfaceMethod<"The weight.", "::mlir::OpOperand &", "getWeightMutable">,
    InterfaceMethod<"The bias, if any.", "::mlir::MutableOperandRange",
      "getBiasMutable">,
    InterfaceMethod<"The result's channel axis, if its rank is known.",
      "std::optional<unsigned>", "getResultChannelAxis">,
    InterfaceMethod<"The weight axis that runs along the result's channels.",
      "std::optional<unsigned>", "getWeightChannelAxis">,
    InterfaceMethod<[{
        Into how many blocks of result channels the weight's first axis is cut.
        Index `j` of the channel axis in block `g` feeds channel `g * extent + j`.
      }], "int64_t", "getNumChannelBlocks", (ins), "", "return 1;">,
    InterfaceMethod<[{
        How the weight meets the channels of the input, if it does so in the way
        of a convolution.
      }], "std::optional<::qfuse::InputChannels>", "getInputChannels", (ins), "",
      "return std::nullopt;">,
    InterfaceMethod<"Whether the op can take a bias.", "bool", "acceptsBias",
      (ins), "", "return true;">,
    InterfaceMethod<"What the bias is multiplied by.", "float", "getBiasFactor",
      (ins), "", "return 1;">,
  ];
}

def QFuse_PointwiseOpInterface : OpInterface<"PointwiseOpInterface"> {
  let cppNamespace = "::qfuse";
  let description = [{
    An op whose result at each index depends only on its operands at that index,
    after NumPy broadcasting.
  }];
  let methods = [
    InterfaceMethod<[{
        Builds the `arith` and `math` ops that compute one element from one float
        per operand.
      }], "::mlir::Value", "buildElement",
      (ins "::mlir::OpBuilder &":$builder, "::mlir::ValueRange":$elements)>,
    InterfaceMethod<"An interval that holds every result, whatever the input.",
      "::qfuse::numerics::Range", "getBounds", (ins), "", "return {};">,
  ];
}

#endif // QFUSE_DIALECT_INTERFACES_TD
