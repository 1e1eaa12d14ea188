// RUN: qfuse-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{a view has an extent, a stride and a padded extent for each}}
func.func private @ranks() attributes {view = #qkernel.view<f32 at 0 shape [2] strides [] padded [2]>}

// -----

// expected-error @+1 {{a view has positive extents within its padded ones}}
func.func private @padding() attributes {view = #qkernel.view<f32 at 0 shape [2] strides [1] padded [1]>}

// -----

#view = #qkernel.view<f32 at 1 shape [2] strides [1] padded [2]>
func.func @beyond_the_buffer(%a: memref<8xi8>, %b: memref<8xi8>) {
  // expected-error @+1 {{(C1)}}
  qkernel.task axis 0 ins(%a : memref<8xi8>) [#view] outs(%b : memref<8xi8>) [#view] {
  ^bb0(%x: tensor<2xf32>):
    qkernel.write %x : tensor<2xf32>
  }
  return
}

// -----

#view = #qkernel.view<f32 at 0 shape [2] strides [1] padded [2]>
func.func @two_for_one_output(%a: memref<8xi8>, %b: memref<8xi8>) {
  // expected-error @+1 {{(C2)}}
  qkernel.task axis 0 ins(%a : memref<8xi8>) [#view] outs(%b : memref<8xi8>) [#view] {
  ^bb0(%x: tensor<2xf32>):
    qkernel.write %x, %x : tensor<2xf32>, tensor<2xf32>
  }
  return
}

// -----

#view = #qkernel.view<f32 at 0 shape [2] strides [1] padded [2]>
func.func @no_such_axis(%a: memref<8xi8>, %b: memref<8xi8>) {
  // expected-error @+1 {{(C3)}}
  qkernel.task axis 1 ins(%a : memref<8xi8>) [#view] outs(%b : memref<8xi8>) [#view] {
  ^bb0(%x: tensor<2xf32>):
    qkernel.write %x : tensor<2xf32>
  }
  return
}

// -----

func.func @empty_launch() {
  // expected-error @+1 {{(C1) needs tasks}}
  qkernel.launch estimate 0 {
  ^bb0:
  }
  return
}
