#include <filesystem>

#include "base/core/files.h"
#include "base/core/text.h"
#include "base/io/gzip.h"
#include "tests/support/reports.h"

namespace stepscope::test {
namespace {

std::string OneKernel(int rank, int world_size, const char* marker = "step[DECODE bs=1]") {
  return SmallTrace()
      .Range(marker, 0, 20)
      .Launch("gemm", 1, 10, 10 + rank)
      .Text({{"distributedInfo", {{"rank", rank}, {"world_size", world_size}}}});
}

std::vector<std::string> FileNames(const Json& report) {
  std::vector<std::string> names = Each(report["traces"], "path");
  for (std::string& name : names) name = std::filesystem::path(name).filename();
  return names;
}

std::string MergedText(int ranks) {
  Json events = Json::array();
  for (int rank = 0; rank < ranks; ++rank) {
    const Json trace = Json::parse(OneKernel(rank, ranks));
    for (Json event : trace["traceEvents"]) {
      event["pid"] = fmt::format("[TP{:02}] 1", rank);
      events.push_back(event);
    }
  }
  return Json{{"distributedInfo", {{"rank", 0}, {"world_size", ranks}}}, {"traceEvents", events}}.dump();
}

TEST(Folders, GiveEveryRankAndStageOfTheNewestRunAndNothingElse) {
  const TemporaryFolder folder;
  for (const int rank : {0, 1}) {
    folder.Write(fmt::format("1770000099.5-TP-{}-EXTEND.trace.json.gz", rank),
                 io::Gzip(OneKernel(rank, 2, "step[EXTEND bs=1 toks=4]")));
    folder.Write(fmt::format("1770000099.5-TP-{}-DECODE.trace.json.gz", rank), io::Gzip(OneKernel(rank, 2)));
    folder.Write(fmt::format("1770000000.5-TP-{}.trace.json.gz", rank), io::Gzip(OneKernel(rank, 2)));
  }
  folder.Write("merged-1770000099.5.trace.json.gz", MergedText(2));
  folder.Write("host_1.async_llm.1770000099000000000.pt.trace.json", SmallTrace().Frame("a.py(1): f", 0, 1).Text());
  folder.Write("profiler_out_0.txt", "a table");
  folder.Write("results.json", "[1, 2]");
  folder.Write("server_args.json", R"({"model_path": "org/model", "request_rate": Infinity, "api_key": "hush-hush"})");
  const Json report = Report("triage", {folder.path()});
  EXPECT_THAT(FileNames(report),
              testing::AllOf(testing::SizeIs(4), testing::Each(testing::StartsWith("1770000099.5-TP-"))));
  EXPECT_THAT(Each<int>(report["traces"], "rank"), ElementsAre(0, 0, 1, 1));
  EXPECT_THAT(Each(report["warnings"], "code"), ElementsAre("several_runs"));
  EXPECT_EQ(report["model"], "org/model");
  EXPECT_THAT(report.dump(), Not(HasSubstr("hush-hush")));
}

TEST(Folders, RanksThatStampTheirOwnNamesAreGroupedByTime) {
  const TemporaryFolder folder;
  for (const int capture : {0, 40}) {
    for (const int rank : {0, 1}) {
      folder.Write(fmt::format("rank{}.17700000{:02}000000000.pt.trace.json", rank, capture + rank),
                   OneKernel(rank, 2));
    }
  }
  EXPECT_THAT(FileNames(Report("triage", {folder.path()})),
              ElementsAre(HasSubstr("rank0.1770000040"), HasSubstr("rank1.1770000041")));
}

TEST(Folders, NamesThatSayNothingAreToldApartByContent) {
  const TemporaryFolder folder;
  folder.Write("ranks/a.json", OneKernel(0, 2));
  folder.Write("ranks/b.json", OneKernel(1, 2));
  folder.Write("runs/a.json", OneKernel(0, 1));
  folder.Write("runs/b.json", OneKernel(0, 1));
  EXPECT_EQ(Report("triage", {folder.path() / "ranks"})["traces"].size(), 2);
  const Json runs = Report("triage", {folder.path() / "runs"});
  EXPECT_EQ(runs["traces"].size(), 1);
  EXPECT_THAT(Each(runs["warnings"], "code"), ElementsAre("several_runs"));
}

TEST(Folders, PrefillAndDecodeFoldersAreOneRun) {
  const TemporaryFolder folder;
  folder.Write("prefill/1770000001.5-TP-0.trace.json", OneKernel(0, 1, "step[EXTEND bs=1 toks=4]"));
  folder.Write("decode/1770000009.5-TP-0.trace.json", OneKernel(0, 1));
  const Json report = Report("triage", {folder.path()});
  EXPECT_EQ(report["traces"].size(), 2);
  EXPECT_THAT(report["warnings"], IsEmpty());
}

TEST(Folders, AMergedFileAloneIsSplitIntoItsRanks) {
  const TemporaryFolder folder;
  folder.Write("merged-1770000099.5.trace.json", MergedText(3));
  const Json traces = Report("triage", {folder.path()})["traces"];
  EXPECT_THAT(Each<int>(traces, "rank"), ElementsAre(0, 1, 2));
  EXPECT_EQ(traces[2]["gpu"]["total_ns"], 12'000);
}

TEST(Folders, ReplicasThatEachCountFromZeroGetRanksOfTheirOwn) {
  const TemporaryFolder folder;
  for (const int replica : {0, 1}) folder.Write(fmt::format("17.5-TP-0-DP-{}.trace.json", replica), OneKernel(0, 1));
  EXPECT_THAT(Each<int>(Report("triage", {folder.path()})["traces"], "rank"), ElementsAre(0, 1));
}

TEST(Folders, AnUnusableRankIsNamedAndTheRestReported) {
  const TemporaryFolder folder;
  folder.Write("17.5-TP-0.trace.json", OneKernel(0, 3));
  folder.Write("17.5-TP-1.trace.json", "");
  const Json report = Report("triage", {folder.path()});
  EXPECT_THAT(Each(report["warnings"], "code"), ElementsAre("unreadable_file", "missing_ranks"));
  EXPECT_THAT(report["missing_ranks"], ElementsAre(1, 2));
  EXPECT_EQ(RunStepscope({"triage", folder.path(), "--strict"}).status, 2);
}

// Writes a generated server's traces, model config and server_args.json, with `settings` added to the last.
void WriteServer(const std::filesystem::path& folder, synth::Options options, const Json& settings) {
  options.model_config = true;
  std::filesystem::create_directories(folder);
  synth::WriteRun(options, folder);
  Json arguments = Json::parse(ReadFile(folder / "server_args.json"));
  arguments.update(settings);
  WriteFileAtomically(folder / "server_args.json", arguments.dump());
}

// The server's entries of a report, without the fields that depend on what else is in the run.
Json EntriesOf(Json entries, const std::string& server) {
  entries = Where(entries, "server", '"' + server + '"');
  for (Json& entry : entries) {
    for (const char* key : {"server", "trace", "title"}) entry.erase(key);
  }
  return entries;
}

// Each server must get exactly the figures and the advice that it gets when its folder is read alone.
void ExpectSameAsAlone(const std::filesystem::path& parent, const std::vector<std::string>& names) {
  for (const char* command : {"triage", "explain"}) {
    const Json all = Report(command, {parent});
    ASSERT_EQ(Each(all["servers"], "name"), names);
    for (std::size_t i = 0; i < names.size(); ++i) {
      const Json alone = Report(command, {parent / names[i]});
      EXPECT_EQ(EntriesOf(all["traces"], names[i]), EntriesOf(alone["traces"], "server"));
      for (const char* key : {"model", "role", "missing_ranks"})
        EXPECT_EQ(all["servers"][i][key], alone["servers"][0][key]);
      if (all.contains("findings")) {
        EXPECT_EQ(EntriesOf(all["findings"], names[i]), EntriesOf(alone["findings"], "server"));
        EXPECT_TRUE(alone["traces"][0]["stages"][0]["floor_ns"].is_number());
      } else if (!alone["ranks"].is_null()) {
        EXPECT_EQ(all["servers"][i]["ranks"]["stages"], alone["ranks"]["stages"]);
      }
    }
  }
}

TEST(Servers, PrefillAndDecodeServersKeepTheirOwnSettings) {
  const TemporaryFolder folder;
  WriteServer(folder.path() / "prefill", {.layers = synth::Layers(2), .steps = synth::Steps(3, 0), .tensor = 2},
              {{"disaggregation_mode", "prefill"}});
  WriteServer(folder.path() / "decode", {.layers = synth::Layers(2), .steps = synth::Steps(0, 4), .run_ahead = false},
              {{"disaggregation_mode", "decode"}});
  ExpectSameAsAlone(folder.path(), {"decode", "prefill"});
  const Json report = Report("triage", {folder.path()});
  EXPECT_THAT(Each(report["servers"], "role"), ElementsAre("decode", "prefill"));
  EXPECT_EQ(report["model"], "synthetic/Qwen3-like");
  EXPECT_THAT(report["warnings"], IsEmpty());
  EXPECT_THAT(Each(report["findings"], "title"), Contains(testing::EndsWith(" on server decode")));
}

TEST(Servers, ReplicasAreNeverComparedAndEachIsCheckedForMissingRanks) {
  const TemporaryFolder folder;
  const synth::Options options{.layers = synth::Layers(2), .steps = synth::Steps(0, 4), .tensor = 2};
  // Replicas in containers report the same port.
  for (const char* name : {"a", "b"}) WriteServer(folder.path() / name, options, {{"port", 30000}});
  std::filesystem::remove(Report("triage", {folder.path() / "a"})["traces"][0]["path"].get<std::string>());
  ExpectSameAsAlone(folder.path(), {"a", "b"});
  const Json report = Report("explain", {folder.path()});
  EXPECT_THAT(report["servers"][0]["missing_ranks"], ElementsAre(0));
  EXPECT_TRUE(report["servers"][0]["ranks"].is_null());
  EXPECT_THAT(Each(report["warnings"], "message"), ElementsAre(testing::StartsWith("Server a: of 2 ranks")));
}

TEST(Servers, AConfigOrBenchmarkIsNotAppliedToAnotherModel) {
  const TemporaryFolder folder;
  WriteServer(folder.path() / "large", {.layers = synth::Layers(4)}, Json::object());
  WriteServer(folder.path() / "small", {.layers = synth::Layers(2)}, Json::object());
  ExpectSameAsAlone(folder.path(), {"large", "small"});
  const std::string result = folder.Write(
      "result.json", R"({"schema": "stepscope.unprofiled/1", "input_tokens": 9, "output_tokens": 9, "prefill_ns": 9})");
  const Json report = Report(
      "triage", {folder.path(), "--benchmark", result, "--model-config", folder.path() / "large/synthetic/Qwen3-like"});
  EXPECT_EQ(report["traces"], Report("triage", {folder.path()})["traces"]);
  EXPECT_THAT(Each(report["notes"], "message"), Contains(HasSubstr("Server small: --benchmark was not used")));
}

TEST(Servers, SiblingFoldersOfTwoEnginesAreTwoServers) {
  const TemporaryFolder folder;
  WriteServer(folder.path() / "prefill", {.layers = synth::Layers(2)}, Json::object());
  WriteServer(folder.path() / "decode", {.engine = synth::Engine::kVllm, .layers = synth::Layers(2)}, Json::object());
  std::filesystem::copy(folder.path() / "prefill/server_args.json", folder.path() / "decode",
                        std::filesystem::copy_options::overwrite_existing);
  EXPECT_THAT(Each(Report("triage", {folder.path()})["servers"], "name"), ElementsAre("decode", "prefill"));
}

TEST(Servers, TracesInASubfolderBelongToTheSettingsAboveThem) {
  const TemporaryFolder folder;
  for (const std::string name : {"a", "b"}) {
    folder.Write(name + "/traces/17.5-TP-0.trace.json", OneKernel(0, 1));
    folder.Write(name + "/server_args.json", Json{{"model_path", name}}.dump());
  }
  const Json report = Report("triage", {folder.path()});
  EXPECT_THAT(Each(report["servers"], "model"), ElementsAre("a", "b"));
  EXPECT_THAT(report["warnings"], IsEmpty());
  EXPECT_EQ(Report("triage", {folder.path() / "a/"})["model"], "a");
}

TEST(Servers, FoldersThatAreNamedSeparatelyAreOneServerOnlyIfTheyFitTogether) {
  const TemporaryFolder folder;
  const std::filesystem::path a = folder.path() / "a", b = folder.path() / "b";
  for (const auto& path : {a, b})
    synth::WriteRun({.layers = synth::Layers(2), .run_ahead = false, .server_args = false}, path);
  const Json both = Report("triage", {b, a});
  EXPECT_THAT(Each(both["servers"], "name"), ElementsAre("a", "b"));
  EXPECT_THAT(EntriesOf(both["findings"], "a"), Not(IsEmpty()));
  EXPECT_EQ(EntriesOf(both["findings"], "a"), EntriesOf(Report("triage", {a})["findings"], "server"));

  const std::string first = folder.Write("first/t.json", OneKernel(0, 2));
  const auto servers_with = [&](const std::string& text) {
    return Report("triage", {first, folder.Write("second/t.json", text)})["servers"].size();
  };
  EXPECT_EQ(servers_with(OneKernel(0, 2)), 2);
  EXPECT_EQ(servers_with(OneKernel(1, 4)), 2);
  EXPECT_EQ(servers_with(OneKernel(1, 2)), 1);
  EXPECT_EQ(servers_with(OneKernel(0, 2, "step[EXTEND bs=1 toks=4]")), 1);
}

TEST(Servers, SettingsMayBeSavedAsUtf16) {
  const TemporaryFolder folder;
  folder.Write("17.5-TP-0.trace.json", OneKernel(0, 1));
  std::string text = "\xff\xfe";
  for (const char c : std::string_view(R"({"model_path": "m"})")) text += {c, '\0'};
  folder.Write("server_args.json", text);
  EXPECT_EQ(Report("triage", {folder.path()})["model"], "m");
}

TEST(Servers, NoneIsLeftOutWithoutAWarning) {
  const TemporaryFolder folder;
  for (const std::string name : {"day/a/time", "too/deep/to/find"}) {
    folder.Write(name + "/decode/17.5-TP-0.trace.json", OneKernel(0, 1));
    folder.Write(name + "/server_args.json", "{}");
  }
  folder.Write("failed/server_args.json", "{}");
  for (const char* name : {"packed.zip", "day.zip"}) folder.Write(name, "PK\3\4" + std::string(600, 'x'));
  const Json report = Report("triage", {folder.path()});
  EXPECT_THAT(Each(report["traces"], "path"), ElementsAre(HasSubstr("day/a/time/decode")));
  EXPECT_THAT(Each(report["warnings"], "message"),
              ElementsAre(HasSubstr("find lies too deep"), HasSubstr("packed.zip was not opened"),
                          HasSubstr("failed has a server_args.json but no trace")));
}

TEST(Servers, TheNodesOfOneServerStayTogether) {
  const TemporaryFolder folder;
  for (const int node : {0, 1}) {
    folder.Write(fmt::format("node{0}/17.5-TP-{0}.trace.json", node), OneKernel(node, 2));
    folder.Write(fmt::format("node{}/server_args.json", node),
                 Json{{"model_path", "m"}, {"nnodes", 2}, {"node_rank", node}, {"port", 30000 + node}}.dump());
  }
  const Json report = Report("triage", {folder.path()});
  EXPECT_THAT(Each(report["servers"], "model"), ElementsAre("m"));
  EXPECT_THAT(Each<int>(report["traces"], "rank"), ElementsAre(0, 1));
  EXPECT_THAT(report["warnings"], IsEmpty());
}

TEST(Servers, RolesComeFromSettingsOrFromSeeingBothStages) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"kv_transfer_config": {"kv_role": "kv_consumer"}})", "decode"},
      {R"({"kv_transfer_config": {"kv_role": "kv_both"}})", ""},
      {"{}", "unified"}};
  for (const auto& [settings, role] : cases) {
    const TemporaryFolder folder;
    folder.Write("17.5-TP-0-EXTEND.trace.json", OneKernel(0, 1, "step[EXTEND bs=1 toks=4]"));
    folder.Write("17.5-TP-0-DECODE.trace.json", OneKernel(0, 1));
    folder.Write("server_args.json", settings);
    EXPECT_THAT(Each(Report("triage", {folder.path()})["servers"], "role"), ElementsAre(role)) << settings;
  }
}

