// RUN: qfuse-opt %s --split-input-file --verify-diagnostics

func.func @f() {
  // expected-error @below {{(C1) needs a value of type}}
  %0 = qfuse.constant dense<1> : tensor<2xi8> as tensor<2x!quant.uniform<u8:f32, 0.5>>
  return
}

// -----

func.func @f(%x: tensor<3xf32>) {
  // expected-error @below {{has 2 scales for an axis of extent 3}}
  %0 = qfuse.quantize %x : tensor<3xf32> to tensor<3x!quant.uniform<i8:f32:0, {0.5, 0.25}>>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @below {{has scales along axis 1 of a tensor of rank 1}}
  %0 = qfuse.quantize %x : tensor<2xf32> to tensor<2x!quant.uniform<i8:f32:1, {0.5, 0.25}>>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @below {{needs grids of integers that express f32}}
  %0 = qfuse.quantize %x : tensor<2xf32> to tensor<2x!quant.uniform<i8:f16, 0.5>>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @below {{has the zero point 128, which is not a code}}
  %0 = qfuse.quantize %x : tensor<2xf32> to tensor<2x!quant.uniform<i8:f32, 0.5:128>>
  return
}

// -----

func.func @f(%x: tensor<2xui8>) {
  // expected-error @below {{(C1) cannot change the storage type}}
  %0 = qfuse.reinterpret %x : tensor<2xui8> to tensor<2x!quant.uniform<i8:f32, 0.5>>
  return
}

// -----

