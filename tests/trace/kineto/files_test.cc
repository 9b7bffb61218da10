// Whole files with known answers, and the meaning of single values.
#include <gmock/gmock.h>

#include "base/core/files.h"
#include "base/core/text.h"
#include "tests/support/paths.h"
#include "tests/support/synthetic.h"
#include "tests/trace/kineto/describe.h"
#include "tests/trace/kineto/document.h"
#include "trace/kineto/tokens.h"
#include "trace/model/intervals.h"

namespace stepscope::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

std::vector<std::vector<std::string>> RowsOf(const std::filesystem::path& table) {
  std::vector<std::vector<std::string>> rows;
  const std::string text = ReadFile(table);
  for (const std::string_view line : Split(text, '\n')) {
    const std::vector<std::string_view> cells = Split(line, '\t');
    if (cells.size() > 1) rows.emplace_back(cells.begin(), cells.end());
  }
  rows.erase(rows.begin());
  return rows;
}

synth::GpuTruth TotalsOf(const model::Trace& trace) {
  synth::GpuTruth totals{.events = std::ssize(trace.gpu)};
  model::Coverage busy;
  for (const model::GpuEvent& event : trace.gpu) {
    totals.total_ns += event.duration;
    busy.Add(event.start, event.end());
  }
  totals.busy_ns = busy.total();
  return totals;
}

TEST(OddTraces, GiveWhatIsExpectedInChunksOfAnySize) {
  const auto rows = RowsOf(SourcePath("tests/data/odd_traces/expected.tsv"));
  ASSERT_GT(rows.size(), 25);
  for (const std::vector<std::string>& row : rows) {
    const std::string path = SourcePath("tests/data/odd_traces/" + row[0]);
    for (const std::size_t chunk : {1, 61, 700, 1 << 16}) {
      SCOPED_TRACE(row[0] + " in chunks of " + std::to_string(chunk));
      const auto read = [&] {
        return kineto::ReadTraceFile(path, {.threads = chunk > 1 ? 2 : 1, .chunk_bytes = chunk});
      };
      if (row[1] == "2") {
        EXPECT_THAT(read, ThrowsMessage<kineto::NotATrace>(HasSubstr(row[0])));
        continue;
      }
      const model::Trace trace = read().front();
      EXPECT_EQ(TotalsOf(trace).events, std::stoll(row[2]));
      EXPECT_EQ(TotalsOf(trace).total_ns, std::stoll(row[3]));
      // The timeline, not the reader, notices launches without kernels.
      const std::string code = row.size() < 5 || row[4] == "gpu_events_missing" ? "" : row[4];
      EXPECT_EQ(WarningsOf(trace), code.empty() ? "" : code + " 1");
      EXPECT_EQ(trace.partial, code == "truncated");
    }
  }
}