// Writes what `profile` leaves after a sweep of two loads.
void WriteSweep(const TemporaryFolder& folder, const std::string& name, const char* url, int time) {
  Json captures;
  for (const int load : {1, 8}) {
    const std::string place = fmt::format("concurrency-{}", load);
    const std::string trace = fmt::format("{}/{}.5-TP-0.trace.json", place, 1770000000 + time + load);
    folder.Write(name + "/" + trace, OneKernel(0, 1));
    captures.push_back({{"folder", place}, {"traces", Json::array({trace})}});
  }
  folder.Write(name + "/server_args.json", R"({"model_path": "m"})");
  folder.Write(name + "/manifest.json",
               Json{{"schema", "stepscope.manifest/1"}, {"server", {{"url", url}, {"captures", captures}}}}.dump());
}

TEST(Manifest, RenamingAProfilesFoldersChangesNothing) {
  const TemporaryFolder folder;
  WriteSweep(folder, "run", "http://127.0.0.1:1", 0);
  const std::string before = Report("triage", {folder.path() / "run"}).dump();
  std::filesystem::rename(folder.path() / "run", folder.path() / "decode");
  for (const std::string load : {"1", "8"})
    std::filesystem::rename(folder.path() / "decode" / ("concurrency-" + load),
                            folder.path() / "decode" / ("c" + load));
  const Json after = Report("triage", {folder.path() / "decode"});
  EXPECT_EQ(Replaced(after.dump(), "/decode/c", "/run/concurrency-"), before);
  EXPECT_EQ(after["traces"].size(), 2);
  EXPECT_EQ(after["model"], "m");
  EXPECT_THAT(RunStepscope({"triage", folder.path() / "decode"}).out, HasSubstr("at concurrency 8"));
}

