qfuse_add_library(QFuseToLinalg
  Boundaries.cpp
  ConvertToLinalg.cpp
  NamedReductions.cpp
  Reductions.cpp
  Scalars.cpp
  TensorBuilder.cpp
  LINK QFuseToKernels
  DEPENDS QFuseToLinalgIncGen)
