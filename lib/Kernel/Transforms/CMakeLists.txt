qfuse_add_library(QFuseKernelTransforms
  FoldConstants.cpp
  FoldSlices.cpp
  GenericBuilder.cpp
  Interpreter.cpp
  MergeMaps.cpp
  NestConcats.cpp
  SplitVolumes.cpp
  LINK QFuseKernel
  DEPENDS QFuseKernelTransformsIncGen)