TEST(PublicTraces, GiveTheirTotalsOnTheFastPath) {
  SKIP_WITHOUT_DATA();
  for (const std::vector<std::string>& row : RowsOf(DataPath("traces/expected.tsv"))) {
    SCOPED_TRACE(row[0]);
    const std::filesystem::path path = DataPath("traces/" + row[0]);
#ifndef NDEBUG
    if (std::filesystem::file_size(path) > 200'000) continue;  // Unoptimised, the large ones take minutes.
#endif
    kineto::ReadStatistics statistics;
    const model::Trace trace = std::move(kineto::ReadTraceFile(path, {.threads = 2}, &statistics).front());
    const synth::GpuTruth totals = TotalsOf(trace);
    EXPECT_EQ(totals.events, std::stoll(row[1]));
    EXPECT_EQ(totals.total_ns, std::stoll(row[2]));
    EXPECT_EQ(totals.busy_ns, std::stoll(row[3]));
    EXPECT_LE(statistics.slow_events, 1);
    EXPECT_EQ(WarningsOf(trace), "");
  }
}

TEST(GeneratedTraces, GiveTheirTotalsAndLinkEachKernel) {
  for (const synth::Vendor vendor : {synth::Vendor::kNvidia, synth::Vendor::kRocm}) {
    const synth::RankTrace rank = synth::Generate({.vendor = vendor, .layers = synth::Layers(2), .tensor = 2})[1];
    const model::Trace trace = ReadOne(rank.json, 4096, 3);
    EXPECT_EQ(TotalsOf(trace).total_ns, rank.truth.gpu.total_ns);
    EXPECT_EQ(TotalsOf(trace).busy_ns, rank.truth.gpu.busy_ns);
    EXPECT_EQ(trace.metadata.rank, 1);
    EXPECT_EQ(trace.metadata.vendor, vendor == synth::Vendor::kRocm ? "amd" : "nvidia");
    EXPECT_FALSE(trace.collectives.empty());
    for (const model::GpuEvent& event : trace.gpu) EXPECT_EQ(trace.calls.at(event.call).correlation, event.correlation);
  }
}

TEST(FuzzerFindings, ReadAlikeInChunksOfAnySize) {
  const auto read = [](const std::string& bytes, std::size_t chunk) -> std::string {
    try {
      return Describe(kineto::ReadTraceBytes(bytes, {.chunk_bytes = chunk}));
    } catch (const InputError&) {
      return "refused";
    }
  };
  for (const auto& file : std::filesystem::directory_iterator(SourcePath("tests/fuzz/crashes"))) {
    const std::string bytes = ReadFile(file.path());
    const std::string whole = read(bytes, 8192);
    for (std::size_t chunk = 1; chunk <= 400; chunk += 7) {
      ASSERT_EQ(Difference(read(bytes, chunk), whole), "") << file.path() << " in chunks of " << chunk;
    }
  }
}

TEST(MergedFile, IsSplitIntoRanksThatKeepTheirOwnLaunches) {
  const std::vector<synth::RankTrace> ranks =
      synth::Generate({.layers = synth::Layers(1), .steps = synth::Steps(1, 1), .tensor = 2});
  std::vector<std::string> events = {R"({"ph": "X", "cat": "cpu_op", "name": "x", "pid": 1, "ts": 1, "dur": 1})"};
  for (const synth::RankTrace& rank : ranks) {
    Node trace = ParseNode(rank.json);
    for (Node& event : trace["traceEvents"].children) {
      const std::string pid(kineto::Unquoted(event["pid"].token));
      event["pid"].token = "\"[TP0" + std::to_string(rank.rank) + "] " + pid + '"';
      events.push_back(Write(event));
    }
  }
  const std::vector<model::Trace> traces = kineto::ReadTraceBytes(Wrapped(events), {.threads = 2, .chunk_bytes = 5000});
  ASSERT_EQ(traces.size(), 2);
  for (const int rank : {0, 1}) {
    EXPECT_EQ(traces[rank].metadata.rank_label, "TP0" + std::to_string(rank));
    EXPECT_EQ(Difference(DescribeEvents(traces[rank]), DescribeEvents(ReadOne(ranks[rank].json))), "");
  }
  EXPECT_EQ(WarningsOf(traces[0]), "skipped_events 1");
}

TEST(Names, AListIsCompactedButANameThatLooksLikeOneIsNot) {
  const model::Trace trace = ReadOne(Wrapped({R"({"ph": "X", "cat": "cpu_op", "name": "[[1, 2], []]", "pid": 1, "ts": 1,
      "dur": 1, "args": {"Input Dims": [[1, 2], []], "Input type": [ "a \u003cb\/", "\"" ]}})"}));
  const model::Operator& op = trace.threads.at(0).operators.at(0);
  EXPECT_EQ(trace[op.name], "[[1, 2], []]");
  EXPECT_EQ(trace[op.inputs.dims], "[[1,2],[]]");
  EXPECT_EQ(trace[op.inputs.types], R"(["a <b/","\""])");
}

TEST(Names, OnlyAFramesAddressIsDropped) {
  const auto frame = [](const std::string& name) {
    const model::Trace trace = ReadOne(
        Wrapped({R"({"ph": "X", "cat": "python_function", "pid": 1, "ts": 1, "dur": 1, "name": ")" + name + "\"}"}));
    return std::string(trace[trace.threads.at(0).frames.at(0).name]);
  };
  EXPECT_EQ(frame("<built-in method dim of Tensor object at 0x7ed7a027b740>"),
            "<built-in method dim of Tensor object>");
  EXPECT_EQ(frame("\\u003cT object at 0x1f\\u003e"), "<T object>");
  EXPECT_EQ(frame("stopped at 0x"), "stopped at 0x");
  EXPECT_EQ(frame("\\ud83d\\ude00"), "\xf0\x9f\x98\x80");
}

