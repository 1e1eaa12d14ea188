qfuse_add_library(QFuseToKernels
  Anchors.cpp
  ConvertToKernels.cpp
  Evaluate.cpp
  FoldSlices.cpp
  GenericBuilder.cpp
  Interpreter.cpp
  KernelBuilder.cpp
  LowerTensorOps.cpp
  MergeMaps.cpp
  NestConcats.cpp
  Obstacles.cpp
  Ops.cpp
  Pools.cpp
  Volumes.cpp
  WidenHalves.cpp

  LINK QFuseRaiseONNX
  DEPENDS QFuseToKernelsIncGen)
