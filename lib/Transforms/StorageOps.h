// Propagation across ops that run on storage integers.

#ifndef QFUSE_LIB_TRANSFORMS_STORAGEOPS_H
#define QFUSE_LIB_TRANSFORMS_STORAGEOPS_H

#include "qfuse/Analysis/Ledger.h"
#include "qfuse/Upstream/StorageOpInterface.h"

namespace qfuse {

/// quantize(op(x)) -> twin(quantize(x)). May erase `op`.
void hoistQuantizeOver(StorageOpInterface op, Ledger &ledger);

/// op(dequantize(x)) -> dequantize(twin(x)). May erase `op`.
void sinkDequantizeUnder(StorageOpInterface op, Ledger &ledger);

} // namespace qfuse

#endif // QFUSE_LIB_TRANSFORMS_STORAGEOPS_H
