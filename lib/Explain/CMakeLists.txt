qfuse_add_library(QFuseExplain
  Chains.cpp
  Diff.cpp
  Explanation.cpp
  Formats.cpp
  Predict.cpp
  Prediction.cpp
  Schedule.cpp
  OnnxRuntime/Predictor.cpp
  TensorRT/LayerFile.cpp
  LINK QFuseTargetONNX QFuseTransforms)
