qfuse_add_library(QFuseExplain
  Chains.cpp
  Diff.cpp
  Explanation.cpp
  OnnxRuntime.cpp
  Predict.cpp
  Prediction.cpp
  TensorRtLayers.cpp

  LINK QFuseTargetONNX QFuseTransforms)
