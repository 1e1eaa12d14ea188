qfuse_add_library(QFuseToGPU
  ConvertToGPU.cpp
  EmitLaunches.cpp
  LINK QFuseKernelSchedule QFuseToKernels
  DEPENDS QFuseToGPUIncGen)
