// TOSA's ops can be fused as they are, or be raised, which lets the batch norm fold.
// RUN: qfuse-opt %s --convert-quant-to-qfuse \
// RUN:   --qfuse-optimize=target=%S/../../Transforms/Guest/Inputs/foreign.json | FileCheck %s
// RUN: qfuse-opt %s --convert-quant-to-qfuse --convert-tosa-to-qfuse --qfuse-optimize \
// RUN:   | FileCheck %s --check-prefix=RAISED --implicit-check-not=tosa.

// CHECK:       qfuse.supergroup
// CHECK:         tosa.conv2d
// CHECK:         tosa.clamp
// CHECK-NEXT:    quantize
// RAISED:      qfuse.supergroup
// RAISED:        = conv
// RAISED-NEXT:   = clamp
// RAISED-NEXT:   = quantize
!q = !quant.uniform<i8:f32, 0.5>
!t = tensor<1x4x4x2xf32>
!w = tensor<2x1x1x2xf32>
!wq = tensor<2x1x1x2x!quant.uniform<i8:f32:0, {0.5, 0.25}>>
func.func @f(%x: tensor<1x4x4x2x!q>) -> tensor<1x4x4x2x!q> {
  %z = "tosa.const"() <{values = dense<0.0> : tensor<1xf32>}> : () -> tensor<1xf32>
  %h = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
  %wf = "tosa.const"() <{values = dense<[[[[1.0, 2.0]]], [[[3.0, 4.0]]]]> : !w}> : () -> !w
  %b = "tosa.const"() <{values = dense<0.0> : tensor<2xf32>}> : () -> tensor<2xf32>
  %g = "tosa.const"() <{values = dense<[[[[2.0, 3.0]]]]> : tensor<1x1x1x2xf32>}> : () -> tensor<1x1x1x2xf32>
  %wq = quant.qcast %wf : !w to !wq
  %w = quant.dcast %wq : !wq to !w
  %xf = quant.dcast %x : tensor<1x4x4x2x!q> to !t
  %c = tosa.conv2d %xf, %w, %b, %z, %z {acc_type = f32, dilation = array<i64: 1, 1>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>} : (!t, !w, tensor<2xf32>, tensor<1xf32>, tensor<1xf32>) -> !t
  %m = tosa.mul %c, %g, %h : (!t, tensor<1x1x1x2xf32>, tensor<1xi8>) -> !t
  %a = tosa.add %m, %g : (!t, tensor<1x1x1x2xf32>) -> !t
  %r = tosa.clamp %a {min_val = 0.0 : f32, max_val = 6.0 : f32} : (!t) -> !t
  %y = quant.qcast %r : !t to tensor<1x4x4x2x!q>
  return %y : tensor<1x4x4x2x!q>
}
