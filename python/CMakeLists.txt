# Assembles the package in build/python: links to the sources, the extension
# module and the simulator.
qfuse_find_python_file(nanobind_DIR nanobind nanobind/cmake)
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/qfuse)
file(MAKE_DIRECTORY ${package}/torch)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
  qfuse/*.py qfuse/*.pyi qfuse/*.css qfuse/*.js qfuse/py.typed)
foreach(source ${sources})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${source}
    ${CMAKE_CURRENT_BINARY_DIR}/${source} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libptxsim.so
  ${package}/libptxsim.so SYMBOLIC)

nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS
  Bindings.cpp Calibration.cpp Driver.cpp Files.cpp Runtime.cpp Tools.cpp Training.cpp)
target_link_libraries(_core PRIVATE QFuseDriver QFuseTools)
target_compile_definitions(_core PRIVATE QFUSE_VERSION="${PROJECT_VERSION}")
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})

add_custom_target(qfuse-python DEPENDS _core ptxsim)
install(TARGETS _core ptxsim LIBRARY DESTINATION qfuse
  COMPONENT python EXCLUDE_FROM_ALL)

# The wheel holds code of these libraries, whose licenses ask for their notices.
foreach(library eigen3 mlir-22 protobuf zstd)
  install(FILES /usr/share/doc/lib${library}-dev/copyright DESTINATION qfuse/licenses
    RENAME ${library}.txt OPTIONAL COMPONENT python EXCLUDE_FROM_ALL)
endforeach()
file(GLOB notice ${nanobind_DIR}/../../nanobind-*.dist-info/licenses/LICENSE)
install(FILES ${notice} DESTINATION qfuse/licenses RENAME nanobind.txt
  COMPONENT python EXCLUDE_FROM_ALL)