TEST(Manifest, OnlyTheNewestProfileOfEachServerIsRead) {
  const TemporaryFolder folder;
  WriteSweep(folder, "a-new", "http://127.0.0.1:1", 100);
  WriteSweep(folder, "a-old", "http://127.0.0.1:1", 0);
  WriteSweep(folder, "b", "http://127.0.0.1:2", 50);
  const Json report = Report("triage", {folder.path()});
  EXPECT_THAT(Each(report["traces"], "server"), ElementsAre("a-new", "a-new", "b", "b"));
  EXPECT_THAT(Each(report["warnings"], "message"), ElementsAre(HasSubstr("a-old")));
}

TEST(Manifest, BothStagesAreReadIfTheirTracesWereMovedTogether) {
  const TemporaryFolder folder;
  folder.Write("17.5-TP-0.trace.json", OneKernel(0, 1, "step[EXTEND bs=1 toks=4]"));
  folder.Write("18.5-TP-0.trace.json", OneKernel(0, 1));
  folder.Write("manifest.json", R"({"schema": "stepscope.manifest/1", "server": {"captures": [
      {"folder": "prefill", "traces": ["prefill/17.5-TP-0.trace.json"]},
      {"folder": "decode", "traces": ["decode/18.5-TP-0.trace.json"]}]}})");
  EXPECT_EQ(Report("triage", {folder.path()})["traces"].size(), 2);
}

