add_executable(qfuse-translate qfuse-translate.cpp)
target_link_libraries(qfuse-translate PRIVATE QFuseTools)
