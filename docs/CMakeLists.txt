# These pages are generated from the .td files, and committed so that
# they can be read without a build.
set(TABLEGEN_FLAGS -I${PROJECT_SOURCE_DIR}/include -I${MLIR_INCLUDE_DIRS})
set(LLVM_TARGET_DEFINITIONS ${PROJECT_SOURCE_DIR}/include/qfuse/Dialect/Ops.td)
mlir_tablegen(ops.md -gen-dialect-doc -dialect=qfuse ${TABLEGEN_FLAGS})
set(LLVM_TARGET_DEFINITIONS ${PROJECT_SOURCE_DIR}/include/qfuse/Transforms/Passes.td)
mlir_tablegen(passes.md -gen-pass-doc ${TABLEGEN_FLAGS})
set(LLVM_TARGET_DEFINITIONS ${PROJECT_SOURCE_DIR}/include/qfuse/Kernel/IR/Ops.td)
mlir_tablegen(kernel-ops.md -gen-dialect-doc -dialect=qkernel ${TABLEGEN_FLAGS})
set(LLVM_TARGET_DEFINITIONS ${PROJECT_SOURCE_DIR}/include/qfuse/Conversion/Passes.td)
mlir_tablegen(conversions.md -gen-pass-doc ${TABLEGEN_FLAGS})

add_custom_target(qfuse-generated-docs DEPENDS ${TABLEGEN_OUTPUT})
add_custom_target(qfuse-docs
  COMMAND ${CMAKE_COMMAND} -E copy ${TABLEGEN_OUTPUT} ${CMAKE_CURRENT_SOURCE_DIR}
  DEPENDS qfuse-generated-docs)
