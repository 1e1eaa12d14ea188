# Assembles the package in build/python: links to the sources, the extension
# module and the simulator.
qfuse_find_python_file(nanobind_DIR nanobind nanobind/cmake)
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/qfuse)
file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS qfuse/*.py qfuse/*.pyi qfuse/*.css qfuse/*.js qfuse/py.typed)
foreach(source ${sources})
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libptxsim.so
  ${package}/libptxsim.so SYMBOLIC)

nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS
  Bindings.cpp Calibration.cpp Driver.cpp Runtime.cpp)
target_link_libraries(_core PRIVATE QFuseDriver)
target_compile_definitions(_core PRIVATE QFUSE_VERSION="${PROJECT_VERSION}")
set_target_properties(_core PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH_USE_LINK_PATH ON)

add_custom_target(qfuse-python DEPENDS _core ptxsim)
install(TARGETS _core ptxsim LIBRARY DESTINATION qfuse
  COMPONENT python EXCLUDE_FROM_ALL)
