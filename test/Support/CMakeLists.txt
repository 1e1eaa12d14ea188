qfuse_add_unit_test(SupportTests FilesTest.cpp LINK QFuseSupport)
