// How an op that refuses quantized types joins propagation.

#ifndef QFUSE_UPSTREAM_STORAGEOPINTERFACE_TD
#define QFUSE_UPSTREAM_STORAGEOPINTERFACE_TD

include "mlir/IR/OpBase.td"

def QFuse_StorageOpInterface : OpInterface<"StorageOpInterface"> {
  let cppNamespace = "::qfuse";
  let description = [{
    An op with one result that commutes with per-tensor quantization, and has a
    twin on signless 8-bit integers. Propagation puts that twin between two
    `quant.scast`s.
  }];
  let methods = [
    InterfaceMethod<"The operands whose elements reach the result.",
      "::mlir::OperandRange", "getData", (ins), "",
      "return $_op->getOperands().take_front();">,
    InterfaceMethod<"Whether every element of the data is in the result.",
      "bool", "keepsAllData", (ins), "", "return true;">,
    InterfaceMethod<"Whether the twin exists for the codes of `quantizer`.",
      "bool", "runsOnStorage", (ins "::qfuse::numerics::Quantizer":$quantizer),
      "", "return true;">,
    InterfaceMethod<[{
        Whether every value that the op brings in is on the grid of `quantizer`,
        which is what lets a dequantize move forward.
      }], "bool", "staysOnGrid", (ins "::qfuse::numerics::Quantizer":$quantizer),
      "", "return true;">,
    InterfaceMethod<"Builds the twin, with `integers` in place of the data.",
      "::mlir::Value", "buildOnStorage",
      (ins "::mlir::OpBuilder &":$builder, "::mlir::ValueRange":$integers,
           "::qfuse::numerics::Quantizer":$quantizer)>,
  ];
}

#endif // QFUSE_UPSTREAM_STORAGEOPINTERFACE_TD
