// The exceptions that the runtime throws.

#ifndef QFUSE_RUNTIME_ERROR_H
#define QFUSE_RUNTIME_ERROR_H

#include <stdexcept>

namespace qfuse::runtime {

/// A failure whose message names the cause and can be shown to a user as it is.
class Error : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

/// The file of an engine or a model is missing, damaged or of another kind.
class ModelError : public Error {
public:
  using Error::Error;
};

/// The given arrays are not those that are needed.
class DataError : public Error {
public:
  using Error::Error;
};

/// There is no suitable device, or a call to its driver failed.
class DeviceError : public Error {
public:
  using Error::Error;
};

} // namespace qfuse::runtime

#endif // QFUSE_RUNTIME_ERROR_H
