add_subdirectory(IR)
add_subdirectory(Transforms)
add_subdirectory(Schedule)
