#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "base/core/error.h"
#include "base/core/resources.h"
#include "knowledge/engines/advice.h"
#include "knowledge/engines/file_name.h"
#include "knowledge/engines/read_engine.h"

namespace stepscope::engines {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Engine EngineWith(const std::string& file, std::string_view text) {
  return ReadEngine("new", {{"new/engine.toml", "name = 'New'", true}, {"new/" + file, text, true}},
                    UnknownEngine().server);
}

std::string ErrorFrom(const std::string& file, std::string_view text) {
  try {
    EngineWith(file, text);
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

// The program compiles a pattern only when it first needs it.
TEST(Engines, EveryPatternOfOursIsValid) {
  ASSERT_GE(AllEngines().size(), 6);
  for (const Engine& engine : AllEngines()) {
    std::vector<TomlFile> files;
    for (const Resource& file : FindResources("engines/" + engine.id + "/")) {
      files.push_back({std::string(file.path), file.content, true});
    }
    EXPECT_EQ(ReadEngine(engine.id, files, UnknownEngine().server).name, engine.name);
  }
  EXPECT_FALSE(ReadTomlFile<ConsoleTraits>({"console.toml", ResourceContent("console.toml"), true}).rules.empty());
  EXPECT_FALSE(ReadTomlFile<FrameRules>({"frames.toml", ResourceContent("frames.toml"), true}).hidden.empty());
}

TEST(Engines, AMistakeIsRefusedWithItsFileAndLine) {
  EXPECT_THAT(ErrorFrom("trace.toml", "\nstep_frame = 'x'"),
              HasSubstr("new/trace.toml:2: `step_frame` is not a key here"));
  EXPECT_THAT(ErrorFrom("trace.toml", "package = '('"), HasSubstr("not a valid RE2 expression"));
  EXPECT_THAT(ErrorFrom("trace.toml", "[[markers]]\npattern = 'x'\nstage = 'decoding'"),
              HasSubstr(":3: `stage` must be one of prefill, decode"));
  EXPECT_THAT(ErrorFrom("trace.toml", "[[markers]]\nstage = 'decode'"), HasSubstr("`pattern` is missing"));
  EXPECT_THAT(ErrorFrom("server.toml", "default_port = '80'"), HasSubstr("must be a whole number"));
  EXPECT_THAT(ErrorFrom("server.toml", "[settings]\ntp = { flag = '--tp' }"), HasSubstr("`flag` is not a key"));
  EXPECT_THAT(ErrorFrom("metrics.toml", "[names]\nwating = 'x'"), HasSubstr("`wating` must be one of running"));
  EXPECT_THAT(ErrorFrom("console.toml", "[[rule]]\npattern = 'x'\nrole = 'fatl'"), HasSubstr("`role` must be one of"));
  EXPECT_THAT(ErrorFrom("metrics.toml", "path = "), HasSubstr("not valid TOML"));
  EXPECT_THAT(ErrorFrom("traces.toml", ""), HasSubstr("an engine's files are"));
}

TEST(Engines, OmittedServerKeysTakeTheDefaults) {
  const Engine engine = EngineWith("server.toml", "[settings]\nport = { flags = ['-p'] }");
  EXPECT_THAT(engine.server.settings.at("port").flags, ElementsAre("-p"));
  EXPECT_THAT(engine.server.settings.at("host").flags, ElementsAre("--host"));
  EXPECT_THAT(engine.server.generation.apis, ElementsAre(Api::kCompletions, Api::kChat));
  EXPECT_FALSE(engine.writes_traces);
  EXPECT_EQ(FindTracedEngine("llama"), nullptr);
}

TEST(Engines, TheAdvisedFlagForGraphsOffIsAlsoDetected) {
  for (const char* id : {"sglang", "vllm", "tokenspeed", "flashrec"}) {
    const Engine& engine = *FindEngine(id);
    EXPECT_THAT(engine.advice.graphs_off, testing::StartsWith(engine.server.settings.at("graphs_off").flags.front()));
  }
}

TEST(FileNames, FilesOfOneRecordingShareARunName) {
  const FileName first = ParseFileName("mine_dp0_pp0_tp0_pcp0_dcp0_ep0_rank0.1700000000000000000.pt.trace.json.gz");
  const FileName last = ParseFileName("mine_dp1_pp0_tp1_pcp0_dcp0_ep3_rank1.1700000001000000000.pt.trace.json.gz");
  EXPECT_EQ(last.engine, FindEngine("vllm"));
  EXPECT_EQ(first.run, last.run);
  EXPECT_EQ(last.coordinates, (Coordinates{.data = 1, .pipeline = 0, .tensor = 1, .expert = 3}));
  EXPECT_EQ(RankAt(last.coordinates, {.tensor = 2}), 3);
}

}  // namespace
}  // namespace stepscope::engines
