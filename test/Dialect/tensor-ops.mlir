// RUN: qfuse-opt %s --canonicalize --split-input-file --verify-diagnostics | qfuse-opt --split-input-file | FileCheck %s

// CHECK-LABEL: func @all(
// CHECK:         qfuse.constant dense<[1, 0]> : tensor<2xui8> as tensor<2xi1>
// CHECK:         qfuse.math select
// CHECK:         qfuse.reduce argmax %{{.+}} axes [1]
// CHECK:         qfuse.cumsum %{{.+}} axis 0 exclusive
// CHECK:         qfuse.normalize %{{.+}} by <softmax from 1 to 1>
// CHECK:         qfuse.top_k %{{.+}} axis 1 smallest
// CHECK:         qfuse.gather %{{.+}}[%{{.+}}, %{{.+}}]
// CHECK:         qfuse.scatter %{{.+}}[%{{.+}}, %{{.+}}] = %{{.+}} combine add
!f = tensor<4x2xf32>
!i = tensor<4x1xi64>
func.func @all(%x: !f, %y: !f) -> !f {
  %mask = qfuse.constant dense<[1, 0]> : tensor<2xui8> as tensor<2xi1>
  %0 = qfuse.math select %mask, %x, %y : (tensor<2xi1>, !f, !f) -> !f
  %1 = qfuse.reduce argmax %0 axes [1] : !f to !i
  %2 = qfuse.cumsum %1 axis 0 exclusive : !i
  %3 = qfuse.normalize %0 by <softmax from 1 to 1> : !f
  %4 = qfuse.top_k %3 axis 1 smallest : !f to !i
  %5 = qfuse.gather %x[%2, %4] : (!f, !i, !i) -> tensor<4x1xf32>
  %6 = qfuse.scatter %y[%2, %4] = %5 combine add : (!f, tensor<4x1xf32>, !i, !i) -> !f
  return %6 : !f
}

// CHECK-LABEL: func @nothing_to_do(
// CHECK-NEXT:    return %arg0
func.func @nothing_to_do(%x: !i) -> !i {
  %0 = qfuse.math cast %x : (!i) -> !i
  %1 = qfuse.reduce sum %0 axes [1] : !i to !i
  return %1 : !i
}

// CHECK-LABEL: func @something_to_do(
// CHECK-NEXT:    qfuse.math cast
// CHECK-NEXT:    qfuse.reduce argmin
func.func @something_to_do(%x: tensor<4x1xi32>) -> !i {
  %0 = qfuse.math cast %x : (tensor<4x1xi32>) -> !i
  %1 = qfuse.reduce argmin %0 axes [1] : !i to !i
  return %1 : !i
}

// -----

func.func @invalid(%x: tensor<4xf32>, %i: tensor<4xi64>) {
  // expected-error @below {{(C1) needs 2 operands}}
  %0 = qfuse.math add %x : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @invalid(%x: tensor<4xf32>, %i: tensor<4xi64>) {
  // expected-error @below {{(C2) cannot take}}
  %0 = qfuse.math sin %i : (tensor<4xi64>) -> tensor<4xi64>
  return
}

// -----

func.func @invalid(%x: tensor<4xf32>, %i: tensor<4xi64>) {
  // expected-error @below {{(C2) needs a boolean condition}}
  %0 = qfuse.math select %x, %x, %x : (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @invalid(%x: tensor<4xf32>, %i: tensor<4xi64>) {
  // expected-error @below {{(C2) cannot give}}
  %0 = qfuse.math less %x, %x : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @invalid(%x: tensor<4xf32>, %i: tensor<4xi64>) {
  // expected-error @below {{(C1) needs axes that exist and rise}}
  %0 = qfuse.reduce sum %x axes [1] : tensor<4xf32> to tensor<4xf32>
  return
}

// -----

func.func @invalid(%x: tensor<4xf32>, %i: tensor<4xi64>) {
  // expected-error @below {{(C2) must give}}
  %0 = qfuse.reduce argmax %x axes [0] : tensor<4xf32> to tensor<1xf32>
  return
}

// -----

func.func @invalid(%x: tensor<4xf32>, %i: tensor<4xi64>) {
  // expected-error @below {{(C1) has no axis 1}}
  %0 = qfuse.cumsum %x axis 1 : tensor<4xf32>
  return
}

// -----

func.func @invalid(%x: tensor<4xf32>, %i: tensor<4xi64>) {
  // expected-error @below {{(C1) needs axes that exist}}
  %0 = qfuse.normalize %x by <softmax from 0 to 1> : tensor<4xf32>
  return
}

// -----

func.func @invalid(%x: tensor<4xf32>, %i: tensor<4xi64>) {
  // expected-error @below {{(C1) needs a result like its input}}
  %0 = qfuse.top_k %x axis 0 : tensor<4xf32> to tensor<5xi64>
  return
}

// -----

func.func @invalid(%x: tensor<4xf32>, %i: tensor<4xi64>) {
  // expected-error @below {{(C1) needs indices for each axis}}
  %0 = qfuse.gather %x[%i, %i] : (tensor<4xf32>, tensor<4xi64>, tensor<4xi64>) -> tensor<4xf32>
  return
}

// -----

func.func @invalid(%x: tensor<4xf32>, %i: tensor<4xi64>) {
  // expected-error @below {{(C2) must keep its input's elements}}
  %0 = qfuse.gather %x[%i] : (tensor<4xf32>, tensor<4xi64>) -> tensor<4xi64>
  return
}

// -----

func.func @invalid(%x: tensor<4xf32>, %i: tensor<4xi64>) {
  // expected-error @below {{(C2) needs updates of the input's type}}
  %0 = qfuse.scatter %x[%i] = %i : (tensor<4xf32>, tensor<4xi64>, tensor<4xi64>) -> tensor<4xf32>
  return
}

// -----

func.func @invalid(%x: tensor<4xf32>, %i: tensor<4xi64>) {
  // expected-error @below {{(C3) cannot combine}}
  %0 = qfuse.scatter %x[%i] = %x combine pow : (tensor<4xf32>, tensor<4xf32>, tensor<4xi64>) -> tensor<4xf32>
  return
}
