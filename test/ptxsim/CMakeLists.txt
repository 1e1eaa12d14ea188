set(ptx_files CutlassConv.sm_75.ptx CutlassConv.sm_80.ptx CutlassConv.sm_89.ptx Programs.ptx)
qfuse_compile_ptx(CutlassConv.sm_75.ptx CutlassConv.cu sm_75)
qfuse_compile_ptx(CutlassConv.sm_80.ptx CutlassConv.cu sm_80)
qfuse_compile_ptx(CutlassConv.sm_89.ptx CutlassConv.cu sm_89)
qfuse_compile_ptx(Programs.ptx Programs.cu sm_80)
add_custom_target(ptxsim-test-ptx DEPENDS ${ptx_files})

qfuse_add_unit_test(PtxsimTests
  CountersTest.cpp
  CutlassTest.cpp
  FaultsTest.cpp
  InstructionsTest.cpp
  Simulator.cpp
  LINK QFuseRuntime QFuseRuntimeInternals)
target_compile_definitions(PtxsimTests PRIVATE PTXSIM_PATH="$<TARGET_FILE:ptxsim>")
add_dependencies(PtxsimTests ptxsim ptxsim-test-ptx)

# Again as a host with one core and no AVX2 would run them.
add_custom_target(check-PtxsimTests-portable
  COMMAND ${CMAKE_COMMAND} -E env PTXSIM_PORTABLE=1 PTXSIM_THREADS=1
    $<TARGET_FILE:PtxsimTests> --gtest_brief=1
  DEPENDS PtxsimTests
  USES_TERMINAL)
add_dependencies(check-qfuse check-PtxsimTests-portable)
