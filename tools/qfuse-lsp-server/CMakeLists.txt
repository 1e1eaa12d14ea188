add_executable(qfuse-lsp-server qfuse-lsp-server.cpp)
target_link_libraries(qfuse-lsp-server PRIVATE QFuseTools)
