// All ops of the dialect.

#ifndef QFUSE_DIALECT_OPS_TD
#define QFUSE_DIALECT_OPS_TD

include "mlir/IR/OpAsmInterface.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "qfuse/Dialect/Attributes.td"
include "qfuse/Dialect/Interfaces.td"

/// An op whose result shapes follow from its operands and attributes.
class QFuse_ShapedOp<string mnemonic, list<Trait> traits = []>
    : QFuse_Op<mnemonic, !listconcat(
          [Pure, InferShapedTypeOpAdaptor, QFuse_ResultShapesMatch], traits)>;

class QFuse_Commutes<list<string> overrides = []>
    : DeclareOpInterfaceMethods<QFuse_CommutingOpInterface, overrides>;

include "qfuse/Dialect/QuantizationOps.td"
include "qfuse/Dialect/LowPrecisionOps.td"
include "qfuse/Dialect/LayerOps.td"
include "qfuse/Dialect/PointwiseOps.td"
include "qfuse/Dialect/MovementOps.td"
include "qfuse/Dialect/TensorOps.td"
include "qfuse/Dialect/StructureOps.td"

#endif // QFUSE_DIALECT_OPS_TD
