qfuse_add_library(QFuseToGPU
  Accessor.cpp
  Architecture.cpp
  CalibrationKernels.cpp
  ConvertToGPU.cpp
  Emitter.cpp
  Epilogue.cpp
  Gemm.cpp
  GemmKernel.cpp
  Im2col.cpp
  Layouts.cpp
  MapKernel.cpp
  PadKernel.cpp
  PoolKernel.cpp
  Program.cpp
  Scheduler.cpp
  Tiles.cpp
  View.cpp

  LINK QFuseToKernels
  DEPENDS QFuseToGPUIncGen)
