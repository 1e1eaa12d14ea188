qfuse_add_library(QFuseToGPU
  Accessor.cpp
  Approximations.cpp
  Architecture.cpp
  Attention.cpp
  AttentionKernel.cpp
  CalibrationKernels.cpp
  Columns.cpp
  ConvertToGPU.cpp
  Copier.cpp
  Emitter.cpp
  Epilogue.cpp
  FakeQuantizeKernel.cpp
  Filter.cpp
  GatherKernel.cpp
  Gemm.cpp
  GemmKernel.cpp
  GenericKernel.cpp
  Halo.cpp
  Im2col.cpp
  Launches.cpp
  Layouts.cpp
  MapKernel.cpp
  Mma.cpp
  NormKernel.cpp
  Patch.cpp
  Placement.cpp
  PoolKernel.cpp
  Program.cpp
  Scheduler.cpp
  Sums.cpp
  Tensors.cpp
  TileCost.cpp
  Tiles.cpp
  View.cpp

  LINK QFuseToKernels
  DEPENDS QFuseToGPUIncGen)
