# A program that uses the C API alone. The libraries behind it need the C++ linker.
cmake_minimum_required(VERSION 3.21)
project(from-c LANGUAGES C CXX)

if(NOT TARGET QFuse)
  find_package(QFuse REQUIRED CONFIG)
endif()
add_executable(from-c from-c.c)
target_link_libraries(from-c PRIVATE QFuseCAPICompiler QFuseCAPIEngine)
