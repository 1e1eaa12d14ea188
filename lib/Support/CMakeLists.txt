include(../Runtime/Outputs.cmake)
qfuse_add_library(QFuseSupport Files.cpp LINK QFuseMLIR QFuseOutputs)
