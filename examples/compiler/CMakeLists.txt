# A compiler that embeds qfuse. See docs/embedding.md.
cmake_minimum_required(VERSION 3.21)
project(toy LANGUAGES C CXX)

if(NOT TARGET QFuse)
  find_package(QFuse REQUIRED CONFIG)
endif()
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

set(LLVM_TARGET_DEFINITIONS Toy.td)
set(includes -I${QFUSE_INCLUDE_DIR} -I${MLIR_INCLUDE_DIRS})
mlir_tablegen(ToyDialect.h.inc -gen-dialect-decls ${includes})
mlir_tablegen(ToyDialect.cpp.inc -gen-dialect-defs ${includes})
mlir_tablegen(ToyOps.h.inc -gen-op-decls ${includes})
mlir_tablegen(ToyOps.cpp.inc -gen-op-defs ${includes})
add_public_tablegen_target(ToyIncGen)

add_executable(toy-opt toy-opt.cpp)
target_include_directories(toy-opt SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(toy-opt PRIVATE QFuse)
add_dependencies(toy-opt ToyIncGen)

find_program(TOY_LIT NAMES lit llvm-lit HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
add_custom_target(check-toy
  COMMAND ${TOY_LIT} -v -Dbuild=${CMAKE_CURRENT_BINARY_DIR} -Dllvm=${LLVM_TOOLS_BINARY_DIR}
    ${CMAKE_CURRENT_SOURCE_DIR}/test
  DEPENDS toy-opt)
