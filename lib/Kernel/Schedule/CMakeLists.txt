qfuse_add_library(QFuseKernelSchedule
  AssignBuffers.cpp
  AssignLayouts.cpp
  ChooseTiles.cpp
  Destinations.cpp
  FormLaunches.cpp
  FuseBlocks.cpp
  LaunchEstimate.cpp
  Layouts.cpp
  PackWeights.cpp
  PooledSums.cpp
  SchedulePass.cpp
  TaskBuilder.cpp
  Tensors.cpp
  LINK QFuseCodegen
  DEPENDS QFuseKernelScheduleIncGen)
