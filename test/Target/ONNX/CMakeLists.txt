# The program that the test_onnx_*.py of this folder drive.
add_executable(onnx-round-trip onnx-round-trip.cpp)
set_target_properties(onnx-round-trip PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test)
target_link_libraries(onnx-round-trip PRIVATE QFuseTargetONNX)

add_dependencies(check-qfuse-lit qfuse-translate)
