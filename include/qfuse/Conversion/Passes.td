// All conversions, for the reference in docs/.

include "qfuse/Conversion/FromUpstream/Passes.td"
include "qfuse/Conversion/GPU/Passes.td"
include "qfuse/Conversion/Kernels/Passes.td"
include "qfuse/Conversion/Linalg/Passes.td"
include "qfuse/Conversion/Quant/Passes.td"
include "qfuse/Kernel/Transforms/Passes.td"
include "qfuse/Kernel/Schedule/Passes.td"
