qfuse_add_library(QFuseIdioms
  Activations.cpp
  Arithmetic.cpp
  Layouts.cpp
  Norms.cpp
  Patterns.cpp
  Quantizers.cpp
  LINK QFuseDialect)
