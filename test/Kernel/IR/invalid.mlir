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

// -----

!x = tensor<1x8x4x4x!quant.uniform<i8:f32, 0.5>>
!w = tensor<16x8x1x1x!quant.uniform<i8:f32, 0.5>>
func.func @f(%x: !x, %w: !w) {
  // expected-error @below {{attribute 'groups' failed}}
  %y = qkernel.conv %x, %w window <[1, 1]> groups 0 : (!x, !w) -> tensor<1x16x4x4xi32> {
  ^bb0(%sum: i32):
    qkernel.yield %sum : i32
  }
  return
}

// -----

!x = tensor<1x8x4x4x!quant.uniform<i8:f32, 0.5>>
!w = tensor<16x8x1x1x!quant.uniform<i8:f32, 0.5>>
func.func @f(%x: !x, %w: !w) {
  // expected-error @below {{(C5) has a weight that does not fit}}
  %y = qkernel.conv %x, %w window <[1, 1]> groups 2 : (!x, !w) -> tensor<1x16x4x4xi32> {
  ^bb0(%sum: i32):
    qkernel.yield %sum : i32
  }
  return
}

// -----

!x = tensor<1x8x4x4x!quant.uniform<i8:f32, 0.5>>
!w = tensor<16x8x1x1x!quant.uniform<i8:f32, 0.5>>
func.func @f(%x: !x, %w: !w) {
  // expected-error @below {{(C5) must give the shape 'tensor<1x16x4x4xf32>'}}
  %y = qkernel.conv %x, %w window <[1, 1]> groups 1 : (!x, !w) -> tensor<1x5x9x9xi32> {
  ^bb0(%sum: i32):
    qkernel.yield %sum : i32
  }
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %w: tensor<3x4xi8>) {
  // expected-error @below {{(C6) needs two tensors of f32}}
  %y = qkernel.matmul %x, %w : (tensor<2x3xf32>, tensor<3x4xi8>) -> tensor<2x4xf32> {
  ^bb0(%sum: f32):
    qkernel.yield %sum : f32
  }
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @below {{(C5) has a weight that does not fit}}
  %y = qkernel.matmul %x, %x : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32> {
  ^bb0(%sum: f32):
    qkernel.yield %sum : f32
  }
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @below {{(C5) needs a norm along one}}
  %y = qkernel.normalize %x by <softmax from 0 to 1> : (tensor<2x3xf32>) -> tensor<2x3xf32> {
  ^bb0(%sum: f32):
    qkernel.yield %sum : f32
  }
  return
}

// -----

func.func @f(%x: tensor<1x2x4xf32>) {
  // expected-error @below {{(C5) must give the shape}}
  %y = qkernel.max_pool %x window <[2]> : (tensor<1x2x4xf32>) -> tensor<1x2x4xf32> {
  ^bb0(%sum: f32):
    qkernel.yield %sum : f32
  }
  return
}

// -----

func.func @f(%x: tensor<3xf32>) {
  // expected-error @below {{has the index 3}}
  %y = qkernel.gather %x at [array<i64: 0, 3>] : tensor<3xf32> to tensor<2xf32>
  return
}
