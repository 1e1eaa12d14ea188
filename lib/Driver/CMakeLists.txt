qfuse_add_library(QFuseDriver
  Checkpoints.cpp
  Cuts.cpp
  Driver.cpp
  ErrorBudget.cpp
  Explain.cpp
  Float16.cpp
  Job.cpp
  Judge.cpp
  Models.cpp
  Placement.cpp
  Probes.cpp
  Ranking.cpp
  Reference.cpp
  RelativeError.cpp
  Repair.cpp
  Report.cpp
  Sensitivity.cpp
  Verification.cpp

  LINK QFuseExplain QFuseTargetCUDA)
