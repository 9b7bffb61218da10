#include "report/sections/head.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "base/core/text.h"

namespace stepscope::sections {
namespace {

constexpr const char* kNotKnown = "not known";
// Less would be printed as 0.0%.
constexpr double kLeastSourcedShare = 0.0005;
// A list of categories is for a glance, and JSON has them all.
constexpr double kLeastCategoryShare = 0.005;

// What the shown traces say, each distinct answer once.
template <typename Describe>
std::string OfShown(const triage::RunAnalysis& run, Describe describe) {
  std::vector<std::string> parts;
  for (const std::size_t index : run.shown) {
    const std::string part = describe(run.traces[index].first, run.traces[index].second);
    if (!part.empty() && std::count(parts.begin(), parts.end(), part) == 0) parts.push_back(part);
  }
  return parts.empty() ? kNotKnown : Join(parts, "; ");
}

std::string DescribeRanks(const triage::RunAnalysis& run) {
  std::set<int> ranks;
  for (const auto& [identity, rank] : run.traces) ranks.insert(identity.rank);
  const runs::Identity& shown = run.traces[run.shown.front()].first;
  std::string text = std::to_string(ranks.size());
  if (shown.world_size > std::ssize(ranks)) text += fmt::format(" of {}", *shown.world_size);
  if (ranks.size() == 1 && shown.world_size.value_or(1) == 1) return text;
  const std::string place = engines::DescribeCoordinates(shown.coordinates);
  return fmt::format("{}; showing rank {}{}", text, shown.rank, place.empty() ? "" : " (" + place + ")");
}

std::string DescribeSteps(const triage::RankAnalysis& rank) {
  std::vector<std::string> parts;
  for (const kernels::StageTables& stage : rank.tables.stages) {
    if (stage.steps == 0) continue;
    const bool known = stage.stage != timeline::Stage::kOther;
    parts.push_back(fmt::format("{} {}", stage.steps, known ? EnumName(stage.stage) : "of no known stage"));
    if (stage.speculative_steps > 0) parts.back() += fmt::format(" ({} speculative)", stage.speculative_steps);
  }
  return Join(parts, ", ");
}

std::string DescribeBusyTime(const triage::RankAnalysis& rank) {
  const kernels::Result& tables = rank.tables;
  if (tables.events == 0) return "no GPU events";
  const Nanos recorded = rank.idle.recorded();
  return fmt::format("{} of {} ({}), {}", FormatDuration(tables.busy), FormatDuration(recorded),
                     FormatShare(Share(tables.busy, recorded)), FormatCount(tables.events, "event"));
}

std::string DescribeSourcing(const triage::RankAnalysis& rank) {
  using enum timeline::Attribution;
  constexpr Named<timeline::Attribution> kHow[] = {{kLaunch, "from launches"},
                                                   {kPosition, "by position in a captured graph"},
                                                   {kAlignment, "by sequence alignment"},
                                                   {kName, "by name"},
                                                   {kNone, "none"}};
  const kernels::Sourcing& sourcing = rank.tables.sourcing;
  std::vector<std::string> parts;
  for (const auto& [how, wording] : kHow) {
    const double share = Share(sourcing.sourced[static_cast<std::size_t>(how)], rank.tables.own);
    if (share > kLeastSourcedShare && (how != kNone || sourcing.with_role == 0))
      parts.push_back(fmt::format("{} {}", FormatShare(share), wording));
  }
  if (sourcing.with_role == 0) return Join(parts, ", ");
  return fmt::format("roles for {}{}{}", FormatShare(Share(sourcing.with_role, rank.tables.own)),
                     parts.empty() ? "" : "; sites for ", Join(parts, ", "));
}

// "on: decode graphs, overlap scheduling; off: aiter"
std::string DescribeSetup(const triage::RunAnalysis& run) {
  std::map<bool, std::vector<std::string>, std::greater<>> names;
  for (const std::size_t trace : run.shown) {
    for (triage::Setting setting : run.traces[trace].second.setup.settings) {
      std::ranges::replace(setting.name, '_', ' ');
      if (std::ranges::count(names[setting.on], setting.name) == 0) names[setting.on].push_back(setting.name);
    }
  }
  std::vector<std::string> parts;
  parts.reserve(names.size());
  for (const auto& [on, list] : names) parts.push_back((on ? "on: " : "off: ") + Join(list, ", "));
  return Join(parts, "; ");
}

}  // namespace

render::Facts HeadFacts(const triage::RunAnalysis& run) {
  using Id = const runs::Identity&;
  using Rank = const triage::RankAnalysis&;
  render::Facts facts;
  const auto add = [&](const char* name, auto describe) { facts.rows.emplace_back(name, OfShown(run, describe)); };
  add("Trace", [](Id id, Rank) {
    return id.path + (id.synthetic ? " (synthetic)" : "") + (id.partial ? " (partial: the file is cut short)" : "");
  });
  add("Engine", [](Id, Rank rank) {
    return rank.engine == nullptr ? "" : fmt::format("{} (from {})", rank.engine->name, rank.engine_evidence);
  });
  add("Model", [&](Id, Rank rank) {
    if (!run.server_arguments.model.empty() || rank.tables.architecture.empty()) return run.server_arguments.model;
    return rank.tables.architecture + " (from its modules)";
  });
  add("Device", [](Id id, Rank) { return id.device; });
  if (std::string setup = DescribeSetup(run); !setup.empty()) facts.rows.emplace_back("Set-up", std::move(setup));
  facts.rows.emplace_back("Ranks", DescribeRanks(run));
  add("Steps", [](Id, Rank rank) { return DescribeSteps(rank); });
  add("GPU busy", [](Id, Rank rank) { return DescribeBusyTime(rank); });
  if (run.traces[run.shown.front()].second.tables.events > 0)
    add("Sources", [](Id, Rank rank) { return DescribeSourcing(rank); });
  return facts;
}

void AppendHead(render::Document& document, const std::string& title, const triage::RunAnalysis& run) {
  document.emplace_back(render::Heading{1, title});
  document.emplace_back(HeadFacts(run));
}

void AppendNotes(render::Document& document, const triage::RunAnalysis& run) {
  for (const findings::Note& note : run.notes) document.emplace_back(render::Paragraph{"Note: " + note.text});
}

Json RunJson(const std::string& schema, const triage::RunAnalysis& run) {
  return {{"schema", schema},
          {"warnings", ToJson(run.warnings)},
          {"notes", JsonArray(run.notes, [](const findings::Note& note) { return note.text; })},
          {"note_codes", JsonArray(run.notes, [](const findings::Note& note) { return note.code; })},
          {"workload",
           {{"source", EnumName(run.workload.source)},
            {"input_tokens", run.workload.input_tokens},
            {"output_tokens", run.workload.output_tokens}}},
          {"model", OrNull(run.server_arguments.model)},
          {"shown_rank", run.traces[run.shown.front()].first.rank},
          {"missing_ranks", run.missing_ranks}};
}

Json TraceJson(const runs::Identity& identity, const triage::RankAnalysis& rank) {
  const bool stepless = !rank.steps.has_steps();
  return {{"path", identity.path},
          {"engine", OrNull(identity.engine)},
          {"rank", identity.rank},
          {"device", OrNull(identity.device)},
          {"world_size", OrNull(identity.world_size)},
          {"architecture", OrNull(rank.tables.architecture)},
          {"partial", identity.partial},
          {"synthetic", identity.synthetic},
          {"step_source", stepless ? Json() : Json(EnumName(rank.steps.source))},
          {"gpu",
           {{"events", rank.tables.events},
            {"total_ns", rank.tables.total},
            {"own_ns", rank.tables.own},
            {"busy_ns", rank.tables.busy}}}};
}

Json CategoriesJson(const timeline::CategoryTimes& times) {
  Json json = Json::object();
  for (std::size_t i = 0; i < times.size(); ++i) {
    if (times[i] > 0) json[std::string(EnumName(static_cast<catalog::Category>(i)))] = times[i];
  }
  return json;
}

Json RolesJson(const llm::RoleTimes& times) {
  Json json = Json::object();
  for (const auto& [role, time] : times.Placed()) json[std::string(EnumName(role))] = time;
  return json;
}

std::string DescribeCategories(const timeline::CategoryTimes& times, std::size_t most) {
  std::vector<std::size_t> order(times.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](std::size_t a, std::size_t b) { return times[a] > times[b]; });
  const Nanos total = std::accumulate(times.begin(), times.end(), Nanos{0});
  std::vector<std::string> parts;
  for (const std::size_t i : order) {
    if (parts.size() == most || Share(times[i], total) <= kLeastCategoryShare) break;
    parts.push_back(
        fmt::format("{} {}", EnumName(static_cast<catalog::Category>(i)), FormatShare(Share(times[i], total))));
  }
  return Join(parts, ", ");
}

std::string StageTitle(timeline::Stage stage) {
  switch (stage) {
    case timeline::Stage::kPrefill:
      return "Prefill";
    case timeline::Stage::kDecode:
      return "Decode";
    case timeline::Stage::kMixed:
      return "Mixed prefill and decode";
    case timeline::Stage::kOther:
      break;
  }
  return "Stage not known";
}

}  // namespace stepscope::sections
