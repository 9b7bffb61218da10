#include <gmock/gmock.h>

#include "base/core/files.h"
#include "monitor/top/signals_source.h"
#include "monitor/top/view.h"
#include "tests/support/paths.h"

namespace stepscope::top {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

Json SignalsOfARun() {
  return Json::parse(R"({"window_ns": null,
      "engine": {"p99_first_token_seconds": 2.5, "whole_run": {"p99_first_token_seconds": 20.0}},
      "metrics": [{"name": "ttft", "stats": {"bins": [2.5, 20.0, 40.0], "overflow": 3}}]})");
}

std::string Shown(const Json& signals) {
  return render::ToText(MakeView(signals, {.rows = 9, .tracebacks = true}), {});
}

TEST(Top, TheFiguresCoverWhatTheHeadingSays) {
  Json signals = SignalsOfARun();
  EXPECT_THAT(Shown(signals),
              testing::AllOf(HasSubstr("the whole run"), HasSubstr("at most 20"), Not(HasSubstr("2.5"))));
  // As version 0.1.0 saved it.
  signals["engine"].erase("whole_run");
  EXPECT_THAT(Shown(signals), testing::AllOf(HasSubstr("Engine, in the last 10 s"), HasSubstr("at most 2.5")));
}

TEST(Top, ALowRateKeepsADecimal) {
  Json signals = SignalsOfARun();
  signals["engine"]["whole_run"]["output_tokens_per_second"] = 0.66;
  EXPECT_THAT(Shown(signals), HasSubstr(" 0.7 "));
}

TEST(Top, APercentileBeyondTheLastBucketIsNoBound) {
  Json signals = SignalsOfARun();
  for (const double seconds : {40.0, 55.0}) {
    signals["engine"]["whole_run"]["p99_first_token_seconds"] = seconds;
    EXPECT_THAT(Shown(signals), testing::AllOf(HasSubstr("about "), Not(HasSubstr("at most"))));
  }
}

TEST(Top, ASavedStateMayBeInUtf16) {
  const test::TemporaryFolder folder;
  std::string text = "\xff\xfe";
  for (const char letter : SignalsOfARun().dump()) text += {letter, '\0'};
  WriteFileAtomically(folder.path() / "state.json", text);
  EXPECT_EQ(ReadSignals(folder.path() / "state.json")["engine"], SignalsOfARun()["engine"]);
}

TEST(Top, ASavedStateIsFilteredAsItIsShown) {
  const test::TemporaryFolder folder;
  Json signals = SignalsOfARun();
  signals["errors"] =
      Json::parse(R"([{"root_cause": true, "message": "refused text='SECRET'", "exception": "prompt: SECRET"}])");
  WriteFileAtomically(folder.path() / "state.json", DumpJson(signals));
  EXPECT_THAT(Shown(ReadSignals(folder.path() / "state.json")),
              testing::AllOf(HasSubstr("refused"), Not(HasSubstr("SECRET"))));
}

}  // namespace
}  // namespace stepscope::top
