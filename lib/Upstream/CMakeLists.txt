qfuse_add_library(QFuseUpstream
  ExternalModels.cpp
  LINK QFuseMLIR QFuseNumerics
  DEPENDS QFuseUpstreamIncGen)
