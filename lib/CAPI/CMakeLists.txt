qfuse_add_library(QFuseCAPICompiler Compiler.cpp LINK QFuse)
# The shared MLIR lacks the C API, whose target would bring a second, static MLIR.
target_link_libraries(QFuseCAPICompiler INTERFACE $<TARGET_FILE:MLIRCAPIIR>)
if(QFUSE_ENABLE_CUDA)
  qfuse_add_library(QFuseCAPIEngine Engine.cpp LINK QFuseRuntime)
endif()
