qfuse_add_library(QFuseAnalysis
  ConcatBoundaries.cpp
  Formats.cpp
  GridFinder.cpp
  InnerPairs.cpp
  KernelCounts.cpp
  Ledger.cpp
  OpTypes.cpp
  Plan.cpp
  Ranges.cpp
  RecipeDecisions.cpp
  ScaleClasses.cpp
  Unmodelled.cpp
  WeightPairs.cpp
  LINK QFuseCalibration QFusePolicy QFuseRaiseONNX QFuseUpstream)
