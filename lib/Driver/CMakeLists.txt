qfuse_add_library(QFuseDriver
  Driver.cpp
  ErrorBudget.cpp
  Models.cpp
  Reference.cpp
  Repair.cpp
  Report.cpp

  LINK QFuseTargetCUDA QFuseTargetONNX QFuseTransforms)
