# What every qfuse target is compiled with. Contraction is off because rounding
# is part of the specification of each op.
add_library(QFuseOptions INTERFACE)
target_include_directories(QFuseOptions INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_compile_features(QFuseOptions INTERFACE cxx_std_20)
if(PROJECT_IS_TOP_LEVEL)
  target_compile_options(QFuseOptions INTERFACE
    "$<BUILD_INTERFACE:-Wall;-Wextra;-Wno-unused-parameter;-Wno-missing-field-initializers>")
endif()
target_compile_options(QFuseOptions INTERFACE -ffp-contract=off)

# MLIR, LLVM and the headers that TableGen writes. Linking to the shared
# libraries is what lets stock mlir-opt load the plugin.
add_library(QFuseMLIR INTERFACE)
target_include_directories(QFuseMLIR SYSTEM INTERFACE
  "$<BUILD_INTERFACE:${MLIR_INCLUDE_DIRS};${LLVM_INCLUDE_DIRS};${PROJECT_BINARY_DIR}/include>")
if(QFUSE_STATIC_MLIR)
  # MLIR's targets for these archives would bring in the shared LLVM.
  file(GLOB archives ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a)
  target_link_libraries(QFuseMLIR INTERFACE -Wl,--start-group ${archives} -Wl,--end-group z zstd)
  target_link_options(QFuseMLIR INTERFACE LINKER:--gc-sections,--exclude-libs,ALL)
else()
  target_link_libraries(QFuseMLIR INTERFACE MLIR LLVM)
endif()
if(NOT LLVM_ENABLE_RTTI)
  target_compile_options(QFuseMLIR INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-fno-rtti>)
endif()

# qfuse_add_library(<name> <source>... [LINK <library>...] [DEPENDS <target>...])
function(qfuse_add_library name)
  cmake_parse_arguments(ARG "" "" "LINK;DEPENDS" ${ARGN})
  add_library(${name} STATIC ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PUBLIC QFuseOptions ${ARG_LINK})
  # A private header of another folder is included by its path below lib/.
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/lib)
  set_property(GLOBAL APPEND PROPERTY QFUSE_LIBRARIES ${name})
  if(ARG_DEPENDS)
    add_dependencies(${name} ${ARG_DEPENDS})
  endif()
endfunction()

# Sets <variable> to where an installed Python distribution keeps <path>.
function(qfuse_find_python_file variable distribution path)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
      "import importlib.metadata as m; print(m.distribution('${distribution}').locate_file('${path}'))"
    OUTPUT_VARIABLE location OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(NOT EXISTS "${location}")
    message(FATAL_ERROR
      "The build needs the Python package '${distribution}'. Install it with\n"
      "  ${Python_EXECUTABLE} -m pip install -r ${PROJECT_SOURCE_DIR}/requirements-dev.txt")
  endif()
  set(${variable} ${location} PARENT_SCOPE)
endfunction()
