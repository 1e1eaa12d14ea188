qfuse_add_library(QFuseDriver
  Driver.cpp
  ErrorBudget.cpp
  Explain.cpp
  Models.cpp
  Placement.cpp
  Reference.cpp
  Repair.cpp
  Report.cpp

  LINK QFuseExplain QFuseTargetCUDA)
