qfuse_add_library(QFuseToGPU
  ConvertToGPU.cpp
  LINK QFuseKernelSchedule QFuseToKernels
  DEPENDS QFuseToGPUIncGen)
