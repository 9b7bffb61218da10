#include <set>

#include "tests/report/fixture.h"

namespace stepscope::exporter {
namespace {

class PageData : public ExportTest {
 protected:
  static Json DataOf(const std::string& run) {
    const std::string page = test::RunStepscope({"triage", run, "--format", "html", "-o", "/dev/stdout"}).out;
    const std::size_t start = page.find('{', page.find("id=\"data\""));
    return Json::parse(page.substr(start, page.find("</script>", start) - start));
  }
};

TEST_F(PageData, EachServersTimelineHasItsOwnStraggler) {
  // The timeline has room for eight ranks, so rank 9 has a track only if it is known as the straggler.
  for (const auto& [role, straggler] : {std::pair<std::string, int>("decode", 1), {"prefill", 9}}) {
    WriteRun({.stacks = false,
              .layers = synth::Layers(2),
              .steps = synth::Steps(0, 3),
              .tensor = straggler + 1,
              .stragglers = {{.rank = straggler}}},
             "run/" + role);
    folder_.Write("run/" + role + "/server_args.json", Json{{"disaggregation_mode", role}}.dump());
  }
  const Json data = DataOf(Path("run"));
  std::map<int, std::set<int>> ranks_of_server;
  for (const Json& view : data["detail"]["views"]) {
    for (const Json& track : view["tracks"]) {
      const Json& trace = data["traces"][track["trace"].get<std::size_t>()];
      ranks_of_server[trace["server"].get<int>()].insert(trace["rank"].get<int>());
    }
  }
  EXPECT_THAT(ranks_of_server[0], testing::ElementsAre(0, 1));
  EXPECT_THAT(ranks_of_server[1], testing::ElementsAre(0, 1, 2, 3, 4, 5, 6, 9));
}

}  // namespace
}  // namespace stepscope::exporter
