qfuse_add_library(QFuseKernelTransforms
  FoldConstants.cpp
  FoldSlices.cpp
  GenericBuilder.cpp
  HoistMaps.cpp
  Interpreter.cpp
  JoinSlices.cpp
  MergeMaps.cpp
  NestConcats.cpp
  SplitVolumes.cpp
  Utilities.cpp
  LINK QFuseKernel
  DEPENDS QFuseKernelTransformsIncGen)
