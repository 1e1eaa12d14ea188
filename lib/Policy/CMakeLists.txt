# The built-in targets are the files in Targets/, compiled in as text.
set(entries "")
foreach(name generic cuda onnxruntime onnxruntime-vnni onnxruntime-no-vnni
             onnxruntime-arm openvino tensorrt tensorrt-fp16)
  set(path ${CMAKE_CURRENT_SOURCE_DIR}/Targets/${name}.json)
  file(READ ${path} text)
  string(APPEND entries "{\"${name}\", R\"json(${text})json\"},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/include/qfuse/Policy/Targets.inc
  CONTENT "@entries@" @ONLY)

qfuse_add_library(QFusePolicy Precision.cpp Recipe.cpp Rules.cpp Target.cpp
  LINK QFuseDialect QFuseSupport)
