#include "qfuse/Support/Files.h"

#include "llvm/Support/FileSystem.h"
#include "gmock/gmock.h"

#include <filesystem>

using namespace llvm;
using namespace qfuse;
using testing::HasSubstr;

namespace {

class Files : public testing::Test {
protected:
  void SetUp() override {
    ASSERT_FALSE(sys::fs::createUniqueDirectory("qfuse-files", folder));
    path = (folder + "/file.json").str();
  }
  void TearDown() override { std::filesystem::remove_all(folder.c_str()); }

  SmallString<128> folder;
  std::string path;
};

TEST_F(Files, AByteOrderMarkIsNotText) {
  cantFail(writeText(path, "\xEF\xBB\xBF{}"));
  EXPECT_EQ(cantFail(readText(path)), "{}");
}

TEST_F(Files, Utf16IsRefused) {
  cantFail(writeText(path, StringRef("{\0}\0", 4)));
  EXPECT_THAT(toString(readText(path).takeError()), HasSubstr("UTF-8"));
}

TEST_F(Files, AFailedWriteLeavesTheOldFileAlone) {
  cantFail(writeText(path, "old"));
  Error error = writeWhole(path, [](raw_fd_ostream &os, StringRef) {
    os << "half of the new";
    return createStringError("gave up");
  });
  EXPECT_EQ(toString(std::move(error)), "gave up");
  EXPECT_EQ(cantFail(readText(path)), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.c_str()),
                          std::filesystem::directory_iterator()),
            1);
}

TEST(Json, NestingIsLimited) {
  auto parseNested = [](size_t depth) {
    std::string text = std::string(depth, '[') + std::string(depth, ']');
    return toString(parseJson(text).takeError());
  };
  EXPECT_EQ(parseNested(64), "");
  EXPECT_THAT(parseNested(65), HasSubstr("more than 64 levels"));
}

TEST(Json, BracketsInStringsDoNotNest) {
  std::string brackets(100, '[');
  json::Value value = cantFail(parseJson(R"("\")" + brackets + '"'));
  EXPECT_EQ(value.getAsString(), '"' + brackets);
}

TEST(Json, NamesBecomeUnicode) {
  EXPECT_EQ(toText("caf\xC3\xA9"), "caf\xC3\xA9");
  EXPECT_EQ(toText("caf\xE9"), "caf\xEF\xBF\xBD");
}

} // namespace
