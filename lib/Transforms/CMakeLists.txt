qfuse_add_library(QFuseTransforms
  ApplyRecipe.cpp
  Editor.cpp
  Equalize.cpp
  FloatLayer.cpp
  FoldBatchNorm.cpp
  FuseSupergroups.cpp
  Pipeline.cpp
  PlaceQDQ.cpp
  Placing.cpp
  PropagateQDQ.cpp
  UnifyConcatScales.cpp
  WeightGrids.cpp
  Weights.cpp

  LINK QFuseAnalysis
  DEPENDS QFuseTransformsIncGen)
