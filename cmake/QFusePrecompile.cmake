# Precompiled headers, each shared by several libraries.

# qfuse_precompile(<header's name> <library>...)
function(qfuse_precompile name)
  set(owner QFusePrecompiled${name})
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/${owner}.cpp CONTENT "")
  add_library(${owner} OBJECT ${PROJECT_BINARY_DIR}/${owner}.cpp)
  target_link_libraries(${owner} PRIVATE QFuseOptions QFuseMLIR)
  add_dependencies(${owner} QFuseDialectIncGen QFuseKernelIncGen)
  target_precompile_headers(${owner} PRIVATE ${PROJECT_SOURCE_DIR}/cmake/Precompiled/${name}.h)
  foreach(library ${ARGN})
    target_precompile_headers(${library} REUSE_FROM ${owner})
  endforeach()

  # The binary holds absolute paths, so ccache must neither store nor hash it.
  # It hashes this stand-in instead, and the headers as it does for any source.
  set_target_properties(${owner} PROPERTIES CXX_COMPILER_LAUNCHER "")
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/CMakeFiles/${owner}.dir/cmake_pch.hxx.pch.sum
    CONTENT "${name} ${LLVM_VERSION}")
endfunction()

get_property(libraries GLOBAL PROPERTY QFUSE_LIBRARIES)
list(REMOVE_ITEM libraries
  QFuseCalibration QFuseCAPIEngine QFuseNumerics QFuseOutputs QFuseRuntime QFuseSupport)
if(QFUSE_ENABLE_CUDA)
  list(REMOVE_ITEM libraries QFuseCodegen QFuseKernelSchedule QFuseToGPU QFuseTargetCUDA)
  qfuse_precompile(GPU QFuseCodegen QFuseKernelSchedule QFuseToGPU QFuseTargetCUDA)
endif()
qfuse_precompile(Core ${libraries})
