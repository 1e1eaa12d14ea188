// The part of the qkernel dialect that says where and when kernels run on a GPU.

#ifndef QFUSE_KERNEL_IR_SCHEDULE_TD
#define QFUSE_KERNEL_IR_SCHEDULE_TD

def QKernel_LayoutAttr : AttrDef<QKernel_Dialect, "Layout"> {
  let mnemonic = "layout";
  let summary = "The axis of a tensor whose elements should be adjacent";
  let description = [{
    Without a `packed` axis the tensor is row-major. With `wanted`, a reader asks
    for that axis. Otherwise it only suits the writer.
  }];
  let parameters = (ins OptionalParameter<"std::optional<unsigned>">:$packed,
                        DefaultValuedParameter<"bool", "false">:$wanted);
  let assemblyFormat = "`<` struct(params) `>`";
}

def QKernel_ViewAttr : AttrDef<QKernel_Dialect, "View"> {
  let mnemonic = "view";
  let summary = "Where the elements of a tensor lie in a buffer";
  let description = [{
    Offset and strides count elements. Each axis may be accessed up to its `padded`
    extent, and whoever writes the tensor writes that far.
  }];
  let parameters = (ins "::mlir::Type":$element, "int64_t":$offset,
                        "::mlir::DenseI64ArrayAttr":$shape,
                        "::mlir::DenseI64ArrayAttr":$strides,
                        "::mlir::DenseI64ArrayAttr":$padded);
  let assemblyFormat = [{
    `<` $element `at` $offset `shape` $shape `strides` $strides `padded` $padded `>`
  }];
  let genVerifyDecl = 1;
}

def QKernel_Buffer : MemRefRankOf<[I8], [1]>;
def QKernel_Views : TypedArrayAttrBase<QKernel_ViewAttr, "views">;

def QKernel_TaskOp : Op<QKernel_Dialect, "task",
                        [AttrSizedOperandSegments, IsolatedFromAbove, SingleBlock]> {
  let summary = "What one GPU kernel computes, on views of buffers";
  let description = [{
    The body has an argument for each input, and writes a tensor to each output. Its
    last op is the kernel. Ops before that are computed on the way and never stored, and
    constants become part of the code or of the `workspace`. A task without ops copies.

    A view is the tensor as the kernel goes over it. An extra input's is broadcast, and
    one `phase` of a transposed convolution sees a part of its outputs. A thread takes
    adjacent elements along `axis`.

    `tile` names the tile of a matrix product, and `estimate` is in nanoseconds. The
    workspace holds packed weights, tables of indices and partial sums.

    - (C1) There is a view for each input and output, and it lies within its buffer.
    - (C2) The body takes each input once, and writes each output.
    - (C3) There is an output, and all have one shape, which has `axis`.
  }];
  let arguments = (ins Variadic<QKernel_Buffer>:$inputs, Variadic<QKernel_Buffer>:$outputs,
                       Variadic<QKernel_Buffer>:$workspace,
                       QKernel_Views:$input_views, QKernel_Views:$output_views,
                       I32Attr:$axis, OptionalAttr<DenseI64ArrayAttr>:$phase,
                       OptionalAttr<StrAttr>:$tile, OptionalAttr<I64Attr>:$estimate,
                       UnitAttr:$traces);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    `axis` $axis (`phase` $phase^)? (`tile` $tile^)? (`estimate` $estimate^)?
    `ins` `(` ($inputs^ `:` type($inputs))? `)` $input_views
    `outs` `(` $outputs `:` type($outputs) `)` $output_views
    (`workspace` `(` $workspace^ `:` type($workspace) `)`)? attr-dict-with-keyword $region
  }];
  let hasRegionVerifier = 1;
}

def QKernel_WriteOp : Op<QKernel_Dialect, "write", [HasParent<"TaskOp">, Terminator]> {
  let summary = "The tensor for each output of a task";
  let arguments = (ins Variadic<AnyRankedTensor>:$tensors);
  let assemblyFormat = "attr-dict $tensors `:` type($tensors)";
}

def QKernel_LaunchOp : Op<QKernel_Dialect, "launch", [NoTerminator, SingleBlock]> {
  let summary = "Tasks that run together, each on a range of the blocks";
  let description = [{
    No task reads what another writes. `estimate` is in nanoseconds.

    - (C1) The body holds at least one task, and nothing else.
  }];
  let arguments = (ins I64Attr:$estimate);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "`estimate` $estimate attr-dict-with-keyword $region";
  let hasRegionVerifier = 1;
}

#endif // QFUSE_KERNEL_IR_SCHEDULE_TD
