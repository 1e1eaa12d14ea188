qfuse_add_library(QFuseTargetCUDA
  AddPlan.cpp
  Arena.cpp
  Compile.cpp
  DeviceCalibrator.cpp
  DeviceCode.cpp
  DeviceFakeQuantizer.cpp
  EngineWriter.cpp
  Translation.cpp
  Tune.cpp

  LINK QFuseToGPU QFuseRuntime QFuseSupport)
