qfuse_add_library(QFuseFromUpstream
  Elementwise.cpp
  FromLinalg.cpp
  FromTosa.cpp
  LoopNest.cpp
  Passes.cpp
  Raiser.cpp
  Reductions.cpp
  LINK QFuseIdioms
  DEPENDS QFuseFromUpstreamIncGen)
