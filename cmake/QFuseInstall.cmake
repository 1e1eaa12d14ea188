# The relocatable package that `cmake --install` writes.
include(CMakePackageConfigHelpers)

get_property(exported GLOBAL PROPERTY QFUSE_LIBRARIES)
foreach(name QFuseOptions QFuseMLIR QFuseONNXSchema QFusePlugin ptxsim
             qfuse-lsp-server qfuse-opt qfuse-run qfuse-translate)
  if(TARGET ${name})
    list(APPEND exported ${name})
  endif()
endforeach()
install(TARGETS ${exported} EXPORT QFuseTargets
  ARCHIVE DESTINATION lib LIBRARY DESTINATION lib RUNTIME DESTINATION bin)
install(DIRECTORY include/ ${PROJECT_BINARY_DIR}/include/ DESTINATION include
  FILES_MATCHING PATTERN *.h PATTERN *.td PATTERN *.h.inc PATTERN CMakeFiles EXCLUDE)

set(package lib/cmake/qfuse)
install(EXPORT QFuseTargets DESTINATION ${package})
configure_package_config_file(cmake/QFuseConfig.cmake.in QFuseConfig.cmake
  INSTALL_DESTINATION ${package})
write_basic_package_version_file(QFuseConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/QFuseConfig.cmake
  ${PROJECT_BINARY_DIR}/QFuseConfigVersion.cmake DESTINATION ${package})
