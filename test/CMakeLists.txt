find_package(GTest REQUIRED)

# `check-qfuse` runs every suite below.
add_custom_target(check-qfuse)

# qfuse_add_unit_test(<name> <source>... [LINK <library>...])
function(qfuse_add_unit_test name)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  add_executable(${name} ${ARG_UNPARSED_ARGUMENTS})
  set_target_properties(${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(${name} PRIVATE
    QFuseOptions GTest::gmock GTest::gtest_main ${ARG_LINK})
  add_custom_target(check-${name} COMMAND ${name} --gtest_brief=1 USES_TERMINAL)
  add_dependencies(check-qfuse check-${name})
endfunction()

# The lit suite: every .mlir file below this folder.
find_program(QFUSE_LIT NAMES lit llvm-lit HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
add_custom_target(check-qfuse-lit
  COMMAND ${QFUSE_LIT} -sv --no-progress-bar ${CMAKE_CURRENT_BINARY_DIR}
  DEPENDS qfuse-lsp-server qfuse-opt QFusePlugin qfuse-generated-docs
  USES_TERMINAL)
add_dependencies(check-qfuse check-qfuse-lit)

add_subdirectory(Support)

if(QFUSE_ENABLE_CUDA)
  include(QFuseCUDA)
  add_subdirectory(Runtime)
  add_subdirectory(Target/CUDA)
  add_subdirectory(ptxsim)
endif()

if(QFUSE_ENABLE_ONNX)
  add_subdirectory(Target/ONNX)
endif()

if(QFUSE_ENABLE_PYTHON)
  add_custom_target(check-qfuse-python
    COMMAND ${CMAKE_COMMAND} -E env QFUSE_BUILD_DIR=${PROJECT_BINARY_DIR}
      OMP_NUM_THREADS=1
      ${Python_EXECUTABLE} -m pytest -q -n logical --maxprocesses 4 --dist worksteal
      -o "pythonpath=${PROJECT_BINARY_DIR}/python examples test/Harness"
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    DEPENDS qfuse-python qfuse-opt qfuse-translate qfuse-run onnx-round-trip QFusePlugin
      QFuseCAPICompiler QFuseCAPIEngine
    USES_TERMINAL VERBATIM)
  add_dependencies(check-qfuse check-qfuse-python)
endif()

add_subdirectory(Fuzz)

# For clang-tidy. Its benchmark builds it as a plugin of qemu.
add_library(count-instructions OBJECT ../benchmarks/arm/count.c)
target_compile_options(count-instructions PRIVATE -Wno-unused-parameter)

# For clang-tidy. The tests build these against the installed package.
set(QFUSE_INCLUDE_DIR ${PROJECT_SOURCE_DIR}/include)
add_subdirectory(../examples/compiler compiler)
if(QFUSE_ENABLE_CUDA)
  add_subdirectory(../examples/c c)
endif()
