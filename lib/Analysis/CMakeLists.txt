qfuse_add_library(QFuseAnalysis
  GridFinder.cpp
  InnerPairs.cpp
  Kernels.cpp
  Ledger.cpp
  OpTypes.cpp
  Plan.cpp
  Ranges.cpp
  ScaleClasses.cpp
  Seams.cpp
  Unmodelled.cpp
  WeightPairs.cpp
  Wishes.cpp

  LINK QFuseCalibration QFuseDialect QFusePolicy)
