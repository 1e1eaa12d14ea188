qfuse_add_library(QFuseKernelSchedule
  Destinations.cpp
  Launches.cpp
  Layouts.cpp
  Scheduler.cpp
  Tensors.cpp
  LINK QFuseCodegen)
