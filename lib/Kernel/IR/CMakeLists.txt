qfuse_add_library(QFuseKernel
  Ops.cpp
  Schedule.cpp
  Verifiers.cpp
  LINK QFuseDialect
  DEPENDS QFuseKernelIncGen)
