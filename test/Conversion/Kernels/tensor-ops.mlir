// RUN: qfuse-opt %s --convert-qfuse-to-kernels | FileCheck %s

// An id is moved into the table, and the sum after it joins the kernel.
// CHECK-LABEL: func @embedding(
// CHECK:         qkernel.generic
// CHECK:           qkernel.read {{.*}} tensor<4x1xi64> to i64
// CHECK:           arith.constant 999 : i32
// CHECK:           qkernel.read {{.*}} tensor<1000x2xf32> to f32
// CHECK:           arith.addf
// CHECK-NOT:     qkernel.map
func.func @embedding(%table: tensor<1000x2xf32>, %ids: tensor<4x1xi64>, %b: tensor<2xf32>) -> tensor<4x2xf32> {
  %columns = qfuse.constant dense<[0, 1]> : tensor<2xi32>
  %0 = qfuse.gather %table[%ids, %columns] : (tensor<1000x2xf32>, tensor<4x1xi64>, tensor<2xi32>) -> tensor<4x2xf32>
  %1 = qfuse.add %0, %b : (tensor<4x2xf32>, tensor<2xf32>) -> tensor<4x2xf32>
  return %1 : tensor<4x2xf32>
}

// CHECK-LABEL: func @constant_indices(
// CHECK-NEXT:    qkernel.gather %arg0 at [array<i64: 7, 0, 7>]
func.func @constant_indices(%x: tensor<8xf32>) -> tensor<3xf32> {
  %i = qfuse.constant dense<[-1, 0, 100]> : tensor<3xi32>
  %0 = qfuse.gather %x[%i] : (tensor<8xf32>, tensor<3xi32>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}

// CHECK-LABEL: func @chain(
// CHECK-NEXT:    qkernel.map
// CHECK-DAG:       arith.cmpi slt
// CHECK-DAG:       arith.sitofp
// CHECK:           arith.select
// CHECK-NOT:     qkernel.map
func.func @chain(%i: tensor<4xi64>, %j: tensor<4xi64>, %x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = qfuse.math less %i, %j : (tensor<4xi64>, tensor<4xi64>) -> tensor<4xi1>
  %1 = qfuse.math cast %i : (tensor<4xi64>) -> tensor<4xf32>
  %2 = qfuse.math select %0, %1, %x : (tensor<4xi1>, tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %2 : tensor<4xf32>
}

// CHECK-LABEL: func @reductions(
// CHECK:         qkernel.sum_pool
// CHECK:         qkernel.generic
// CHECK:           scf.for
// CHECK:         qkernel.normalize
func.func @reductions(%x: tensor<4x8xf32>) -> (tensor<4x1xf32>, tensor<4x1xf32>, tensor<4x8xf32>) {
  %0 = qfuse.reduce sum %x axes [1] : tensor<4x8xf32> to tensor<4x1xf32>
  %1 = qfuse.reduce max %x axes [1] : tensor<4x8xf32> to tensor<4x1xf32>
  %2 = qfuse.normalize %x by <softmax from 1 to 1> : tensor<4x8xf32>
  return %0, %1, %2 : tensor<4x1xf32>, tensor<4x1xf32>, tensor<4x8xf32>
}

// The running sums are [3, 4, 2], the largest two are at [1, 0], and the sums get
// those two places added at them.
// CHECK-LABEL: func @constants_alone(
// CHECK-NEXT:    qfuse.constant dense<[3, 5, 2]> : tensor<3xi64>
// CHECK-NEXT:    return
func.func @constants_alone() -> tensor<3xi64> {
  %x = qfuse.constant dense<[3, 1, -2]> : tensor<3xi64>
  %0 = qfuse.cumsum %x axis 0 : tensor<3xi64>
  %1 = qfuse.top_k %0 axis 0 : tensor<3xi64> to tensor<2xi64>
  %2 = qfuse.scatter %0[%1] = %1 combine add : (tensor<3xi64>, tensor<2xi64>, tensor<2xi64>) -> tensor<3xi64>
  return %2 : tensor<3xi64>
}

// CHECK-LABEL: func @too_large_to_store(
// CHECK:         qkernel.map
func.func @too_large_to_store() -> tensor<2048x2048xf32> {
  %a = qfuse.constant dense<1.0> : tensor<2048x1xf32>
  %b = qfuse.constant dense<2.0> : tensor<2048xf32>
  %0 = qfuse.math mul %a, %b : (tensor<2048x1xf32>, tensor<2048xf32>) -> tensor<2048x2048xf32>
  return %0 : tensor<2048x2048xf32>
}

// CHECK-LABEL: func @halves(
// CHECK-NEXT:    qkernel.map with %arg0 : (tensor<4xf16>) -> tensor<4xf16>
// CHECK:           math.sqrt %{{.+}} : f32
func.func @halves(%x: tensor<4xf16>) -> tensor<4xf16> {
  %0 = qfuse.math sqrt %x : (tensor<4xf16>) -> tensor<4xf16>
  return %0 : tensor<4xf16>
}
