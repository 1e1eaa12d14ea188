qfuse_add_library(QFuseDialect
  Attributes.cpp
  Constants.cpp
  Dialect.cpp
  Folders.cpp
  Grid.cpp
  Interfaces.cpp
  LayerOps.cpp
  LowPrecisionOps.cpp
  MathOp.cpp
  MovementOps.cpp
  Names.cpp
  Ops.cpp
  PointwiseOps.cpp
  QuantizationOps.cpp
  StructureOps.cpp
  TensorOps.cpp
  Traits.cpp
  LINK QFuseMLIR QFuseNumerics
  DEPENDS QFuseDialectIncGen)
