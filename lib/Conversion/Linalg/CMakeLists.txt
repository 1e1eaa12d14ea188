qfuse_add_library(QFuseToLinalg
  ConvertToLinalg.cpp
  Reductions.cpp
  TensorBuilder.cpp

  LINK QFuseToKernels
  DEPENDS QFuseToLinalgIncGen)
