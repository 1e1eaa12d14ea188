// The supergroup becomes a kernel on tensor cores, and the function launches it on byte buffers.
// REQUIRES: cuda
// RUN: %before | qfuse-opt --convert-qfuse-to-gpu | %has_excerpt

//--- types.mlir
!f = tensor<64x64xf32>
!q = tensor<64x64x!quant.uniform<i8:f32, 0.5>>

//--- before.mlir
func.func @main(%xq: !q) -> !f {
  %wq = qfuse.constant dense<1> : tensor<64x64xi8> as !q
  %y = qfuse.supergroup(%a = %xq : !q, %b = %wq : !q) -> !f {
    %x = dequantize %a : !q to !f
    %w = dequantize %b : !q to !f
    %product = matmul %x, %w : (!f, !f) -> !f
    yield %product : !f
  }
  return %y : !f
}

//--- excerpt.txt
gpu.module @matmul_... {
  ... = nvvm.ldmatrix ...
  ... = nvvm.mma.sync ...
func.func @main(%arg0: memref<4096xi8> ...
  gpu.launch_func @matmul_... qkernel.tensor_cores...
