"""The target `onnxruntime-arm`, against ONNX Runtime's aarch64 wheel under qemu."""
