// Constants, and the ops that move between floats and codes. Part of Ops.td.

def QFuse_ConstantOp : QFuse_Op<"constant", [ConstantLike, Pure]> {
  let summary = "A tensor of floats, integers, booleans or codes";
  let description = [{
    The value is dense: inline when small and a resource blob otherwise. Codes
    are written as their storage integers, and booleans as `ui8`.

    - (C1) The value's type is the result's, with those integers.
    - (C2) A blob holds exactly as many bytes as its type needs, unless the printer
      has elided it. The passes refuse such a constant.

    ```mlir
    %b = qfuse.constant dense<[0.5, 1.0]> : tensor<2xf32>
    %w = qfuse.constant dense<[3, -7]> : tensor<2xi8> as tensor<2x!q>
    ```
  }];
  let arguments = (ins ElementsAttr:$value);
  let results = (outs
    StaticShapeTensorOf<[QFuse_Float, QFuse_Float8, QFuse_Code, AnyInteger]>:$result);
  let builders = [
    OpBuilder<(ins "::mlir::RankedTensorType":$type, "::llvm::ArrayRef<char>":$bytes)>,
  ];
  let assemblyFormat =
      "$value `` custom<ConstantType>(ref($value), type($result)) attr-dict";
  let hasVerifier = 1;
  let hasFolder = 1;
  let extraClassDeclaration = [{
    /// The elements in row-major order, each in a whole number of bytes. The
    /// result may point into `scratch`.
    ::llvm::ArrayRef<char> getBytes(::llvm::SmallVectorImpl<char> &scratch);
  }];
}

class QFuse_CastOp<string mnemonic>
    : QFuse_Op<mnemonic, [Pure, SameOperandsAndResultShape]> {
  let assemblyFormat = "$input attr-dict `:` type($input) `to` type($result)";
}

def QFuse_QuantizeOp : QFuse_CastOp<"quantize"> {
  let summary = "Round floats onto a grid";
  let description = [{
    Computes `saturate(round_half_even(input / scale) + zero_point)`, as ONNX's
    QuantizeLinear does. A following `dequantize` never cancels it.

    ```mlir
    %q = qfuse.quantize %x : tensor<8xf32> to tensor<8x!quant.uniform<i8:f32, 0.5>>
    ```
  }];
  let arguments = (ins QFuse_FloatTensor:$input);
  let results = (outs QFuse_CodeTensor:$result);
}

def QFuse_DequantizeOp : QFuse_CastOp<"dequantize"> {
  let summary = "The floats that codes stand for";
  let description = [{
    Computes `(input - zero_point) * scale`, as ONNX's DequantizeLinear does.
  }];
  let arguments = (ins QFuse_CodeTensor:$input);
  let results = (outs QFuse_FloatTensor:$result);
}

def QFuse_ReinterpretOp : QFuse_CastOp<"reinterpret"> {
  let summary = "The same integers on another grid, or on none";
  let description = [{
    Changes no bits. It appears where a model reads plain integers as codes, or
    reads codes with other parameters than they were written with.

    - (C1) Input and result have the same storage type.
  }];
  let arguments = (ins TensorOf<[QFuse_Code, AnyInteger]>:$input);
  let results = (outs TensorOf<[QFuse_Code, AnyInteger]>:$result);
  let hasFolder = 1;
  let hasVerifier = 1;
}
