// The engine file: its frozen sample, damaged files and invalid engines.

#include "ErrorOf.h"
#include "SampleEngine.h"

#include <algorithm>

namespace qfuse::runtime {
namespace {

namespace fs = std::filesystem;

std::string parseError(ByteSpan bytes) {
  return errorOf([&] { Engine::parse(bytes); });
}

/// Makes the header vouch for whatever the body now is.
void reseal(std::vector<uint8_t> &bytes) {
  std::vector<uint8_t> fields;
  appendScalars(fields, crc32(ByteSpan(bytes).subspan(24)),
                uint64_t{bytes.size()});
  std::ranges::copy(fields, bytes.begin() + 12);
}

TEST(Engine, ReadsTheFrozenVersion1File) {
  Engine engine = Engine::load(FROZEN_ENGINES "1.qfx");
  EXPECT_TRUE(asText(engine.modules.at(0).cubin).starts_with("\177ELF"));
  engine.modules[0].cubin.clear();
  EXPECT_TRUE(engine == sampleEngine());
}

TEST(Engine, ReadsTheFrozenVersion2File) {
  Engine engine = Engine::load(FROZEN_ENGINES "2.qfx");
  EXPECT_TRUE(std::exchange(engine.launches.at(1).startsEarly, false));
  EXPECT_TRUE(engine == sampleEngine());
}

TEST(Engine, ReadsAndRewritesTheFrozenVersion4File) {
  Engine engine = Engine::load(FROZEN_ENGINES "4.qfx");
  EXPECT_EQ(engine.serialize(), readFile(FROZEN_ENGINES "4.qfx"));
  EXPECT_TRUE(engine == movableEngine());
}

TEST(Engine, RefusesAnArgumentThatNamesAnotherTensor) {
  Engine engine = movableEngine();
  engine.launches[0].arguments[0].tensor = 4;
  EXPECT_THAT(errorOf([&] { engine.verify(); }),
              HasSubstr("points outside 'ŷ'"));
  engine.launches[0].arguments[0].tensor = 5;
  EXPECT_THAT(errorOf([&] { engine.verify(); }), HasSubstr("unknown input"));
}

TEST(Engine, ReadsTheFrozenVersion3File) {
  Engine engine = Engine::load(FROZEN_ENGINES "3.qfx");
  EXPECT_TRUE(std::exchange(engine.takesSmallerBatches, false));
  EXPECT_TRUE(engine == Engine::load(FROZEN_ENGINES "2.qfx"));
}

TEST(Engine, ChecksumIsTheStandardCrc32) {
  EXPECT_EQ(crc32(asBytes("123456789")), 0xCBF43926);
}

TEST(Engine, SavesWholeOrNotAtAll) {
  fs::path folder =
      testing::TempDir() + "qfuse-engine-" + std::to_string(getpid());
  fs::create_directories(folder / "taken");
  Engine engine = sampleEngine();
  engine.save(folder / "a.qfx");
  EXPECT_THAT(errorOf([&] { engine.save(folder / "taken"); }),
              HasSubstr("cannot write"));
  EXPECT_THAT(errorOf([&] { engine.save(folder / "no/a.qfx"); }),
              HasSubstr("No such file"));
  engine.arenaBytes = 0;
  EXPECT_THROW(engine.save(folder / "a.qfx"), Error);
  EXPECT_TRUE(Engine::load(folder / "a.qfx") == sampleEngine());
  EXPECT_EQ(fs::remove_all(folder), 3U) << "a temporary file was left behind";
}

TEST(Engine, NamesWhatIsWrongWithAFile) {
  std::vector<uint8_t> bytes = sampleEngine().serialize();
  EXPECT_THAT(parseError(asBytes("<html>")), HasSubstr("not a qfuse engine"));
  EXPECT_THAT(parseError(ByteSpan(bytes).first(100)), HasSubstr("cut off"));
  bytes.back() ^= 1;
  EXPECT_THAT(parseError(bytes), HasSubstr("checksum"));
  bytes[8] = 200;
  EXPECT_THAT(parseError(bytes), HasSubstr("format version 200"));
}

TEST(Engine, RefusesEveryTruncationAndEveryChangedByte) {
  const std::vector<uint8_t> good = sampleEngine().serialize();
  for (size_t at = 0; at < good.size(); ++at) {
    EXPECT_THROW(Engine::parse(ByteSpan(good).first(at)), Error) << at;
    std::vector<uint8_t> bytes = good;
    bytes[at] ^= 0x10;
    EXPECT_THROW(Engine::parse(bytes), Error) << at;
  }
}

TEST(Engine, SurvivesDamageBehindAValidChecksum) {
  const std::vector<uint8_t> good = sampleEngine().serialize();
  for (size_t at = 24; at < good.size(); ++at) {
    std::vector<uint8_t> cut(good.begin(), good.begin() + at);
    reseal(cut);
    EXPECT_THAT(parseError(cut), HasSubstr("past the end")) << at;
    for (uint8_t value : {0x00, 0x0F, 0xFF}) {
      std::vector<uint8_t> bytes = good;
      bytes[at] = value;
      reseal(bytes);
      if (parseError(bytes) == "no error") {
        EXPECT_EQ(Engine::parse(bytes).serialize(), bytes) << at;
      }
    }
  }
}

TEST(Engine, RefusesWhatIsOutOfRange) {
  std::pair<const char *, void (*)(Engine &)> cases[] = {
      {"architecture", [](Engine &e) { e.arch = 8; }},
      {"1 TiB", [](Engine &e) { e.arenaBytes = ~0ULL; }},
      {"NUL", [](Engine &e) { e.modules[0].ptx[3] = 0; }},
      {"two inputs", [](Engine &e) { e.inputs[1].name = "x"; }},
      {"does not fit", [](Engine &e) { e.outputs[1].offset = 105; }},
      {"does not fit", [](Engine &e) { e.outputs[1].offset = -8; }},
      {"invalid shape", [](Engine &e) { e.inputs[0].shape = {-1}; }},
      {"invalid shape", [](Engine &e) { e.inputs[0].shape = {1LL << 62, 4}; }},
      {"uses module 1", [](Engine &e) { e.launches[1].module = 1; }},
      {"invalid grid", [](Engine &e) { e.launches[0].grid[1] = 65536; }},
      {"invalid block", [](Engine &e) { e.launches[0].block = {32, 33, 1}; }},
      {"past the weights",
       [](Engine &e) { e.launches[0].arguments[2].offset = 29; }},
  };
  for (auto [message, damage] : cases) {
    Engine engine = sampleEngine();
    damage(engine);
    EXPECT_THAT(errorOf([&] { engine.serialize(); }), HasSubstr(message));
  }
}

} // namespace
} // namespace qfuse::runtime
