set(LLVM_TARGET_DEFINITIONS StorageOpInterface.td)
mlir_tablegen(StorageOpInterface.h.inc -gen-op-interface-decls ${TABLEGEN_FLAGS})
mlir_tablegen(StorageOpInterface.cpp.inc -gen-op-interface-defs ${TABLEGEN_FLAGS})

add_public_tablegen_target(QFuseUpstreamIncGen)
