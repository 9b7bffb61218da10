#include "report/sections/server_facts.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/core/text.h"
#include "diagnosis/deployment/main_settings.h"
#include "diagnosis/rules/describe.h"
#include "diagnosis/rules/wording.h"
#include "report/sections/server_figures.h"
#include "report/sections/server_times.h"

namespace stepscope::sections {
namespace {

using servers::Source;

// Collects the phrases of one line.
class Phrases {
 public:
  void Add(std::string phrase) {
    if (!phrase.empty()) phrases_.push_back(std::move(phrase));
  }
  // Each of these does nothing if the value is not known. The pattern has "{}" in its place.
  void AddCount(const char* pattern, const std::optional<std::int64_t>& count) {
    if (count) AddText(pattern, std::to_string(*count));
  }
  void AddShare(const char* pattern, const std::optional<double>& share) {
    if (share) AddText(pattern, FormatShare(*share));
  }
  void AddTime(const char* pattern, const std::optional<Nanos>& time) {
    if (time) AddText(pattern, rules::FormatSeconds(Share(*time, kSecond)));
  }
  std::string Joined() const { return Join(phrases_, ", "); }

 private:
  void AddText(const char* pattern, const std::string& value) { Add(Replaced(pattern, "{}", value)); }

  std::vector<std::string> phrases_;
};

std::string DescribeSources(const servers::Evidence& evidence, Source::Kind kind) {
  constexpr std::size_t kMaxNamed = 3;
  std::vector<std::string> paths;
  for (const Source& source : evidence.sources) {
    if (source.kind == kind) paths.push_back(source.path == "-" ? "standard input" : source.path);
  }
  if (paths.empty()) return "";
  const std::string names = paths.size() > kMaxNamed
                                ? fmt::format("{} files, from {} to {}", paths.size(), paths.front(), paths.back())
                                : Join(paths, ", ");
  return names + (evidence.synthetic ? " (synthetic: its figures are simulated)" : "");
}

std::string DescribeEngine(const deployment::Server& server) {
  if (server.engine == nullptr) return "";
  return server.engine->name + (server.version.empty() ? "" : " " + server.version);
}

std::string DescribeMainSettings(const deployment::Server& server) {
  constexpr std::size_t kMaxValueWidth = 60;
  Phrases line;
  for (const auto& [key, value] : deployment::MainSettings(server))
    line.Add(key + "=" + Shorten(ValidUtf8(value), kMaxValueWidth));
  return line.Joined();
}

std::string DescribeLimits(const deployment::Limits& limits) {
  Phrases line;
  line.AddCount("running requests {}", limits.max_running);
  line.AddCount("KV cache {} tokens", limits.kv_tokens);
  line.AddCount("prefill {} tokens a step", limits.prefill_tokens);
  line.AddCount("context {} tokens", limits.context);
  line.AddCount(limits.max_graph_batch == 0 ? "no decode graphs" : "graphs up to batch {}", limits.max_graph_batch);
  std::string text = line.Joined();
  if (text.empty() || limits.schedulers == 1) return text;
  return fmt::format("{}, on each of {} data-parallel ranks", text, limits.schedulers);
}

std::string DescribeTimeCovered(const servers::Evidence& evidence, const StretchFigures& figures) {
  const ServerClock clock(evidence);
  Phrases line;
  line.Add(clock.FormatRange());
  if (figures.busy > 0) line.AddTime("{} of it with requests", figures.busy);
  if (evidence.start_count > 0) line.Add(FormatCount(evidence.start_count, "start"));
  if (evidence.crash_count > 0)
    line.Add(evidence.crash_count == 1 ? "1 crash" : fmt::format("{} crashes", evidence.crash_count));
  return line.Joined();
}

std::string DescribeTokens(const StretchFigures& figures, bool with_offloading) {
  Phrases line;
  line.AddCount("output tokens {}", figures.output_tokens);
  if (figures.hit_rate) {
    line.Add(fmt::format("prefix hit rate {}{}{}", FormatShare(*figures.hit_rate),
                         figures.cached_tokens ? "" : " at the end",
                         with_offloading ? " (with offloaded memory)" : ""));
  }
  line.AddCount("preemptions {}", figures.preemptions);
  if (figures.accept_length) line.Add(fmt::format("accept length {:.2f}", *figures.accept_length));
  return line.Joined();
}

std::string DescribePeaks(const StretchFigures& figures) {
  Phrases line;
  line.AddCount("{} running", figures.peak_running);
  line.AddCount("{} waiting", figures.peak_waiting);
  line.AddShare("KV cache {} full", figures.peak_kv_usage);
  return line.Joined();
}

std::string DescribeFirstToken(const StretchFigures& figures) {
  if (!figures.first_token) return "";
  Phrases parts;
  parts.AddTime("queue {}", figures.queue);
  parts.AddTime("prefill {}", figures.prefill);
  parts.AddTime("the rest {}", figures.first_token_rest);
  const std::string split = parts.Joined();
  return fmt::format("{} over {}{}", rules::FormatSeconds(Share(*figures.first_token, kSecond)),
                     FormatCount(*figures.requests, "request"), split.empty() ? "" : ": " + split);
}

std::string DescribeStartup(const deployment::Startup& startup) {
  Phrases line;
  for (const auto& [part, time] : startup.parts) line.Add(PartTitle(part) + " " + FormatDuration(time));
  const std::string parts = line.Joined();
  if (!startup.total) return parts.empty() ? "" : parts + " (the total is not known)";
  return FormatDuration(*startup.total) + (parts.empty() ? "" : ": " + parts);
}

std::string DescribeMemory(const std::vector<deployment::MemoryPart>& memory) {
  Phrases line;
  for (const auto& [part, bytes] : memory) line.Add(PartTitle(part) + " " + FormatGibibytes(bytes));
  return memory.empty() ? "" : line.Joined() + " (on one rank)";
}

}  // namespace

std::string PartTitle(const std::string& part) { return Replaced(Replaced(part, "kv_", "KV "), "_", " "); }

std::string FormatGibibytes(std::int64_t bytes) {
  return fmt::format("{:.2f} GiB", Share(bytes, std::int64_t{1} << 30));
}

render::Facts EvidenceFacts(const servers::Analysis& analysis) {
  const servers::Evidence& evidence = analysis.evidence;
  const deployment::Server& server = evidence.server;
  const bool has_timeline = !evidence.timeline.empty();
  const StretchFigures total = TotalFigures(analysis);
  const StretchFigures scraped = FiguresOf(evidence.scrapes.Total(), false);
  const StretchFigures& latencies = scraped.first_token ? scraped : total;

  render::Facts facts;
  Phrases unknown;
  // A line without a value is left out. If it has a `topic`, that is named as not known.
  const auto add = [&](const char* name, std::string value, const char* topic = "") {
    if (value.empty()) return unknown.Add(topic);
    facts.rows.emplace_back(name, std::move(value));
  };
  add("Log", DescribeSources(evidence, Source::Kind::kLog));
  add("Metrics", DescribeSources(evidence, Source::Kind::kMetrics));
  add("History", DescribeSources(evidence, Source::Kind::kHistory));
  add("Result", DescribeSources(evidence, Source::Kind::kResult));
  add("Request files", DescribeSources(evidence, Source::Kind::kRequests));
  add("Engine", DescribeEngine(server), "engine");
  if (server.role && server.role != deployment::ServerRole::kUnified) add("Role", std::string(EnumName(*server.role)));
  add("Model", server.model, "model");
  add("Device", server.on_cpu ? "CPU" : server.gpu);
  add("Settings", DescribeMainSettings(server), server.settings.values.empty() ? "settings" : "");
  add("Limits", DescribeLimits(server.limits), "limits");
  add("Time", DescribeTimeCovered(evidence, total), "times");
  if (const std::int64_t count = analysis.requests.count, failed = evidence.requests.totals.failed; count > 0) {
    add("Requests", fmt::format("{} completed{}{}", count, failed > 0 ? fmt::format(" and {} failed", failed) : "",
                                evidence.runs.empty() ? "" : " in " + evidence.runs[evidence.shown_run].name));
  }
  add("Totals", DescribeTokens(total, analysis.total.external_hit_rate.known()));
  if (has_timeline) add("In the metrics", DescribeTokens(scraped, false));
  // Scrapes see only their own moments, which are often before and after the load.
  if (has_timeline || total.peak_running > 0) add(has_timeline ? "Peaks" : "Peaks seen", DescribePeaks(total));
  add("Mean TTFT", DescribeFirstToken(latencies));
  add("Mean ITL", latencies.between_tokens ? FormatDuration(*latencies.between_tokens) : "");
  add("Start-up", DescribeStartup(server.startup), "start-up time");
  add("Memory", DescribeMemory(server.memory), "memory");
  if (analysis.decode.empty() && server.role != deployment::ServerRole::kPrefill) unknown.Add("decode steps");
  if (std::string topics = unknown.Joined(); !topics.empty()) facts.rows.emplace_back("Not known", std::move(topics));
  return facts;
}

}  // namespace stepscope::sections
