// Translates between ONNX and the qfuse dialect, and writes engines.

#include "qfuse/Tools/Main.h"

int main(int argc, char **argv) { return qfuse::translateMain(argc, argv); }
