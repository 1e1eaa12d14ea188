// Undoes the forms of LayerForms.h, for a back end that they only slow down.

#ifndef QFUSE_LIB_TRANSFORMS_PLAINLAYERS_H
#define QFUSE_LIB_TRANSFORMS_PLAINLAYERS_H

#include "Editor.h"

namespace qfuse {

/// Applies the rule `restore-layer` to each layer that it suits.
void restoreLayers(Editor editor);

} // namespace qfuse

#endif // QFUSE_LIB_TRANSFORMS_PLAINLAYERS_H
