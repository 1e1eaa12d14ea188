qfuse_add_library(QFuseUpstream Models.cpp
  LINK QFuseMLIR QFuseNumerics
  DEPENDS QFuseUpstreamIncGen)
