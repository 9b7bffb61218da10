#include "report/sections/server_diff_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/core/text.h"
#include "report/sections/diff_columns.h"
#include "report/sections/result_diff_report.h"
#include "report/sections/server_diff_summary.h"
#include "report/sections/server_facts.h"

namespace stepscope::sections {
namespace {

using server_diff::FigureChange, server_diff::FindingChange, server_diff::ServerChange, server_diff::StepChange;

constexpr std::size_t kMaxBatchRows = 20;

std::string BatchCell(const StepChange& row) {
  return row.first_batch == row.last_batch ? std::to_string(row.first_batch)
                                           : fmt::format("{}-{}", row.first_batch, row.last_batch);
}

Json PerToken(const Json& value, bool speculative) { return speculative ? value : Json(); }

// The context says whether either side speculates.
const Columns<StepChange, bool> kStepChangeColumns(
    "step_changes",
    {
        {"batch", [](auto& r) { return r.first_batch; }},
        {"last_batch", [](auto& r) { return r.last_batch; }},
        {"batches", "Batch", kDigits, [](auto& r) { return BatchCell(r); }, kShown},
        {"context", "Context", kCount, [](auto& r) { return r.context ? Json(std::llround(*r.context)) : Json(); },
         kEverywhere | kUnlessEmpty},
        {"before_samples", [](auto& r) { return r.samples[0]; }},
        {"after_samples", [](auto& r) { return r.samples[1]; }},
        {"samples", "Samples", kDigits, [](auto& r) { return fmt::format("{}, {}", r.samples[0], r.samples[1]); },
         kShown},
        {"before_ns", "Before", kTime, [](auto& r) { return r.step[0]; }},
        {"after_ns", "After", kTime, [](auto& r) { return r.step[1]; }},
        {"change", "Change", kGrowth, [](auto& r) { return r.step_change(); }},
        {"before_token_ns", "Token before", kTime, [](auto& r, bool on) { return PerToken(r.token[0], on); },
         kEverywhere | kUnlessEmpty},
        {"after_token_ns", "Token after", kTime, [](auto& r, bool on) { return PerToken(r.token[1], on); },
         kEverywhere | kUnlessEmpty},
        {"token_change", "Token change", kGrowth, [](auto& r, bool on) { return PerToken(r.token_change(), on); },
         kEverywhere | kUnlessEmpty},
        {"noise", [](auto& r) { return r.noise; }},
        {"noise_text", "Noise", kDigits, [](auto& r) { return r.noise ? Json(FormatShare(*r.noise)) : Json(); },
         kShown},
        {"verdict", [](auto& r) { return r.verdict; }},
        {"verdict_text", "Verdict", kVerdict, [](auto& r) { return Replaced(EnumName(r.verdict), "_", " "); }, kShown},
    });

const Columns<FigureChange> kStartupChangeColumns(
    "startup_changes", {
                           {"part", [](auto& r) { return r.name; }},
                           {"title", "Start-up", kWord, [](auto& r) { return PartTitle(r.name); }, kShown},
                           {"before_ns", "Before", kTime, [](auto& r) { return r.values[0]; }},
                           {"after_ns", "After", kTime, [](auto& r) { return r.values[1]; }},
                           {"change", "Change", kGrowth, [](auto& r) { return r.change(); }},
                       });

Json BytesCell(const std::optional<std::int64_t>& bytes) { return bytes ? Json(FormatGibibytes(*bytes)) : Json(); }

const Columns<FigureChange> kMemoryChangeColumns(
    "memory_changes", {
                          {"part", [](auto& r) { return r.name; }},
                          {"title", "Memory of a rank", kWord, [](auto& r) { return PartTitle(r.name); }, kShown},
                          {"before_bytes", [](auto& r) { return r.values[0]; }},
                          {"after_bytes", [](auto& r) { return r.values[1]; }},
                          {"was", "Before", kDigits, [](auto& r) { return BytesCell(r.values[0]); }, kShown},
                          {"is", "After", kDigits, [](auto& r) { return BytesCell(r.values[1]); }, kShown},
                          {"change", "Change", kGrowth, [](auto& r) { return r.change(); }},
                      });

const Columns<FigureChange> kLimitChangeColumns("limit_changes",
                                                {
                                                    {"limit", [](auto& r) { return r.name; }},
                                                    {"title", "Limit", kWord, [](auto& r) { return PartTitle(r.name); },
                                                     kShown},
                                                    {"before", "Before", kCount, [](auto& r) { return r.values[0]; }},
                                                    {"after", "After", kCount, [](auto& r) { return r.values[1]; }},
                                                    {"change", "Change", kGrowth, [](auto& r) { return r.change(); }},
                                                });

const Columns<FindingChange> kFindingChangeColumns("", {{"status", [](auto& r) { return r.status; }},
                                                        {"kind", [](auto& r) { return r.finding.kind; }},
                                                        {"title", [](auto& r) { return r.finding.title; }},
                                                        {"evidence", [](auto& r) { return r.finding.evidence; }},
                                                        {"action", [](auto& r) { return OrNull(r.finding.action); }}});

render::NumberedList ListFindingChanges(const std::vector<FindingChange>& changes) {
  render::NumberedList list;
  for (const auto& [status, finding] : changes) {
    list.items.push_back({fmt::format("{} ({})", finding.title, EnumName(status)), {finding.evidence}});
    if (status != server_diff::FindingStatus::kWent && !finding.action.empty())
      list.items.back().lines.push_back(finding.action);
  }
  return list;
}

// Returns the name, followed in brackets by what is known of the server, if there is one, and by the other parts.
std::string DescribeSide(const std::string& name, const deployment::Server* server, std::vector<std::string> parts) {
  if (server != nullptr) {
    const std::string engine = server->engine == nullptr ? "" : server->engine->name + " " + server->version;
    parts.insert(parts.begin(), {std::string(Trim(engine)), server->model, server->gpu});
  }
  std::erase(parts, "");
  return parts.empty() ? name : fmt::format("{} ({})", name, Join(parts, ", "));
}

void AppendDecodeChange(render::Document& document, const server_diff::DecodeChange& decode, int level) {
  if (!decode.overall) return;
  document.emplace_back(render::Heading{level, "Decode steps"});
  std::vector<StepChange> rows = decode.batches;
  std::string text =
      fmt::format("These are median steps at the same batch size{}, from {} of {} before and {} of {} after.",
                  decode.by_context ? " and a similar context" : "", decode.overall->samples[0],
                  FormatCount(decode.samples[0], "sample"), decode.overall->samples[1], decode.samples[1]);
  if (decode.speculative()) text += " With speculative decoding, the verdict is on the time for each token.";
  if (rows.size() > kMaxBatchRows) {
    // A batch size that changed is shown even if it is rare.
    std::ranges::stable_sort(rows, std::greater(), [](const StepChange& row) {
      return std::pair(row.verdict == results::Verdict::kSlower, std::ranges::min(row.samples));
    });
    rows.resize(kMaxBatchRows);
    std::ranges::sort(rows, {}, &StepChange::first_batch);
    text += fmt::format(" The table has {} of {} batch sizes, and then their ranges. --format json lists all.",
                        rows.size(), decode.batches.size());
  }
  // A range is shown only if it says more than the rows above it.
  for (const StepChange& range : decode.ranges) {
    const bool is_shown = std::ranges::any_of(rows, [&](const StepChange& row) {
      return row.first_batch >= range.first_batch && row.last_batch <= range.last_batch && row.verdict == range.verdict;
    });
    if (!is_shown || decode.batches.size() > kMaxBatchRows) rows.push_back(range);
  }
  AppendParagraph(document, text);
  document.emplace_back(kStepChangeColumns.ToTable(rows, decode.speculative()));
}

void AppendServerChange(render::Document& document, const ServerChange& server, int level) {
  AppendDecodeChange(document, server.decode, level);
  if (!server.findings.empty()) {
    document.emplace_back(render::Heading{level, "Findings"});
    document.emplace_back(render::Facts{{{"Before", server.summaries[0]}, {"After", server.summaries[1]}}});
    document.emplace_back(ListFindingChanges(server.findings));
  }
  if (!server.startup.empty() || !server.memory.empty() || !server.limits.empty())
    document.emplace_back(render::Heading{level, "Start-up, memory and limits"});
  AppendTable(document, kStartupChangeColumns.ToTable(server.startup));
  AppendTable(document, kMemoryChangeColumns.ToTable(server.memory));
  AppendTable(document, kLimitChangeColumns.ToTable(server.limits));
  const bool before = !server.servers[0].settings.values.empty(), after = !server.servers[1].settings.values.empty();
  AppendArgumentChanges(document, level, {before, after},
                        server.settings.value_or(std::vector<results::SettingChange>()), "the server's settings");
}

Json ServerChangeJson(const ServerChange& server, JsonFor reader) {
  const auto side_json = [&](int side) {
    const deployment::Server& each = server.servers[side];
    return Json{{"name", each.name},
                {"engine", each.engine != nullptr ? Json(each.engine->id) : Json()},
                {"version", OrNull(each.version)},
                {"model", OrNull(each.model)},
                {"device", OrNull(each.gpu)},
                {"samples", server.decode.samples[side]},
                {"summary", server.summaries[side]}};
  };
  const server_diff::DecodeChange& decode = server.decode;
  const bool speculative = decode.speculative();
  Json not_compared = Json::array();
  for (const auto& [batch, samples] : decode.not_compared)
    not_compared.push_back({{"batch", batch}, {"before_samples", samples[0]}, {"after_samples", samples[1]}});
  return {{"name", server.servers[1].name},
          {"role", CellOf(server.servers[1].role)},
          {"summary", SummariseChange(server)},
          {"before", side_json(0)},
          {"after", side_json(1)},
          {"decode", kStepChangeColumns.ToJson(decode.batches, speculative, reader)},
          {"ranges", kStepChangeColumns.ToJson(decode.ranges, speculative, reader)},
          {"overall", decode.overall ? kStepChangeColumns.ToJson(*decode.overall, speculative, reader) : Json()},
          {"not_compared", std::move(not_compared)},
          {"findings", kFindingChangeColumns.ToJson(server.findings)},
          {"startup", kStartupChangeColumns.ToJson(server.startup, {}, reader)},
          {"memory", kMemoryChangeColumns.ToJson(server.memory, {}, reader)},
          {"limits", kLimitChangeColumns.ToJson(server.limits, {}, reader)},
          {"server_args", server.settings ? kArgumentColumns.ToJson(*server.settings, {}, reader) : Json()}};
}

}  // namespace

render::Document ToDocument(const server_diff::Comparison& comparison) {
  const std::string summary = SummariseChange(comparison);
  const auto describe = [&](int side) {
    const auto& run = comparison.sides[side];
    return DescribeSide(run.path, comparison.servers.size() == 1 ? &comparison.servers[0].servers[side] : nullptr,
                        {run.synthetic ? "synthetic" : "", run.runs > 1 ? FormatCount(run.runs, "run") : ""});
  };
  render::Facts facts{{{"Before", describe(0)}, {"After", describe(1)}}};
  if (comparison.gate) facts.rows.emplace_back("Gate", comparison.gate->message);
  render::Document document = {render::Heading{1, "Stepscope diff"}, render::Paragraph{summary}, std::move(facts)};
  std::vector<std::string> caveats = comparison.caveats;
  std::erase_if(caveats, [&](auto& caveat) {
    return caveat == summary || (comparison.gate && Contains(comparison.gate->message, caveat));
  });
  if (!caveats.empty()) AppendParagraph(document, Join(caveats, " "));
  const bool has_several = comparison.servers.size() > 1;
  for (const ServerChange& server : comparison.servers) {
    if (has_several) {
      document.emplace_back(render::Heading{2, "Server " + server.servers[1].name});
      AppendParagraph(document, SummariseChange(server));
      const auto& [before, after] = server.servers;
      document.emplace_back(render::Facts{
          {{"Before", DescribeSide(before.name, &before, {})}, {"After", DescribeSide(after.name, &after, {})}}});
    }
    AppendServerChange(document, server, has_several ? 3 : 2);
  }
  return document;
}

Json ToJson(const server_diff::Comparison& comparison, JsonFor reader) {
  Json servers = JsonArray(comparison.servers, [&](auto& server) { return ServerChangeJson(server, reader); });
  const auto side_json = [&](int side) {
    const auto of_first = [&](const char* key) {
      return servers.empty() ? Json() : servers[0][side == 0 ? "before" : "after"][key];
    };
    const server_diff::Comparison::Side& run = comparison.sides[side];
    return Json{
        {"path", run.path}, {"engine", of_first("engine")}, {"device", of_first("device")}, {"rank", 0}, {"ranks", 0},
        {"runs", run.runs}, {"synthetic", run.synthetic}};
  };
  return {{"schema", "stepscope.diff/1"},
          {"summary", SummariseChange(comparison)},
          {"before", side_json(0)},
          {"after", side_json(1)},
          {"gate", GateJson(comparison.gate)},
          {"servers", servers},
          {"stages", Json::array()},
          {"ranks", Json::array()},
          {"server_args", servers.size() == 1 ? servers[0]["server_args"] : Json()},
          {"caveats", comparison.caveats},
          {"warnings", stepscope::ToJson(comparison.warnings)}};
}

}  // namespace stepscope::sections
