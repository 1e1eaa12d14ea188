qfuse_add_library(QFuseKernel
  Ops.cpp
  LINK QFuseDialect
  DEPENDS QFuseKernelIncGen)
