add_executable(qfuse-opt qfuse-opt.cpp)
target_link_libraries(qfuse-opt PRIVATE QFuseTools)
