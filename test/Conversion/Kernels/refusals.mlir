// What no kernel computes gets one error that names the node and the cause.
// RUN: qfuse-opt %s --convert-qfuse-to-kernels --split-input-file --verify-diagnostics

func.func @foreign(%x: tensor<8xf32>) -> tensor<*xf32> {
  // expected-error @unknown {{cannot compile node 'head': no kernel computes Softmax}}
  %y = qfuse.opaque "Softmax"(%x) : (tensor<8xf32>) -> tensor<*xf32> loc("head")
  return %y : tensor<*xf32>
}

// -----

func.func @dynamic(%x: tensor<8x?xf32>) -> tensor<8x?xf32> {
  // expected-error @below {{its operand has a dynamic extent beside its first}}
  %y = qfuse.tanh %x : tensor<8x?xf32>
  return %y : tensor<8x?xf32>
}

// -----

func.func @along_the_batch(%x: tensor<?x8xf32>) -> tensor<?x8xf32> {
  // expected-error @below {{it works along an axis of dynamic extent}}
  %y = qfuse.normalize %x by <softmax from 0 to 0> : tensor<?x8xf32>
  return %y : tensor<?x8xf32>
}

// -----

!q = tensor<8x!quant.uniform<i16:f32, 0.5>>
func.func @wide_codes(%x: tensor<8xf32>) -> !q {
  // expected-error-re @below {{the node that computes 'codes': its result holds {{.+}}, but kernels handle only}}
  %y = qfuse.quantize %x {qfuse.id = "codes"} : tensor<8xf32> to !q
  return %y : !q
}

// -----

!real = tensor<1x1x1xf32>
!one = tensor<1xf32>
func.func @computed_bias(%in: !real, %given: !one) -> !real {
  %y = qfuse.supergroup(%x = %in : !real, %b = %given : !one) -> !real {
    %0 = sigmoid %b : !one
    // expected-error @below {{its supergroup computes its bias}}
    %1 = conv %x, %x, %0 window <[1]> : (!real, !real, !one) -> !real
    yield %1 : !real
  }
  return %y : !real
}

// -----

// 131072 * -128 * -128 is 2^31.
!q = tensor<1x131072x!quant.uniform<i8:f32, 0.5>>
!real = tensor<1x131072xf32>
func.func @overflow(%in: !q) -> tensor<1x1xf32> {
  %weight = qfuse.constant dense<-128> : tensor<1x131072xi8> as !q
  %y = qfuse.supergroup(%x = %in : !q, %w = %weight : !q) -> tensor<1x1xf32> {
    %0 = dequantize %x : !q to !real
    %1 = dequantize %w : !q to !real
    // expected-error @below {{its sum could overflow 32 bits}}
    %2 = matmul %0, %1 transpose_weight : (!real, !real) -> tensor<1x1xf32>
    yield %2 : tensor<1x1xf32>
  }
  return %y : tensor<1x1xf32>
}

// -----

!q = tensor<1x1x4096x4096x!quant.uniform<u8:f32, 0.5>>
func.func @pool_overflow(%in: !q) -> tensor<1x1x1x1xf32> {
  %y = qfuse.supergroup(%x = %in : !q) -> tensor<1x1x1x1xf32> {
    %0 = dequantize %x : !q to tensor<1x1x4096x4096xf32>
    // expected-error @below {{the sum of its window could overflow 32 bits}}
    %1 = global_avg_pool %0 : tensor<1x1x4096x4096xf32> to tensor<1x1x1x1xf32>
    yield %1 : tensor<1x1x1x1xf32>
  }
  return %y : tensor<1x1x1x1xf32>
}

// -----

func.func @several(%x: tensor<8xf32>, %axis: tensor<i64>) -> tensor<8xf32> {
  // expected-error-re @unknown {{node 'a' and 1 more: no kernel computes Unique{{.}}  nor node 'c': no kernel computes CumSum unless its input 'axis' is a constant}}
  %0 = qfuse.opaque "Unique"(%x) : (tensor<8xf32>) -> tensor<8xf32> loc("a")
  %1 = qfuse.opaque "Unique"(%0) : (tensor<8xf32>) -> tensor<8xf32> loc("b")
  %2 = qfuse.opaque "CumSum"(%1, %axis) {onnx.attributes = {}} : (tensor<8xf32>, tensor<i64>) -> tensor<8xf32> loc("c")
  return %2 : tensor<8xf32>
}
