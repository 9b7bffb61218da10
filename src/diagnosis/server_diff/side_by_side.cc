#include "diagnosis/server_diff/side_by_side.h"

#include <algorithm>
#include <string>
#include <vector>

namespace stepscope::server_diff {
namespace {

void AddFigure(std::vector<FigureChange>& rows, const std::string& name, int side, std::optional<std::int64_t> value) {
  if (!value) return;
  auto row = std::ranges::find(rows, name, &FigureChange::name);
  if (row == rows.end()) row = rows.insert(row, {.name = name});
  row->values[side] = row->values[side].value_or(0) + *value;
}

std::vector<FindingChange> CompareFindings(const servers::Analysis& before, const servers::Analysis& after) {
  using findings::Finding;
  std::vector<FindingChange> changes;
  for (const Finding& finding : after.findings) {
    const bool is_new = std::ranges::count(before.findings, finding.kind, &Finding::kind) == 0;
    changes.push_back({is_new ? FindingStatus::kAppeared : FindingStatus::kStayed, finding});
  }
  for (const Finding& finding : before.findings) {
    if (std::ranges::count(after.findings, finding.kind, &Finding::kind) == 0)
      changes.push_back({FindingStatus::kWent, finding});
  }
  std::ranges::stable_sort(changes, {}, &FindingChange::status);
  return changes;
}

}  // namespace

ServerChange ListSideBySide(const servers::Analysis& before, const servers::Analysis& after) {
  ServerChange change{.servers = {before.evidence.server, after.evidence.server},
                      .summaries = {before.summary, after.summary},
                      .findings = CompareFindings(before, after)};
  for (const int side : {0, 1}) {
    const deployment::Server& server = change.servers[side];
    for (const auto& [part, time] : server.startup.parts) AddFigure(change.startup, part, side, time);
    for (const auto& [part, bytes] : server.memory) AddFigure(change.memory, part, side, bytes);
    AddFigure(change.limits, "max_running", side, server.limits.max_running);
    AddFigure(change.limits, "kv_tokens", side, server.limits.kv_tokens);
    AddFigure(change.limits, "prefill_tokens", side, server.limits.prefill_tokens);
    AddFigure(change.limits, "context", side, server.limits.context);
    AddFigure(change.limits, "max_graph_batch", side, server.limits.max_graph_batch);
  }
  for (const int side : {0, 1}) AddFigure(change.startup, "total", side, change.servers[side].startup.total);
  const results::Settings &old_values = change.servers[0].settings.values, &values = change.servers[1].settings.values;
  if (!old_values.empty() && !values.empty()) change.settings = results::CompareLaunches(old_values, values);
  return change;
}

}  // namespace stepscope::server_diff