func.func @f(%x: tensor<2x2x1xf32>) {
  // expected-error @below {{(C1) a window of rank 2 needs tensors of rank 4, not 3}}
  %0 = qfuse.conv %x, %x window <[1, 1]> : (tensor<2x2x1xf32>, tensor<2x2x1xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @f(%x: tensor<2x2x1xf32>) {
  // expected-error @below {{(C2) the weight's extents are not the window's}}
  %0 = qfuse.conv %x, %x window <[3]> : (tensor<2x2x1xf32>, tensor<2x2x1xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @f(%x: tensor<2x2x1xf32>) {
  // expected-error @below {{(C3) the input has 2 channels, but the weight expects 4}}
  %0 = qfuse.conv %x, %x window <[1]> groups 2 : (tensor<2x2x1xf32>, tensor<2x2x1xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @f(%x: tensor<1x1x4xf32>) {
  // expected-error @below {{gives 'tensor<1x1x2xf32>', not 'tensor<1x1x3xf32>'}}
  %0 = qfuse.max_pool %x window <[2] strides [2] pads [0, 1], ceil> : tensor<1x1x4xf32> to tensor<1x1x3xf32>
  return
}

// -----

func.func @f(%x: tensor<1x1x4xf32>) {
  // expected-error @below {{(C2) has a window that sees only padding}}
  %0 = qfuse.max_pool %x window <[2] pads [2, 0]> : tensor<1x1x4xf32> to tensor<*xf32>
  return
}

// -----

func.func @f(%x: tensor<1x1x4xf32>) {
  // expected-error @below {{the window's strides must be between 1 and}}
  %0 = qfuse.max_pool %x window <[2] strides [0]> : tensor<1x1x4xf32> to tensor<*xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @below {{(C1) the summed extents 3 and 2 differ}}
  %0 = qfuse.matmul %x, %x : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @f(%x: tensor<2x2x2xf32>) {
  // expected-error @below {{(C2) a bias, transposition or factor needs two matrices}}
  %0 = qfuse.matmul %x, %x transpose_weight : (tensor<2x2x2xf32>, tensor<2x2x2xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @f(%x: tensor<1x2xf32>, %v: tensor<3xf32>) {
  // expected-error @below {{(C1) a batch norm needs one parameter per channel}}
  %0 = qfuse.batch_norm %x, %v, %v, %v, %v epsilon 0.0 : (tensor<1x2xf32>, tensor<3xf32>, tensor<3xf32>, tensor<3xf32>, tensor<3xf32>) -> tensor<1x2xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>, %y: tensor<3xf32>) {
  // expected-error @below {{cannot broadcast}}
  %0 = qfuse.add %x, %y : (tensor<2xf32>, tensor<3xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @below {{(C1) needs min <= max}}
  %0 = qfuse.clamp %x min 1.0 max 0.0 : tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<2x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{cannot change the grid of the codes that it moves}}
  %0 = qfuse.concat %x axis 0 : (tensor<2x!quant.uniform<i8:f32, 0.5>>) -> tensor<2x!quant.uniform<i8:f32, 0.25>>
  return
}

// -----

func.func @f(%x: tensor<1x2xf32>, %y: tensor<1x3xf32>) {
  // expected-error @below {{(C1) cannot join}}
  %0 = qfuse.concat %x, %y axis 0 : (tensor<1x2xf32>, tensor<1x3xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @below {{(C1) the sizes add up to 3, not 2}}
  %0:2 = qfuse.split %x axis 0 sizes [1, 2] : (tensor<2xf32>) -> (tensor<1xf32>, tensor<2xf32>)
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @below {{(C2) changes the number of elements}}
  %0 = qfuse.reshape %x : tensor<2xf32> to tensor<3xf32>
  return
}

// -----

func.func @f(%x: tensor<2x2xf32>) {
  // expected-error @below {{(C1) the permutation must name each of 2 axes once}}
  %0 = qfuse.transpose %x permutation [0, 0] : tensor<2x2xf32> to tensor<2x2xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @below {{(C1) each axis needs two pads}}
  %0 = qfuse.pad %x edge pads [-1, 1] : tensor<2xf32> to tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @below {{(C1) must list its data inputs in increasing order}}
  %0 = qfuse.pick "Max"(%x) data [0, 1] : (tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @below {{qfuse.id must hold one string per result}}
  %0 = qfuse.tanh %x {qfuse.id = ["a", "b"]} : tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @below {{(C1) must yield its results}}
  %0 = qfuse.supergroup(%a = %x : tensor<2xf32>) -> tensor<3xf32> {
    yield %a : tensor<2xf32>
  }
  return
}

// -----

func.func @f(%x: tensor<2x2xf32>) {
  // expected-error @below {{(C2) holds a second layer}}
  qfuse.supergroup(%a = %x : tensor<2x2xf32>) {
    %0 = matmul %a, %a : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
    %1 = matmul %0, %a : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
    yield
  }
  return
}

// -----

func.func @f() {
  // expected-error @below {{(C2) needs a blob of 8 bytes, but has 4}}
  %0 = qfuse.constant dense_resource<short> : tensor<2xf32>
  return
}

{-# dialect_resources: {builtin: {short: "0x040000000000803F"}} #-}

// -----

// expected-error @below {{qfuse.id must be a string}}
func.func @f(%x: tensor<4xf32> {qfuse.id = 3 : i32}) {
  return
}

// -----

// expected-error @below {{unknown attribute qfuse.nonsense}}
func.func @f(%x: tensor<4xf32> {qfuse.nonsense}) {
  return
}

// -----

// expected-error @below {{takes no value}}
func.func @f() attributes {qfuse.per_tensor_only = 5} {
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{must be a norm over axes}}
  %y = qfuse.tanh %x {qfuse.norm = #qfuse.norm<softmax from 7 to 3>} : tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{on a module or a function}}
  %y = qfuse.tanh %x {qfuse.ledger = []} : tensor<4xf32>
  return
}

// -----

!v = tensor<2xf32>
func.func @f(%x: tensor<1x?xf32>, %g: !v) {
  // expected-error @below {{gives 'tensor<1x2xf32>'}}
  %n = qfuse.batch_norm %x, %g, %g, %g, %g epsilon 1.0
      : (tensor<1x?xf32>, !v, !v, !v, !v) -> tensor<1x4096xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %g: tensor<4xf32>) {
  // expected-error @below {{(C2) cannot take this gain}}
  %y = qfuse.normalize %x by <rms from 1 to 1> gain(%g : tensor<4xf32>) : tensor<4x8xf32>
  return
}

// -----

func.func @f(%x: tensor<1x6x8xf32>) {
  // expected-error @below {{(C3) needs a layer norm}}
  %y = qfuse.normalize %x by <layer from 1 to 2> groups 4 : tensor<1x6x8xf32>
  return
}
