qfuse_add_library(QFuseNumerics
  Calibrators.cpp
  ChannelSums.cpp
  FakeQuantize.cpp
  Histogram.cpp
  Quantizer.cpp
  Searches.cpp)
# Without this, GCC vectorizes no comparison of floats.
set_source_files_properties(FakeQuantize.cpp PROPERTIES COMPILE_OPTIONS -fno-trapping-math)
