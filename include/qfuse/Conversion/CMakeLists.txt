add_subdirectory(Kernels)
add_subdirectory(Linalg)
add_subdirectory(GPU)
