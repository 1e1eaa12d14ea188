// The parts of qfuse._core.

#ifndef QFUSE_PYTHON_BINDINGS_H
#define QFUSE_PYTHON_BINDINGS_H

#include <nanobind/nanobind.h>

namespace qfuse {

void bindCalibration(nanobind::module_ &module);
void bindRuntime(nanobind::module_ &module);
void bindTools(nanobind::module_ &module);
void bindTraining(nanobind::module_ &module);
void bindDriver(nanobind::module_ &module);
void bindFiles(nanobind::module_ &module);

} // namespace qfuse

#endif // QFUSE_PYTHON_BINDINGS_H
