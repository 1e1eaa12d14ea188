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
  Export.cpp
  ExportOps.cpp
  ExportQuantization.cpp
  Exporter.cpp
  Fold.cpp
  GraphIndex.cpp
  GraphWriter.cpp
  HiddenLayers.cpp
  Idioms.cpp
  Import.cpp
  ImportLayers.cpp
  ImportMovement.cpp
  ImportQuantization.cpp
  Importer.cpp
  Infer.cpp
  InferMovement.cpp
  InferResize.cpp
  KnownAttributes.cpp
  ModelFile.cpp
  Node.cpp
  NodeAttributes.cpp
  Opsets.cpp
  QOperators.cpp
  RaiseOpset.cpp
  Subgraphs.cpp
  Tensor.cpp
  Types.cpp

  LINK QFuseDialect QFuseSupport)
target_link_libraries(QFuseTargetONNX PRIVATE QFuseONNXSchema)
