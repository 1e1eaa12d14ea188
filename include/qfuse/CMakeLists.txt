set(TABLEGEN_FLAGS -I${PROJECT_SOURCE_DIR}/include -I${MLIR_INCLUDE_DIRS})

add_subdirectory(Dialect)
add_subdirectory(Upstream)
add_subdirectory(Transforms)
add_subdirectory(Kernel)
add_subdirectory(Conversion)