TEST(Manifest, OneThatIsCutShortIsReported) {
  const TemporaryFolder folder;
  WriteSweep(folder, "run", "", 0);
  folder.Write("run/manifest.json", R"({"schema": "steps)");
  EXPECT_THAT(Each(Report("triage", {folder.path()})["warnings"], "message"),
              ElementsAre(HasSubstr("manifest.json is not a JSON object")));
}

TEST(Manifest, ADamagedOneIsIgnored) {
  for (const char* text :
       {"{", "[]", R"({"schema": "stepscope.manifest/1", "server": {"captures": [{"traces": [1, "", "/"]}, 2]}})"}) {
    const TemporaryFolder folder;
    WriteSweep(folder, "run", "", 0);
    folder.Write("run/manifest.json", text);
    EXPECT_EQ(Report("triage", {folder.path() / "run"})["traces"].size(), 2) << text;
  }
}

TEST(Engine, ComesFromTheFileNameOnlyWhereContentIsSilent) {
  const TemporaryFolder folder;
  const std::string silent = SmallTrace().Launch("gemm", 1, 10, 10).Text();
  const Json named = FirstTrace("triage", {folder.Write("20260101-120000-TP0-DECODE.trace.json", silent)});
  EXPECT_EQ(named["engine"], "tokenspeed");
  EXPECT_EQ(named["stages"][0]["stage"], "decode");
  const std::string marked = folder.Write("20260101-120000-TP0-EXTEND.trace.json", OneKernel(0, 1));
  EXPECT_EQ(FirstTrace("triage", {marked})["engine"], "sglang");
  EXPECT_EQ(FirstTrace("triage", {marked})["stages"][0]["stage"], "decode");
  EXPECT_EQ(FirstTrace("triage", {marked, "--framework", "vllm"})["engine"], "vllm");
  EXPECT_TRUE(FirstTrace("triage", {folder.Write("sglang_decode/x.json", silent)})["engine"].is_null());
}

