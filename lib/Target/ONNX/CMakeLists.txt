find_package(Protobuf QUIET)
if(NOT Protobuf_FOUND OR NOT TARGET protobuf::protoc)
  message(FATAL_ERROR "ONNX support needs protobuf. Install libprotobuf-dev and protobuf-compiler.")
endif()

qfuse_find_python_file(schema onnx onnx/onnx-ml.proto)
get_filename_component(schema_dir ${schema} DIRECTORY)
add_custom_command(
  OUTPUT onnx-ml.pb.cc onnx-ml.pb.h
  COMMAND protobuf::protoc --cpp_out=. --proto_path=${schema_dir} ${schema}
  DEPENDS ${schema})
add_library(QFuseONNXSchema STATIC onnx-ml.pb.cc)
target_include_directories(QFuseONNXSchema SYSTEM PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}>)
target_link_libraries(QFuseONNXSchema PUBLIC protobuf::libprotobuf-lite)

qfuse_add_library(QFuseTargetONNX
  Export/Export.cpp
  Export/ExportAddedNodes.cpp
  Export/ExportLowPrecision.cpp
  Export/ExportMath.cpp
  Export/ExportOps.cpp
  Export/ExportQuantization.cpp
  Export/Exporter.cpp
  Export/GraphWriter.cpp
  Import/Fold.cpp
  Import/HiddenLayers.cpp
  Import/Idioms.cpp
  Import/Import.cpp
  Import/ImportLayers.cpp
  Import/ImportLowPrecision.cpp
  Import/ImportMath.cpp
  Import/ImportMovement.cpp
  Import/ImportQuantization.cpp
  Import/Importer.cpp
  Import/Infer.cpp
  Import/InferMovement.cpp
  Import/InferResize.cpp
  Import/NodeAttributes.cpp
  Import/QOperators.cpp
  Import/RaiseOpset.cpp
  Import/StandardForms.cpp
  Proto/GraphIndex.cpp
  Proto/KnownAttributes.cpp
  Proto/ModelFile.cpp
  Proto/Node.cpp
  Proto/Opsets.cpp
  Proto/Subgraphs.cpp
  Proto/Tensor.cpp
  Proto/Types.cpp
  LINK QFuseIdioms QFuseRaiseONNX QFuseSupport)
target_link_libraries(QFuseTargetONNX PRIVATE QFuseONNXSchema)
