qfuse_add_library(QFuseDriver
  Calibrate.cpp
  Checkpoints.cpp
  Cuts.cpp
  ErrorBudget.cpp
  Explain.cpp
  FitWeights.cpp
  Float16.cpp
  Job.cpp
  Judge.cpp
  Launches.cpp
  ModelLoader.cpp
  Optimize.cpp
  PlaceForTraining.cpp
  Probes.cpp
  Ranking.cpp
  Reference.cpp
  RelativeError.cpp
  Repair.cpp
  Report.cpp
  Sensitivity.cpp
  Stages.cpp
  Verification.cpp
  LINK QFuseExplain)
if(QFUSE_ENABLE_CUDA)
  target_sources(QFuseDriver PRIVATE Compile.cpp)
  set_source_files_properties(Launches.cpp PROPERTIES COMPILE_DEFINITIONS QFUSE_ENABLE_CUDA)
  target_link_libraries(QFuseDriver PUBLIC QFuseTargetCUDA)
endif()