TEST(Command, OddTracesGiveTheExpectedStatusTotalsAndWarning) {
  const std::string table = ReadFile(SourcePath("tests/data/odd_traces/expected.tsv"));
  for (const std::string_view line : Split(table, '\n')) {
    const std::vector<std::string_view> cells = Split(line, '\t');
    if (cells.size() < 5 || cells[0] == "file") continue;
    const std::string path = SourcePath("tests/data/odd_traces") / cells[0];
    const Outcome outcome = RunStepscope({"triage", path, "--format", "json"});
    ASSERT_EQ(std::to_string(outcome.status), cells[1]) << line;
    if (outcome.status != 0) {
      EXPECT_THAT(outcome.err, HasSubstr(path));
      continue;
    }
    const Json report = Json::parse(outcome.out);
    EXPECT_EQ(report["traces"][0]["gpu"]["events"].dump(), cells[2]) << line;
    EXPECT_EQ(report["traces"][0]["gpu"]["total_ns"].dump(), cells[3]) << line;
    if (cells[4].empty()) continue;
    EXPECT_THAT(Each(report["warnings"], "code"), Contains(cells[4])) << line;
    EXPECT_EQ(RunStepscope({"triage", path, "--strict"}).status, 2) << line;
  }
}

TEST(Command, TheFilesBesideAWorkersTracePointToIt) {
  const TemporaryFolder folder;
  const std::string table = folder.Write("profiler_out_0.txt", "------  ----------  \n  Name  Self CPU %  \n------\n");
  EXPECT_THAT(RunStepscope({"triage", table}).err, HasSubstr("summary table"));
  const std::string frontend =
      folder.Write("host_1.async_llm.1770000099000000000.pt.trace.json", SmallTrace().Frame("a.py(1): f", 0, 1).Text());
  EXPECT_THAT(RunStepscope({"triage", frontend}).err, HasSubstr("Pass a worker's trace"));
}

