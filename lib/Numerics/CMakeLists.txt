find_package(Eigen3 3.4 QUIET NO_MODULE)
if(NOT Eigen3_FOUND)
  message(FATAL_ERROR "Rounding weights needs Eigen 3.4. Install libeigen3-dev.")
endif()

qfuse_add_library(QFuseNumerics
  Awq.cpp
  BlockRounder.cpp
  Calibrators.cpp
  ChannelSums.cpp
  FakeQuantize.cpp
  Gptq.cpp
  Histogram.cpp
  InputMoments.cpp
  Quantizer.cpp
  Searches.cpp)
# Without this, GCC vectorizes no comparison of floats.
set_source_files_properties(FakeQuantize.cpp PROPERTIES COMPILE_OPTIONS -fno-trapping-math)
# Eigen is headers alone, so users of the installed library do not need it.
target_include_directories(QFuseNumerics SYSTEM PRIVATE
  $<TARGET_PROPERTY:Eigen3::Eigen,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(QFuseNumerics PRIVATE EIGEN_MPL2_ONLY EIGEN_NO_DEBUG)
