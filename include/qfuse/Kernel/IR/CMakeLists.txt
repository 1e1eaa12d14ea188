set(LLVM_TARGET_DEFINITIONS Ops.td)
mlir_tablegen(Dialect.h.inc -gen-dialect-decls -dialect=qkernel ${TABLEGEN_FLAGS})
mlir_tablegen(Dialect.cpp.inc -gen-dialect-defs -dialect=qkernel ${TABLEGEN_FLAGS})
mlir_tablegen(Interfaces.h.inc -gen-op-interface-decls ${TABLEGEN_FLAGS})
mlir_tablegen(Interfaces.cpp.inc -gen-op-interface-defs ${TABLEGEN_FLAGS})
mlir_tablegen(Ops.h.inc -gen-op-decls ${TABLEGEN_FLAGS})
mlir_tablegen(Ops.cpp.inc -gen-op-defs ${TABLEGEN_FLAGS})

add_public_tablegen_target(QFuseKernelIncGen)
