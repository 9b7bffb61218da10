#include "report/html/server_views.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "base/core/json.h"
#include "diagnosis/latency/page.h"
#include "report/sections/server_facts.h"
#include "report/sections/server_figures.h"
#include "report/sections/server_tables.h"
#include "report/sections/server_times.h"

namespace stepscope::html {
namespace {

// The servers share these. A point takes about 50 bytes.
constexpr std::size_t kMaxPoints = 30'000;

// Returns the blocks with requests. If there are more than `count`, neighbours are joined until about that many remain.
std::vector<rules::Stretch> ThinBlocks(const std::vector<rules::Stretch>& blocks, std::size_t count) {
  const Nanos span = blocks.back().end_ns - blocks.front().start_ns;
  const Nanos length = blocks.size() > count ? 2 * span / static_cast<Nanos>(count) : 0;
  std::vector<rules::Stretch> thinned;
  for (const rules::Stretch& block : blocks) {
    // The gauges of a silent log only repeat their last values.
    if (block.busy == 0 || block.silent > block.busy / 2) continue;
    if (thinned.empty() || block.end_ns - thinned.back().start_ns > length) thinned.emplace_back();
    thinned.back().Append(block);
  }
  return thinned;
}

Json WithDecimals(const std::optional<double>& value, int decimals) {
  const double scale = std::pow(10, decimals);
  return value ? Json(std::round(*value * scale) / scale) : Json();
}

// Each figure has a list, with a value for each point. Times are milliseconds since the server's start_ns.
Json PointsJson(const servers::Evidence& evidence, std::size_t count) {
  const std::optional<Nanos> origin = sections::ServerClock(evidence).first();
  if (!origin || evidence.timeline.empty()) return nullptr;
  Json points;
  for (const rules::Stretch& block : ThinBlocks(evidence.timeline.blocks(), count)) {
    const sections::StretchFigures figures = sections::FiguresOf(block, true);
    points["start_ms"].push_back((block.start_ns - *origin) / kMillisecond);
    points["end_ms"].push_back((block.end_ns - *origin) / kMillisecond);
    points["running"].push_back(WithDecimals(figures.running, 1));
    points["waiting"].push_back(WithDecimals(figures.waiting, 1));
    points["kv_usage"].push_back(WithDecimals(figures.kv_usage, 3));
    points["hit_rate"].push_back(WithDecimals(figures.hit_rate, 3));
    points["input_tokens"].push_back(std::llround(block.input_tokens.value_or(0)));
    points["step_seconds"].push_back(figures.step ? WithDecimals(Share(*figures.step, kSecond), 5) : Json());
  }
  return points;
}

}  // namespace

Json ServerViews(const sections::ServerAnalyses& analyses, const Json& servers_json) {
  return JsonArray(analyses, [&](const servers::Analysis& analysis) {
    const auto is_own = [&](const Json& server) { return server["name"] == analysis.evidence.server.name; };
    Json view = *std::find_if(servers_json.begin(), servers_json.end(), is_own);
    for (const auto& [name, value] : sections::EvidenceFacts(analysis).rows) view["facts"][name] = value;
    view["decode_note"] = sections::DescribeDecodeSteps(analysis);
    view["phases_note"] = sections::DescribePhases(analysis);
    view["points"] = PointsJson(analysis.evidence, std::max<std::size_t>(1, kMaxPoints / analyses.size()));
    return view;
  });
}

void AddRequestViews(const sections::ServerAnalyses& analyses, std::size_t bytes, Json& views) {
  const auto tables = std::ranges::count_if(analyses, [](const auto& one) { return !one.evidence.requests.empty(); });
  latency::PageRoom room;
  room.bytes = std::min(room.bytes, bytes);
  for (std::size_t i = 0; i < analyses.size(); ++i) {
    const servers::Evidence& evidence = analyses[i].evidence;
    views[i]["requests"] = latency::RequestsPage(evidence.requests, evidence.server, analyses[i].requests,
                                                 room.SharedBy(std::max<std::size_t>(tables, 1)));
  }
}

}  // namespace stepscope::html
