qfuse_add_library(QFuseNumerics
  Calibrators.cpp
  ChannelSums.cpp
  Histogram.cpp
  Quantizer.cpp
  Searches.cpp)
