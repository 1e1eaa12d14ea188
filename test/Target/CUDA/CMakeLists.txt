qfuse_add_unit_test(TargetCUDATests
  ArenaTest.cpp FakeQuantizeTest.cpp TuneTest.cpp ../../ptxsim/Simulator.cpp
  LINK QFuseTargetCUDA QFuseRuntimeInternals)
target_compile_definitions(TargetCUDATests PRIVATE PTXSIM_PATH="$<TARGET_FILE:ptxsim>"
  TUNING_SAMPLE="${CMAKE_CURRENT_SOURCE_DIR}/Inputs/tuning-1.json")
add_dependencies(TargetCUDATests ptxsim)
target_include_directories(TargetCUDATests PRIVATE ${PROJECT_SOURCE_DIR}/lib/Target/CUDA)
