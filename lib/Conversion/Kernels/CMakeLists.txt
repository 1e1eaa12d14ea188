qfuse_add_library(QFuseToKernels
  ConvertToKernels.cpp
  Expand.cpp
  KernelBuilder.cpp
  Layers.cpp
  LowPrecision.cpp
  LowerTensorOps.cpp
  Obstacles.cpp
  Pools.cpp
  WidenHalves.cpp
  LINK QFuseKernelTransforms QFuseRaiseONNX QFuseTransforms
  DEPENDS QFuseToKernelsIncGen)
