qfuse_add_library(QFuseCalibration
  Calibration.cpp
  Encodings.cpp
  Statistics.cpp

  LINK QFuseNumerics QFuseSupport)