// The parsers need readable bytes after a token, as a chunk provides.
Nanos Parsed(std::string_view token) {
  const std::string padded = std::string(token) + "99999999";
  return kineto::ParseMicroseconds(std::string_view(padded).substr(0, token.size()));
}

TEST(Times, AreExactAtEveryLength) {
  const std::string digits = "1712195495519689";
  for (std::size_t size = 1; size <= digits.size(); ++size) {
    const std::string token = digits.substr(0, size) + ".047";
    EXPECT_EQ(Parsed(token), std::stoll(digits.substr(0, size) + "047"));
    for (std::size_t at = 0; at < token.size(); ++at) {
      for (const char wrong : {'/', ':', 'x', '\xb5'}) {
        EXPECT_EQ(Parsed(std::string(token).replace(at, 1, 1, wrong)), kineto::kNoTime) << token << ' ' << at;
      }
    }
  }
}

TEST(Times, ComeInAnySpelling) {
  EXPECT_EQ(Parsed("1.712195495519689047e+15"), 1712195495519689047);
  EXPECT_EQ(Parsed("\"12.5\""), 12500);
  EXPECT_EQ(Parsed("0.0404999"), 40);
  EXPECT_EQ(Parsed("0.0399999"), 40);
  EXPECT_EQ(Parsed("-1"), -1000);
  for (const char* token : {"", "inf", "NaN", "1e400", "9999999999999999.999", "1.2.3"}) {
    EXPECT_EQ(Parsed(token), kineto::kNoTime) << token;
  }
}

TEST(Ids, AreExactAtEveryLength) {
  const std::string digits = "907182635445362718";
  std::vector<std::string> events;
  events.reserve(digits.size());
  for (std::size_t size = 1; size <= digits.size(); ++size) {
    events.push_back(R"({"ph":"X","cat":"kernel","name":"k","pid":0,"tid":7,"ts":5,"dur":1,"args":{"correlation":)" +
                     digits.substr(0, size) + "}}");
  }
  const model::Trace trace = ReadOne(Wrapped(events));
  ASSERT_EQ(trace.gpu.size(), digits.size());
  for (std::size_t size = 1; size <= digits.size(); ++size) {
    EXPECT_EQ(trace.gpu[size - 1].correlation, std::stoll(digits.substr(0, size)));
  }
  for (std::size_t at = 0; at < 16; ++at) {
    EXPECT_LT(kineto::ParseFewDigits(digits.substr(0, 16).replace(at, 1, ".")), 0) << at;
  }
}

TEST(Ids, ComeInAnySpelling) {
  for (const char* token : {"70", "70.0", "7e1", "70.00", "\"70\"", "\"stream 70\""}) {
    EXPECT_EQ(kineto::ParseId(token), 70) << token;
  }
  EXPECT_NE(kineto::ParseId("18446744073709551615"), kineto::ParseId("18446744073709551614"));
  EXPECT_FALSE(kineto::ParseId("7.5"));
}

}  // namespace
}  // namespace stepscope::test
