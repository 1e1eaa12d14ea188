qfuse_add_library(QFuseRaiseONNX
  Attention.cpp
  Einsum.cpp
  Elementwise.cpp
  Expression.cpp
  Indexing.cpp
  OpTable.cpp
  Raise.cpp
  RaisedNode.cpp
  Recurrent.cpp
  Reductions.cpp
  Sampling.cpp
  LINK QFuseDialect)
