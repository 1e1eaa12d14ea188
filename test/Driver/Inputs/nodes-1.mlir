module attributes {onnx.model = "\08\08:\03\12\01gB\04\0A\00\10\11", onnx.opset = 17 : i64} {
  func.func @main(%arg0: tensor<1x8x4x6xf32> {qfuse.id = "x"}) -> (tensor<1x2x1x8xf32> {qfuse.id = "y"}) {
    %0 = qfuse.constant dense<[1.000000e+00, 2.000000e+00, 3.000000e+00, 4.000000e+00, 5.000000e+00, 6.000000e+00]> : tensor<6xf32> {qfuse.id = "gain"}
    %1 = qfuse.opaque "LayerNormalization"(%arg0, %0) {node = "\0A\01_\0A\01_\12\01_\22\12LayerNormalization:\00", qfuse.id = "n", qfuse.norm = #qfuse.norm<layer from 3 to 3 epsilon 9.99999974E-6 : f32>} : (tensor<1x8x4x6xf32>, tensor<6xf32>) -> tensor<1x8x4x6xf32>
    %2 = qfuse.opaque "Softmax"(%1) {node = "\0A\01_\12\01_\22\07Softmax*\0B\0A\04axis\18\01\A0\01\02:\00", qfuse.id = "p", qfuse.norm = #qfuse.norm<softmax from 1 to 1>} : (tensor<1x8x4x6xf32>) -> tensor<1x8x4x6xf32>
    %3 = qfuse.constant dense<1> : tensor<1xi64> {qfuse.id = "b"}
    %4 = qfuse.constant dense<5> : tensor<1xi64> {qfuse.id = "e"}
    %5 = qfuse.constant dense<3> : tensor<1xi64> {qfuse.id = "a"}
    %6 = qfuse.pick "Slice"(%2, %3, %4, %5) data [0] axes [0, 1, 2, 3] indices [array<i64>, array<i64>, array<i64>, array<i64: 1, 2, 3, 4>] {node = "\0A\01_\0A\01_\0A\01_\0A\01_\12\01_\22\05Slice:\00", qfuse.id = "c"} : (tensor<1x8x4x6xf32>, tensor<1xi64>, tensor<1xi64>, tensor<1xi64>) -> tensor<1x8x4x4xf32>
    %7 = qfuse.constant dense<[1.000000e+00, 1.000000e+00, 2.000000e+00, 1.000000e+00]> : tensor<4xf32> {qfuse.id = "s"}
    %8 = qfuse.opaque "Resize"(%6, %7) {node = "\0A\01_\0A\00\0A\01_\12\01_\22\06Resize*\11\0A\04mode\22\06linear\A0\01\03:\00", positions = [array<f32>, array<f32>, array<f32: 0.000000e+00, 2.500000e-01, 7.500000e-01, 1.250000e+00, 1.750000e+00, 2.250000e+00, 2.750000e+00, 3.000000e+00>, array<f32>], qfuse.id = "r"} : (tensor<1x8x4x4xf32>, tensor<4xf32>) -> tensor<1x8x8x4xf32>
    %9 = qfuse.pick "DepthToSpace"(%8) data [0] axes [0, -1, -1, -1] all {mode = "CRD", node = "\0A\01_\12\01_\22\0CDepthToSpace*\10\0A\09blocksize\18\02\A0\01\02*\0E\0A\04mode\22\03CRD\A0\01\03:\00", qfuse.id = "d"} : (tensor<1x8x8x4xf32>) -> tensor<1x2x16x8xf32>
    %10 = qfuse.opaque "Sqrt"(%9) {node = "\0A\01_\12\01_\22\04Sqrt:\00", qfuse.id = "q"} : (tensor<1x2x16x8xf32>) -> tensor<1x2x16x8xf32>
    %11 = qfuse.opaque "ReduceMean"(%10) {averages = array<i1: false, false, true, false>, node = "\0A\01_\12\01_\22\0AReduceMean*\0B\0A\04axes@\02\A0\01\07:\00", qfuse.id = "y"} : (tensor<1x2x16x8xf32>) -> tensor<1x2x1x8xf32>
    return %11 : tensor<1x2x1x8xf32>
  }
}
