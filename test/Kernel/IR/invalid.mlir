// The constraints on kernels.
// RUN: qfuse-opt %s --split-input-file --verify-diagnostics

func.func @c1(%x: tensor<2xf32>) {
  // expected-error @below {{(C1)}}
  %y:2 = qkernel.map with %x : (tensor<2xf32>) -> (tensor<2xf32>, tensor<3xf32>) {
  ^bb0(%a: f32):
    qkernel.yield %a, %a : f32, f32
  }
  return
}

// -----

func.func @c2(%x: tensor<2xf32>) {
  // expected-error @below {{(C2)}}
  %y = qkernel.map with %x : (tensor<2xf32>) -> tensor<2x3xf32> {
  ^bb0(%a: f32):
    qkernel.yield %a : f32
  }
  return
}

// -----

func.func @c3(%x: tensor<2xi8>) {
  // expected-error @below {{(C3)}}
  %y = qkernel.map with %x : (tensor<2xi8>) -> tensor<2xf32> {
  ^bb0(%a: f32):
    qkernel.yield %a : f32
  }
  return
}

// -----

func.func @c4(%x: tensor<2xf32>) {
  // expected-error @below {{(C4)}}
  %y = qkernel.map with %x : (tensor<2xf32>) -> tensor<2xi8> {
  ^bb0(%a: f32):
    qkernel.yield %a : f32
  }
  return
}
