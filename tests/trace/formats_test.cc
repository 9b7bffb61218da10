#include "trace/formats/formats.h"

#include <gmock/gmock.h>

#include <string>

#include "base/io/gzip.h"
#include "tests/support/paths.h"

namespace stepscope::formats {
namespace {

const std::string kWholeTrace =
    R"({"distributedInfo": {"rank": 0, "world_size": 4}, "traceEvents": [{"name": "}]\"}", "args": {"grid": [1]}}, {}]})";

TEST(Formats, OnlyTheLastByteMakesAFileWhole) {
  const test::TemporaryFolder folder;
  for (const std::string& content : {kWholeTrace, io::Gzip(kWholeTrace)}) {
    for (std::size_t size = 0; size < content.size(); ++size) {
      EXPECT_FALSE(CheckTrace(folder.Write("trace", content.substr(0, size))).whole) << size;
    }
    const model::FileState state = CheckTrace(folder.Write("trace", content));
    EXPECT_TRUE(state.whole);
    EXPECT_EQ(state.world_size, 4);
  }
  const std::string large = io::Gzip(std::string(3 << 20, ' '));
  EXPECT_TRUE(CheckTrace(folder.Write("trace", large + large)).whole);
  EXPECT_FALSE(CheckTrace(folder.Write("trace", large + large.substr(0, 50))).whole);
  EXPECT_TRUE(CheckTrace(folder.Write("trace", R"({"no": "events"})")).whole);
  EXPECT_FALSE(CheckTrace(folder.path() / "gone").whole);
}

TEST(Formats, AFileInAFolderIsATraceByItsNameOrElseByItsContent) {
  const test::TemporaryFolder folder;
  EXPECT_TRUE(MayBeTrace(folder.Write("1.5-TP-0.trace.json.gz", "")));
  EXPECT_TRUE(MayBeTrace(folder.Write("trtllm-trace-1700000000-ab-rank-1.json", "")));
  EXPECT_TRUE(MayBeTrace(folder.Write("Mine.JSON", kWholeTrace)));
  EXPECT_FALSE(MayBeTrace(folder.Write("server_args.json", R"({"tp_size": 2})")));
  for (const char* name : {".hidden.trace.json", "a.trace.json.tmp", "results.jsonl", "notes.txt"}) {
    EXPECT_FALSE(MayBeTrace(folder.Write(name, kWholeTrace))) << name;
  }
}

}  // namespace
}  // namespace stepscope::formats
