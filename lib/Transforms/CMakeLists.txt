qfuse_add_library(QFuseTransforms
  ApplyRecipe.cpp
  ConvertGrids.cpp
  DropPairs.cpp
  Editor.cpp
  Equalize.cpp
  FloatLayer.cpp
  FoldBatchNorm.cpp
  FuseSupergroups.cpp
  LayerForms.cpp
  Legalize.cpp
  PairLimit.cpp
  Pipeline.cpp
  PlaceQDQ.cpp
  Placing.cpp
  PlainLayers.cpp
  PropagateQDQ.cpp
  Shields.cpp
  StorageOps.cpp
  StoreWeights.cpp
  TiedTables.cpp
  UnifyConcatScales.cpp
  UseFloat16.cpp
  WeightGrids.cpp
  Weights.cpp

  LINK QFuseAnalysis QFuseUpstream
  DEPENDS QFuseTransformsIncGen)
