// Formats whose scales are operands: integers in blocks, and 8-bit floats. Part
// of Ops.td.

def QFuse_DequantizeBlocksOp : QFuse_Op<"dequantize_blocks",
    [Pure, AllShapesMatch<["codes", "result"]>,
     AllElementTypesMatch<["scales", "result"]>]> {
  let summary = "The floats that integers with a scale per block stand for";
  let description = [{
    Computes `(codes - zero_points) * scales`, as ONNX's DequantizeLinear does
    with a `block_size`. Each run of `block_size` codes along `axis` has a scale
    and a zero point of its own, and the last run may be short. One block that
    spans the axis gives each channel a scale. Scales may have any sign.

    A language model has millions of such scales, so they are operands and no
    part of a type. A layer that reads this op is not on a grid, and the passes
    for 8-bit grids leave it alone.

    - (C1) The axis exists.
    - (C2) The scales have the shape of the codes, with one entry for each block
      along the axis.
    - (C3) The zero points have the shape of the scales and the element type of
      the codes.

    ```mlir
    %w = qfuse.dequantize_blocks %codes, %scales axis 0 block_size 32
        : (tensor<64x8xi4>, tensor<2x8xf32>) -> tensor<64x8xf32>
    ```
  }];
  let arguments = (ins
    StaticShapeTensorOf<[I<4>, UI<4>, I8, UI8]>:$codes,
    StaticShapeTensorOf<[F16, BF16, F32]>:$scales,
    Optional<StaticShapeTensorOf<[I<4>, UI<4>, I8, UI8]>>:$zero_points,
    ConfinedAttr<I64Attr, [IntNonNegative]>:$axis,
    ConfinedAttr<I64Attr, [IntPositive]>:$block_size
  );
  let results = (outs StaticShapeTensorOf<[F16, BF16, F32]>:$result);
  let assemblyFormat = [{
    $codes `,` $scales (`,` $zero_points^)? `axis` $axis `block_size` $block_size
    attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

class QFuse_Float8CastOp<string mnemonic, string real>
    : QFuse_Op<mnemonic, [Pure, AllElementTypesMatch<["scale", real]>]> {
  dag scaleArguments = (ins
    StaticShapeTensorOf<[F16, BF16, F32]>:$scale,
    OptionalAttr<ConfinedAttr<I64Attr, [IntNonNegative]>>:$axis
  );
  let assemblyFormat = [{
    $input `,` $scale (`axis` $axis^)? attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def QFuse_QuantizeFloat8Op : QFuse_Float8CastOp<"quantize_float8", "input"> {
  let summary = "Round floats to 8-bit floats";
  let description = [{
    Rounds `input / scale` to the nearest value of the result's type, ties to
    even, and saturates at the largest finite one. That is ONNX's QuantizeLinear
    with `saturate`.

    - (C1) Input and result have one shape.
    - (C2) The scale is a scalar, or with an `axis` a vector along that axis.

    ```mlir
    %q = qfuse.quantize_float8 %x, %scale
        : (tensor<8xf32>, tensor<f32>) -> tensor<8xf8E4M3FN>
    ```
  }];
  let arguments = !con((ins QFuse_FloatTensor:$input), scaleArguments);
  let results = (outs TensorOf<[QFuse_Float8]>:$result);
}

def QFuse_DequantizeFloat8Op : QFuse_Float8CastOp<"dequantize_float8", "result"> {
  let summary = "The floats that scaled 8-bit floats stand for";
  let description = [{
    Computes `input * scale`. The constraints are those of `quantize_float8`.
  }];
  let arguments = !con((ins TensorOf<[QFuse_Float8]>:$input), scaleArguments);
  let results = (outs QFuse_FloatTensor:$result);
}
