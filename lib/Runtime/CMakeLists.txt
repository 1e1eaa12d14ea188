# The runtime needs only the C++ standard library, so that it builds on a GPU
# machine from its own sources.
include(Outputs.cmake)
qfuse_add_library(QFuseRuntime
  BoundPlan.cpp
  Bytes.cpp
  Compare.cpp Context.cpp
  CudaDriver.cpp
  Engine.cpp
  EngineFile.cpp
  Kernel.cpp
  Pool.cpp
  Profile.cpp
  Session.cpp
  LINK QFuseOutputs ${CMAKE_DL_LIBS})

# The private headers, for the simulator, qfuse-run and the tests.
add_library(QFuseRuntimeInternals INTERFACE)
target_include_directories(QFuseRuntimeInternals INTERFACE .)
target_link_libraries(QFuseRuntimeInternals INTERFACE QFuseOptions)
