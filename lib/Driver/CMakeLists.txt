qfuse_add_library(QFuseDriver
  Driver.cpp
  ErrorBudget.cpp
  Explain.cpp
  Models.cpp
  Reference.cpp
  Repair.cpp
  Report.cpp

  LINK QFuseExplain QFuseTargetCUDA)
