// Propagation across ops that run on storage integers.

#ifndef QFUSE_LIB_TRANSFORMS_STORAGEOPS_H
#define QFUSE_LIB_TRANSFORMS_STORAGEOPS_H

#include "Editor.h"
#include "qfuse/Upstream/StorageOpInterface.h"

namespace qfuse {

/// Rewrites quantize(op(x)) to twin(quantize(x)), where the twin is `op` on
/// storage integers. May erase `op`.
void hoistQuantizeOver(StorageOpInterface op, Editor editor);

/// Rewrites op(dequantize(x)) to dequantize(twin(x)). May erase `op`.
void sinkDequantizeUnder(StorageOpInterface op, Editor editor);

} // namespace qfuse

#endif // QFUSE_LIB_TRANSFORMS_STORAGEOPS_H
