qfuse_add_library(QFuseKernel
  Ops.cpp
  Verifiers.cpp
  LINK QFuseDialect
  DEPENDS QFuseKernelIncGen)
