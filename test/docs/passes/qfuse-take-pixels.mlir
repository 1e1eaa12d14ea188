// The input becomes bytes with the channels last, and the model normalizes them to -1 to 1.
// RUN: %before | qfuse-opt --qfuse-take-pixels="mean=0.5 deviation=0.5" | %is_after

//--- types.mlir
!image = tensor<1x3x8x8xf32>
!bytes = tensor<1x3x8x8xui8>
!channels = tensor<3x1x1xf32>

//--- before.mlir
func.func @main(%x: !image) -> !image {
  return %x : !image
}

//--- after.mlir
func.func @main(%pixels: tensor<1x8x8x3xui8>) -> !image {
  %planes = qfuse.transpose %pixels permutation [0, 3, 1, 2] : tensor<1x8x8x3xui8> to !bytes
  %floats = qfuse.math cast %planes : (!bytes) -> !image
  %factors = qfuse.constant dense<0.00784313772> : !channels
  %scaled = qfuse.mul %floats, %factors : (!image, !channels) -> !image
  %offsets = qfuse.constant dense<-1.0> : !channels
  %x = qfuse.add %scaled, %offsets : (!image, !channels) -> !image
  return %x : !image
}
