// The integer form of a model, from which every back end starts.

#ifndef QFUSE_KERNEL_IR_OPS_TD
#define QFUSE_KERNEL_IR_OPS_TD

include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "qfuse/Dialect/Attributes.td"

def QKernel_Dialect : Dialect {
  let name = "qkernel";
  let cppNamespace = "::qfuse::kernel";
  let summary = "Integer kernels with float epilogues";
  let description = [{
    A *kernel* computes at most one reduction per index of its results and hands
    it to an *epilogue*: a region of scalar ops that fixes every rounding. The
    epilogue also receives one element of each *extra input*, which is broadcast
    to the results' shape, and yields one element per result.

    An epilogue ignores grids. It sees floats as `f32`, and 64-bit integers as
    `i64`. Codes, booleans and other integers are `i32`, extended according to
    the sign of their storage, and it must yield values in that range.
    Only the first extent of a tensor may be dynamic. Axes are in the order of the `qfuse` dialect, whose constants
    and data movement ops stay as they are.

    FP8 codes are held as `f32`. A layer with the attribute `qkernel.float8`, which has
    two types, promises that its input and weight hold only values of those types. The
    weight of a product may also be a `qfuse.dequantize_blocks` of constants.
  }];
  let dependentDialects = ["::mlir::scf::SCFDialect", "::qfuse::QFuseDialect"];
  let useDefaultAttributePrinterParser = 1;
}

def QKernel_KernelOpInterface : OpInterface<"KernelOpInterface"> {
  let cppNamespace = "::qfuse::kernel";
  let description = [{
    An op with extra inputs and an epilogue.

    - (C1) There is a result, and all results have one shape.
    - (C2) Each extra input broadcasts to that shape.
    - (C3) The epilogue takes the reduction, if any, and an element of each extra input.
    - (C4) It yields an element of each result.
  }];
  let methods = [
    InterfaceMethod<"The extra inputs.", "::mlir::OperandRange", "getExtraInputs">,
    InterfaceMethod<"The epilogue.", "::mlir::Region &", "getEpilogue">,
  ];
  let extraClassDeclaration = [{
    /// The shape of every result.
    ::llvm::ArrayRef<int64_t> getShape() {
      return ::llvm::cast<::mlir::ShapedType>((*this)->getResult(0).getType())
          .getShape();
    }
    /// The operand that is reduced, or null.
    ::mlir::Value getReduced() {
      return (*this)->getNumOperands() > getExtraInputs().size()
                 ? (*this)->getOperand(0) : ::mlir::Value();
    }
  }];
  let verify = "return ::qfuse::kernel::detail::verifyKernel($_op);";
  let verifyWithRegions = 1;
}

def QKernel_Tensor : RankedTensorOf<[F16, F32, AnyInteger, QFuse_Code]>;
def QKernel_Scalar : AnyTypeOf<[F32, I32, I64]>;

class QKernel_KernelOp<string mnemonic, dag own, string syntax>
    : Op<QKernel_Dialect, mnemonic, [QKernel_KernelOpInterface, IsolatedFromAbove,
                                     RecursiveMemoryEffects, SingleBlock]> {
  let arguments = !con(own, (ins Variadic<QKernel_Tensor>:$extra_inputs));
  let results = (outs Variadic<QKernel_Tensor>:$outputs);
  let regions = (region SizedRegion<1>:$epilogue);
  let assemblyFormat = syntax # [{
    (`with` $extra_inputs^)? attr-dict `:` functional-type(operands, results) $epilogue
  }];
}

class QKernel_ConvolutionOp<string mnemonic> : QKernel_KernelOp<mnemonic,
    (ins QKernel_Tensor:$input, QKernel_Tensor:$weight, QFuse_WindowAttr:$window,
         ConfinedAttr<I64Attr, [IntPositive]>:$groups),
    "$input `,` $weight `window` $window `groups` $groups"> {
  let hasVerifier = 1;
}

def QKernel_ConvOp : QKernel_ConvolutionOp<"conv"> {
  let summary = "Convolution";
  let description = [{
    Reduces to the sum of `input * weight`, with the shapes of `qfuse.conv`.
    Either both hold floats, which are summed in no particular order, or both
    hold codes. Those count from their zero points, and their `i32` sum must not
    overflow. The input then has one zero point, and the weight one or one per
    output channel.

    - (C5) The shapes are those of `qfuse.conv`.
    - (C6) Input and weight both hold `f32`, or codes with such zero points.
  }];
}

def QKernel_ConvTransposeOp : QKernel_ConvolutionOp<"conv_transpose"> {
  let summary = "Transposed convolution";
  let description = [{
    As `conv`, with the shapes of `qfuse.conv_transpose`. The results' shape
    implies the output padding.
  }];
}

def QKernel_MatMulOp : QKernel_KernelOp<"matmul",
    (ins QKernel_Tensor:$input, QKernel_Tensor:$weight, UnitAttr:$transpose_weight),
    "$input `,` $weight (`transpose_weight` $transpose_weight^)?"> {
  let summary = "Matrix product";
  let description = [{
    Reduces to the sum over `k` of `input[..., m, k] * weight[..., k, n]`, as
    `conv` does. Leading axes broadcast, and a vector has no `m` or `n`. A weight
    that is not a constant matrix has one zero point.
  }];
  let hasVerifier = 1;
}

