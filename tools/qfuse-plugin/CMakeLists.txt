add_library(QFusePlugin MODULE Plugin.cpp)
set_target_properties(QFusePlugin PROPERTIES PREFIX "")
target_link_libraries(QFusePlugin PRIVATE QFuse)
