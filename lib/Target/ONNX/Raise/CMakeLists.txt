qfuse_add_library(QFuseRaiseONNX
  Elementwise.cpp
  Expression.cpp
  Indexing.cpp
  Raise.cpp
  RaisedNode.cpp
  Recurrent.cpp
  Reductions.cpp
  Sampling.cpp

  LINK QFuseDialect)
