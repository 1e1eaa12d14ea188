qfuse_add_library(QFuseKernel
  Float8.cpp
  Ops.cpp
  Schedule.cpp
  Verifiers.cpp
  LINK QFuseDialect
  DEPENDS QFuseKernelIncGen)
