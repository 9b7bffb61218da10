// What a file given to --catalog changes in the reports.
#include "tests/support/reports.h"

namespace stepscope::test {
namespace {

// The roofline of one call whose arguments are an output, activations and weights.
Json RooflineOfCall(const std::string& name, const std::string& catalog) {
  SmallTrace trace;
  trace
      .Host("cpu_op", name, 0, 10,
            {{"Input Dims", {{16, 1024}, {16, 4096}, {4096, 1024}}},
             {"Input type", {"c10::BFloat16", "c10::BFloat16", "c10::BFloat16"}}})
      .Launch("acme_kernel", 2, 10, 10);
  const TemporaryFolder folder;
  const Json metadata = Json::parse(R"({"deviceProperties": [{"id": 0, "name": "NVIDIA H100 80GB HBM3"}]})");
  return FirstTrace("explain", {folder.Write("trace.json", trace.Text(metadata)), "--catalog",
                                folder.Write("mine.toml", catalog)})["roofline"];
}

TEST(UserCatalog, AnOperatorGetsRooflineFigures) {
  for (const std::string name : {"acme::linear_out", "aten::mm"}) {
    EXPECT_THAT(RooflineOfCall(name, ""), IsEmpty()) << name;
    const Json entry =
        RooflineOfCall(name, "operator.'" + name + "' = { layout = 'gemm', activations = 1, weights = 2 }").at(0);
    EXPECT_EQ(entry["m"], 16);
    EXPECT_EQ(entry["n"], 1024);
    EXPECT_EQ(entry["k"], 4096);
    EXPECT_THAT(entry["tflops"], Near(13.42));
    EXPECT_THAT(entry["share_of_roof"], Near(0.2553));
  }
}

TEST(UserCatalog, ACollectivesTypeDecidesWhetherItIsSplit) {
  const SyntheticRun run({.layers = synth::Layers(2), .steps = synth::Steps(0, 3), .tensor = 2});
  const Json split = run.Explain()["ranks"]["ranks"].at(0);
  EXPECT_GT(split["transfer_ns"], 0);
  EXPECT_EQ(split["one_way_ns"], 0);

  // The rule is on the kernel's name, and a built-in one matches the operation's, which is tried first.
  const TemporaryFolder folder;
  const std::string file = folder.Write("mine.toml", "collective = [{ name = '^ncclDevKernel', type = 'one_way' }]");
  const Json whole = Report("explain", {run.path(), "--catalog", file})["ranks"]["ranks"].at(0);
  EXPECT_EQ(whole["transfer_ns"], 0);
  EXPECT_EQ(whole["one_way_ns"], split["collective_ns"]);
}

}  // namespace
}  // namespace stepscope::test
