# libptxsim.so exports the driver's symbols, so it must never be given the
# driver's file name: a program could then take it for a GPU.
find_package(Threads REQUIRED)

add_library(ptxsim MODULE
  Block.cpp
  ControlFlow.cpp
  Decoder.cpp
  DriverApi.cpp
  GlobalMemory.cpp
  Handlers.cpp
  Instructions/Access.cpp
  Instructions/Arithmetic.cpp
  Instructions/AsyncCopy.cpp
  Instructions/Atomic.cpp
  Instructions/Bits.cpp
  Instructions/Collective.cpp
  Instructions/Control.cpp
  Instructions/Convert.cpp
  Instructions/Float.cpp
  Instructions/LoadStore.cpp
  Instructions/Matrix.cpp
  Instructions/Move.cpp
  Kernel.cpp
  Launch.cpp
  Lexer.cpp
  Ordering.cpp
  Parser.cpp
  SharedMemory.cpp
  Streams.cpp
  Warp.cpp)
target_include_directories(ptxsim PRIVATE .)
target_link_libraries(ptxsim PRIVATE QFuseRuntimeInternals Threads::Threads)
target_compile_options(ptxsim PRIVATE -fno-math-errno -fno-trapping-math)
# Calls between its entry points must not bind to a real driver in the process.
target_link_options(ptxsim PRIVATE LINKER:-Bsymbolic)
set_target_properties(ptxsim PROPERTIES
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
