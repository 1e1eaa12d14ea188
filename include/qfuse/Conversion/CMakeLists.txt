add_subdirectory(Kernels)
add_subdirectory(Linalg)
add_subdirectory(Quant)
add_subdirectory(GPU)
