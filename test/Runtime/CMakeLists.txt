qfuse_add_unit_test(RuntimeTests
  ContextTest.cpp CudaApiTest.cpp EngineTest.cpp SessionTest.cpp StreamsTest.cpp
  LINK QFuseRuntime QFuseRuntimeInternals)
target_include_directories(RuntimeTests SYSTEM PRIVATE ${QFUSE_CUDA_INCLUDE_DIR})
target_compile_definitions(RuntimeTests PRIVATE
  PTXSIM_PATH="$<TARGET_FILE:ptxsim>"
  FROZEN_ENGINES="${CMAKE_CURRENT_SOURCE_DIR}/version")
add_dependencies(RuntimeTests ptxsim)
