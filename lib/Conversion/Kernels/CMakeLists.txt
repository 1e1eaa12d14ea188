qfuse_add_library(QFuseToKernels
  Anchors.cpp
  ConvertToKernels.cpp
  FoldSlices.cpp
  ForeignNodes.cpp
  KernelBuilder.cpp
  MergeMaps.cpp
  NestConcats.cpp
  Ops.cpp
  Pools.cpp

  LINK QFuseDialect
  DEPENDS QFuseToKernelsIncGen)