TEST(Command, ReadsStandardInputAndNeverOverwritesATrace) {
  const TemporaryFolder folder;
  const std::string text = io::Gzip(OneKernel(0, 1));
  const std::string path = folder.Write("trace.json.gz", text);
  EXPECT_THAT(RunStepscope({"triage", "-"}, path).out, HasSubstr("gemm"));
  EXPECT_EQ(RunStepscope({"triage", folder.path(), "-o", path}).status, 2);
  EXPECT_EQ(ReadFile(path), text);
}

TEST(Command, BadUsageExitsWithTwoAndARemedy) {
  const TemporaryFolder folder;
  const std::string path = folder.Write("sub/trace.json", OneKernel(0, 1));
  std::filesystem::create_directory(folder.path() / "empty");
  const std::pair<std::vector<std::string>, const char*> cases[] = {
      {{"triage"}, "no trace was given"},
      {{"triage", folder.path() / "absent"}, "does not exist"},
      {{"triage", folder.path() / "empty"}, "holds no trace"},
      {{"triage", path, "--rank", "4"}, "no trace of rank 4"},
      {{"triage", path, "--framework", "x"}, "Use auto"},
      {{"explain", path, "--only", "x"}, "roofline"}};
  for (const auto& [arguments, message] : cases) {
    const Outcome outcome = RunStepscope(arguments);
    EXPECT_EQ(outcome.status, 2) << message;
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
}

TEST(Command, SmallRowsAreHiddenAndLimitsApply) {
  const TemporaryFolder folder;
  const std::string path = folder.Write(
      "t.json", SmallTrace().Launch("big", 0, 10, 900).Launch("mid", 5, 910, 99).Launch("tiny", 9, 1009, 1).Text());
  const auto names = [&](const char* flag, const char* value) {
    const Json report = Json::parse(RunStepscope({"triage", "--input", path, "--format", "json", flag, value}).out);
    return Each(report["traces"][0]["stages"][0]["kernels"], "name");
  };
  EXPECT_THAT(names("--kernel-table-limit", "0"), ElementsAre("big", "mid"));
  EXPECT_THAT(names("--kernel-table-limit", "1"), ElementsAre("big"));
  EXPECT_THAT(names("--min-share", "0"), ElementsAre("big", "mid", "tiny"));
}

TEST(Command, ATracesNamesCannotSteerTheTerminal) {
  const TemporaryFolder folder;
  const std::string path =
      folder.Write("t.json", SmallTrace().Range("\x1b]0;x\a", 0, 9).Launch("k\x1b[2J", 0, 10, 900).Text());
  for (const char* command : {"triage", "explain"}) {
    const Outcome outcome = RunStepscope({command, path});
    EXPECT_THAT(outcome.out, testing::AllOf(HasSubstr("GPU busy"), Not(HasSubstr("\x1b"))));
  }
}

}  // namespace
}  // namespace stepscope::test
