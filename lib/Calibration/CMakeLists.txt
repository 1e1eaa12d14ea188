qfuse_add_library(QFuseCalibration
  Calibration.cpp
  Encodings.cpp
  MomentsFile.cpp
  Statistics.cpp

  LINK QFuseNumerics QFuseSupport)
