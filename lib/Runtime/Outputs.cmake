# The writer of files, which the compiler needs even without the runtime.
include_guard(GLOBAL)
find_package(Threads REQUIRED)
qfuse_add_library(QFuseOutputs ${CMAKE_CURRENT_LIST_DIR}/Outputs.cpp
  LINK ${CMAKE_THREAD_LIBS_INIT})
