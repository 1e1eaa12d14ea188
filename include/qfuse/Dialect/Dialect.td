// The dialect, and the types and base classes that its ops share.

#ifndef QFUSE_DIALECT_DIALECT_TD
#define QFUSE_DIALECT_DIALECT_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"

def QFuse_Dialect : Dialect {
  let name = "qfuse";
  let cppNamespace = "::qfuse";
  let summary = "Quantized neural networks";
  let description = [{
    A model is a `func.func` of these ops, which may stand among the ops of other
    dialects. A tensor holds plain integers, booleans,
    floats or *codes*: integers on a *grid*, whose scale and zero point are in
    its `!quant.uniform` element type. Arithmetic ops work on floats. Ops that
    commute with quantization also work on codes, and there mean
    `quantize(op(dequantize(x)))`.

    Activations are laid out `[N, C, spatial...]`. Shapes may be dynamic and
    ranks unknown. These discardable attributes belong to the dialect:

    - `qfuse.id`, on an op or a function argument or result: the name of the
      tensor in the model's file, or an array of names for several results.
    - `qfuse.ledger`, on the module or function that the passes ran on: every
      edit and refusal so far.
    - `qfuse.layers`, on an `opaque`: how many float and how many quantized
      layers it is or holds.
    - `qfuse.keeps_float32`, on a layer: its operands are too large for float16.
    - `qfuse.norm`, on an `opaque` in IR that release 0.1.0 stored: the
      normalization that it computes.
    - `qfuse.per_tensor_only`, on the module: the model's file format has no
      per-axis scales, so no pass may introduce one.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::func::FuncDialect",
    "::mlir::math::MathDialect",
    "::mlir::quant::QuantDialect",
  ];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let hasConstantMaterializer = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
  let extraClassDeclaration = [{
    static constexpr ::llvm::StringLiteral idAttrName = "qfuse.id";
    static constexpr ::llvm::StringLiteral keepsFloat32AttrName =
        "qfuse.keeps_float32";
    static constexpr ::llvm::StringLiteral layersAttrName = "qfuse.layers";
    static constexpr ::llvm::StringLiteral ledgerAttrName = "qfuse.ledger";
    static constexpr ::llvm::StringLiteral normAttrName = "qfuse.norm";
    static constexpr ::llvm::StringLiteral perTensorOnlyAttrName =
        "qfuse.per_tensor_only";

  private:
    void registerAttributes();
    void registerOps();
  }];
}

def QFuse_UnknownType : TypeDef<QFuse_Dialect, "Unknown"> {
  let mnemonic = "unknown";
  let summary = "A value that only foreign nodes handle";
  let description = [{
    Stands for a sequence, a tensor of strings, or the result of a custom op
    whose element type the file does not state.
  }];
}

def QFuse_Code : Type<CPred<"::llvm::isa<::mlir::quant::UniformQuantizedType, "
                            "::mlir::quant::UniformQuantizedPerAxisType>($_self)">,
                      "code">;
def QFuse_Float : AnyTypeOf<[F16, BF16, F32, F64], "float">;
def QFuse_Float8 : AnyTypeOf<[F8E4M3FN, F8E5M2], "8-bit float">;

def QFuse_FloatTensor : TensorOf<[QFuse_Float]>;
def QFuse_CodeTensor : TensorOf<[QFuse_Code]>;
def QFuse_RealTensor : TensorOf<[QFuse_Float, QFuse_Code]>;
def QFuse_DataTensor : TensorOf<[QFuse_Float, QFuse_Code, AnyInteger]>;
def QFuse_NumberTensor : RankedTensorOf<[QFuse_Float, AnyInteger]>;

/// Checks that per-axis grids fit their tensors, which upstream does not.
def QFuse_ValidGrids : NativeOpTrait<"ValidGrids"> {
  let cppNamespace = "::qfuse";
}

/// Checks the declared result shapes against the inferred ones.
def QFuse_ResultShapesMatch : NativeOpTrait<"ResultShapesMatch"> {
  let cppNamespace = "::qfuse";
}

class QFuse_Op<string mnemonic, list<Trait> traits = []>
    : Op<QFuse_Dialect, mnemonic, !listconcat([QFuse_ValidGrids], traits)>;

#endif // QFUSE_DIALECT_DIALECT_TD
