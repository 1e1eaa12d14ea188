// RUN: split-file %s %t
// RUN: qfuse-opt %t/model.mlir \
// RUN:   --qfuse-apply-recipe="stats=%t/stats.json equalize keep=quantize-layer" | FileCheck %s

// The sums say that 10,000 values have a mean of 0 and a quarter of the peak's square.
//--- stats.json
{"format": "qfuse-statistics", "version": 1, "tensors": {
  "uneven": {"min": 0, "max": 32, "channel_count": 10000, "channels": [
    [0, 32, "0", "2814749767106560000"], [0, 1, "0", "2748779069440000"]]},
  "even": {"min": 0, "max": 1, "channel_count": 10000, "channels": [
    [0, 1, "0", "2748779069440000"], [0, 1, "0", "2748779069440000"]]}}}

//--- model.mlir
!f = tensor<2x2xf32>

// CHECK: rule = "equalize-layers", subject = "uneven"
// CHECK: rule = "smooth-input", subject = "uneven"

// CHECK-LABEL: func @across_relu(
// CHECK-NOT:     qfuse.mul
// CHECK:         qfuse.clamp {{.*}}"uneven_equalized"
// CHECK-NOT:     qfuse.mul
func.func @across_relu(%x: !f) -> !f {
  %w = qfuse.constant dense<[[32.0, 1.0], [32.0, 1.0]]> : !f
  %v = qfuse.constant dense<[[1.0, 1.0], [32.0, 32.0]]> : !f
  %0 = qfuse.matmul %x, %w : (!f, !f) -> !f
  %1 = qfuse.clamp %0 min 0.0 {qfuse.id = "uneven"} : !f
  %2 = qfuse.matmul %1, %v : (!f, !f) -> !f
  return %2 : !f
}

// The other reader keeps the tensor as it was.
// CHECK-LABEL: func @second_reader(
// CHECK:         %[[RELU:.+]] = qfuse.clamp {{.*}}"uneven"
// CHECK:         %[[SMOOTH:.+]] = qfuse.mul %[[RELU]]
// CHECK:         %[[Y:.+]] = qfuse.matmul %[[SMOOTH]]
// CHECK:         return %[[Y]], %[[RELU]]
func.func @second_reader(%x: !f) -> (!f, !f) {
  %w = qfuse.constant dense<[[32.0, 1.0], [32.0, 1.0]]> : !f
  %v = qfuse.constant dense<[[1.0, 1.0], [32.0, 32.0]]> : !f
  %0 = qfuse.matmul %x, %w : (!f, !f) -> !f
  %1 = qfuse.clamp %0 min 0.0 {qfuse.id = "uneven"} : !f
  %2 = qfuse.matmul %1, %v : (!f, !f) -> !f
  return %2, %1 : !f, !f
}

// CHECK-LABEL: func @nothing_to_gain(
// CHECK:         %[[RELU:.+]] = qfuse.clamp {{.*}}"even"
// CHECK-NEXT:    qfuse.matmul %[[RELU]]
func.func @nothing_to_gain(%x: !f) -> !f {
  %w = qfuse.constant dense<1.0> : !f
  %0 = qfuse.matmul %x, %w : (!f, !f) -> !f
  %1 = qfuse.clamp %0 min 0.0 {qfuse.id = "even"} : !f
  %2 = qfuse.matmul %1, %w : (!f, !f) -> !f
  return %2 : !f
}
