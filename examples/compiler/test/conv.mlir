// A convolution of the host's own is folded, fused and lowered.
// RUN: toy-opt %s --qfuse-optimize=target=%S/target.json | FileCheck %s
// RUN: toy-opt %s --qfuse-optimize=target=%S/target.json --toy-to-linalg \
// RUN:   | FileCheck %s --check-prefix=LINALG --implicit-check-not=toy. --implicit-check-not=qfuse.
// RUN: toy-opt %s --qfuse-optimize=target=%S/target.json --convert-qfuse-to-linalg \
// RUN:   | FileCheck %s --check-prefix=PARTIAL --implicit-check-not=qfuse.

!q = !quant.uniform<i8:f32, 0.5>
!t = tensor<1x4x4x2xf32>

// The factors 2 and 4 have gone into the weight's scales.
// CHECK:        qfuse.constant {{.*}}uniform<i8:f32:1, {1.000000e+00,2.000000e+00}>
// CHECK:        qfuse.supergroup
// CHECK:          toy.conv {{%[0-9]+}}, {{%[0-9]+}}, %
// CHECK-NEXT:     toy.max
// CHECK-NEXT:     quantize
// LINALG:       linalg.matmul ins({{.*}} : tensor<16x2xi8>, tensor<2x2xi8>)
// LINALG:       arith.maximumf
// PARTIAL:      toy.conv
func.func @main(%x: tensor<1x4x4x2x!q>, %floor: !t) -> tensor<1x4x4x2x!q> {
  %codes = qfuse.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi8> as tensor<2x2x!q>
  %w = qfuse.dequantize %codes : tensor<2x2x!q> to tensor<2x2xf32>
  %g = arith.constant dense<[2.0, 4.0]> : tensor<2xf32>
  %0 = qfuse.dequantize %x : tensor<1x4x4x2x!q> to !t
  %1 = toy.conv %0, %w : (!t, tensor<2x2xf32>) -> !t
  %2 = qfuse.mul %1, %g : (!t, tensor<2xf32>) -> !t
  %3 = qfuse.add %2, %g : (!t, tensor<2xf32>) -> !t
  %4 = toy.max %3, %floor : (!t, !t) -> !t
  %y = qfuse.quantize %4 : !t to tensor<1x4x4x2x!q>
  return %y : tensor<1x4x4x2x!q>
}