def QKernel_NormalizeOp : QKernel_KernelOp<"normalize",
    (ins QKernel_Tensor:$input, QFuse_NormAttr:$norm), "$input `by` $norm"> {
  let summary = "Softmax or layer normalization along one axis";
  let description = [{
    Reduces to the normalized element, as `f32`. Codes have one scale and are
    dequantized first.
  }];
  let hasVerifier = 1;
}

def QKernel_MaxPoolOp : QKernel_KernelOp<"max_pool",
    (ins QKernel_Tensor:$input, QFuse_WindowAttr:$window), "$input `window` $window"> {
  let summary = "The largest element of each window";
  let description = "Padding never wins.";
  let hasVerifier = 1;
}

def QKernel_SumPoolOp : QKernel_KernelOp<"sum_pool",
    (ins QKernel_Tensor:$input, QFuse_WindowAttr:$window), "$input `window` $window"> {
  let summary = "The sum of each window";
  let description = [{
    Padding adds nothing. Codes are summed in `i32`, which must not overflow.
    Floats are summed in no particular order.
  }];
  let hasVerifier = 1;
}

def QKernel_MapOp : QKernel_KernelOp<"map", (ins), ""> {
  let summary = "An epilogue alone";
}

def QKernel_GatherOp : Op<QKernel_Dialect, "gather", [Pure]> {
  let summary = "Pick elements by a list of indices per axis";
  let description = "An empty list leaves its axis as it is.";
  let hasVerifier = 1;
  let arguments = (ins QKernel_Tensor:$input,
                       TypedArrayAttrBase<DenseI64ArrayAttr, "indices per axis">:$indices);
  let results = (outs QKernel_Tensor:$result);
  let assemblyFormat = "$input `at` $indices attr-dict `:` type($input) `to` type($result)";
  let extraClassDeclaration = [{
    ::llvm::ArrayRef<int64_t> getIndicesAlong(unsigned axis) {
      return ::llvm::cast<::mlir::DenseI64ArrayAttr>(getIndices()[axis]);
    }
  }];
}

def QKernel_GenericOp
    : Op<QKernel_Dialect, "generic", [IsolatedFromAbove, RecursiveMemoryEffects,
                                      SingleBlock]> {
  let summary = "A scalar program for each element of the result";
  let description = [{
    The body takes the element's index, as an `i32` for each axis, and then the
    inputs whole. Beside the ops of an epilogue it may have `read`, and `scf.for`
    from 0 to a constant in steps of 1, which carries at least one value.

    - (C1) The body has those arguments, and yields an element of the result.
    - (C2) Its loops have that form.
  }];
  let arguments = (ins Variadic<QKernel_Tensor>:$inputs);
  let results = (outs QKernel_Tensor:$result);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$inputs attr-dict `:` functional-type(operands, results) $region";
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::Block::BlockArgListType getIndices() {
      return getBody()->getArguments().take_front(getType().getRank());
    }
    ::mlir::Block::BlockArgListType getTensors() {
      return getBody()->getArguments().drop_front(getType().getRank());
    }
  }];
}

def QKernel_ReadOp : Op<QKernel_Dialect, "read", [NoMemoryEffect]> {
  let summary = "One element of an input of a generic kernel";
  let description = [{
    The index must lie inside the tensor.

    - (C1) There is an index for each axis, and the result is an element.
  }];
  let arguments = (ins QKernel_Tensor:$tensor, Variadic<I32>:$indices);
  let results = (outs QKernel_Scalar:$result);
  let assemblyFormat = "$tensor `[` $indices `]` attr-dict `:` type($tensor) `to` type($result)";
  let hasVerifier = 1;
}

def QKernel_RoundOp : Op<QKernel_Dialect, "round", [Pure]> {
  let summary = "Round a float to a code";
  let description = [{
    Computes `round_half_even(input) + zero_point` without overflow and limits it
    to `[min, max]`. NaN gives some code in that range.
  }];
  let hasVerifier = 1;
  let arguments = (ins F32:$input, I32:$zero_point, SI32Attr:$min, SI32Attr:$max);
  let results = (outs I32:$result);
  let assemblyFormat = "$input `+` $zero_point `min` $min `max` $max attr-dict";
}

def QKernel_RoundFloat8Op : Op<QKernel_Dialect, "round_float8", [Pure]> {
  let summary = "Round a float to the nearest value of an 8-bit float";
  let description = [{
    Ties go to even, and the result saturates at the largest finite value. It is
    still an `f32`.
  }];
  let arguments = (ins F32:$input, TypeAttrOf<QFuse_Float8>:$format);
  let results = (outs F32:$result);
  let assemblyFormat = "$input `to` $format attr-dict";
  let extraClassDeclaration = [{
    /// The same for `value`, in ops of `arith` and `math`.
    static ::mlir::Value expand(::mlir::ImplicitLocOpBuilder &builder,
                                ::mlir::Value value, ::mlir::Type format);
  }];
}

def QKernel_YieldOp : Op<QKernel_Dialect, "yield", [Pure, ReturnLike, Terminator]> {
  let summary = "One element of each result of a kernel";
  let arguments = (ins Variadic<QKernel_Scalar>:$values);
  let assemblyFormat = "attr-dict $values `:` type($values)";
}

include "qfuse/Kernel/IR/Schedule.td"

#endif // QFUSE_KERNEL_IR_OPS_TD
