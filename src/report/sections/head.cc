#include "report/sections/head.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "base/core/text.h"

namespace stepscope::sections {
namespace {

// A smaller share would be printed as 0.0%.
constexpr double kMinSourcedShare = 0.0005;
// The text lists only the main categories. JSON has them all.
constexpr double kMinCategoryShare = 0.005;

void AddDistinct(std::vector<std::string>& parts, const std::string& part) {
  if (!part.empty() && std::ranges::count(parts, part) == 0) parts.push_back(part);
}

std::string DescribeRanks(const triage::RunAnalysis& run, const triage::ServerAnalysis& server) {
  std::set<int> ranks;
  for (const std::size_t trace : server.traces) ranks.insert(run.traces[trace].first.rank);
  const runs::Identity& shown = run.traces[server.shown.front()].first;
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
    parts.push_back(fmt::format("{} {}", stage.steps, known ? EnumName(stage.stage) : "of unknown stage"));
    if (stage.speculative_steps > 0) parts.back() += fmt::format(" ({} speculative)", stage.speculative_steps);
  }
  return Join(parts, ", ");
}

std::string DescribeBusyTime(const triage::RankAnalysis& rank) {
  const kernels::Result& tables = rank.tables;
  if (tables.events == 0) return "no GPU events";
  const Nanos recorded = rank.idle.recorded();
  const timeline::StartUp& start_up = rank.steps.start_up;
  const Nanos busy = tables.busy - start_up.busy;
  if (start_up.busy > 0) {
    return fmt::format("{} of {} ({}) after {}; {} in all", FormatDuration(busy), FormatDuration(recorded),
                       FormatShare(Share(busy, recorded)),
                       start_up.warm_up_steps < std::ssize(rank.steps.steps) ? "start-up" : "loading",
                       FormatCount(tables.events, "event"));
  }
  return fmt::format("{} of {} ({}), {}", FormatDuration(busy), FormatDuration(recorded),
                     FormatShare(Share(busy, recorded)), FormatCount(tables.events, "event"));
}

std::string DescribeStartUp(const timeline::StartUp& start_up) {
  std::vector<std::string> parts;
  if (start_up.loading > 0) parts.push_back(FormatDuration(start_up.loading) + " of loading");
  if (start_up.warm_up > 0)
    parts.push_back(fmt::format("{} of warm-up in {}", FormatDuration(start_up.warm_up),
                                FormatCount(start_up.warm_up_steps, "step")));
  return Join(parts, ", ");
}

std::string DescribeSourcing(const triage::RankAnalysis& rank) {
  using enum timeline::Attribution;
  constexpr Named<timeline::Attribution> kHow[] = {{kLaunch, "from launches"},
                                                   {kPosition, "by position in a captured graph"},
                                                   {kAlignment, "by sequence alignment"},
                                                   {kName, "by name"},
                                                   {kNone, "none"}};
  const kernels::SourceCoverage& sourcing = rank.tables.sourcing;
  std::vector<std::string> parts;
  for (const auto& [how, wording] : kHow) {
    const double share = Share(sourcing.sourced[static_cast<std::size_t>(how)], rank.tables.own);
    if (share > kMinSourcedShare && (how != kNone || sourcing.with_role == 0))
      parts.push_back(fmt::format("{} {}", FormatShare(share), wording));
  }
  if (sourcing.with_role == 0) return Join(parts, ", ");
  return fmt::format("roles for {}{}{}", FormatShare(Share(sourcing.with_role, rank.tables.own)),
                     parts.empty() ? "" : "; sites for ", Join(parts, ", "));
}

// Returns text such as "on: decode graphs, overlap scheduling; off: aiter".
std::string DescribeSetup(const triage::RunAnalysis& run, const triage::ServerAnalysis& server) {
  std::vector<std::string> on, off, parts;
  for (const std::size_t trace : server.shown) {
    for (const triage::Setting& setting : run.traces[trace].second.setup.settings)
      AddDistinct(setting.on ? on : off, Replaced(setting.name, "_", " "));
  }
  if (!on.empty()) parts.push_back("on: " + Join(on, ", "));
  if (!off.empty()) parts.push_back("off: " + Join(off, ", "));
  return Join(parts, "; ");
}

render::Facts ServerFacts(const triage::RunAnalysis& run, std::size_t index) {
  using Id = const runs::Identity&;
  using Rank = const triage::RankAnalysis&;
  const runs::Server& server = run.servers[index];
  const triage::ServerAnalysis& analysis = run.by_server[index];
  render::Facts facts;
  // Adds a row with each distinct description of the shown traces.
  const auto add = [&](const char* name, auto describe) {
    std::vector<std::string> parts;
    for (const std::size_t trace : analysis.shown)
      AddDistinct(parts, describe(run.traces[trace].first, run.traces[trace].second));
    facts.rows.emplace_back(name, parts.empty() ? "not known" : Join(parts, "; "));
  };
  add("Trace", [](Id id, Rank) {
    return id.path + (id.synthetic ? " (synthetic)" : "") + (id.partial ? " (partial: the file is cut short)" : "");
  });
  if (server.role && (run.servers.size() > 1 || server.role != deployment::ServerRole::kUnified))
    facts.rows.emplace_back("Server role", EnumName(*server.role));
  add("Engine", [](Id, Rank rank) {
    return rank.engine == nullptr ? "" : fmt::format("{} (from {})", rank.engine->name, rank.engine_evidence);
  });
  add("Model", [&](Id, Rank rank) {
    if (!server.model.empty() || rank.tables.architecture.empty()) return server.model;
    return rank.tables.architecture + " (from its modules)";
  });
  add("Device", [](Id id, Rank) { return id.device; });
  if (std::string setup = DescribeSetup(run, analysis); !setup.empty())
    facts.rows.emplace_back("Features", std::move(setup));
  facts.rows.emplace_back("Ranks", DescribeRanks(run, analysis));
  add("Steps", [](Id, Rank rank) { return DescribeSteps(rank); });
  if (std::ranges::any_of(analysis.shown,
                          [&](std::size_t trace) { return run.traces[trace].second.steps.start_up.total() > 0; }))
    add("Start-up", [](Id, Rank rank) { return DescribeStartUp(rank.steps.start_up); });
  add("GPU busy", [](Id, Rank rank) { return DescribeBusyTime(rank); });
  if (run.traces[analysis.shown.front()].second.tables.events > 0)
    add("Sources", [](Id, Rank rank) { return DescribeSourcing(rank); });
  return facts;
}

Json TypicalRequestJson(const triage::TypicalRequest& typical_request) {
  return {{"source", EnumName(typical_request.source)},
          {"input_tokens", typical_request.input_tokens},
          {"output_tokens", typical_request.output_tokens}};
}

}  // namespace

render::Facts HeadFacts(const triage::RunAnalysis& run) {
  render::Facts facts;
  for (std::size_t server = 0; server < run.servers.size(); ++server) {
    for (const auto& [name, value] : ServerFacts(run, server).rows)
      facts.rows.emplace_back(run.MessagePrefix(server) + name, value);
  }
  return facts;
}

void AppendHead(render::Document& document, const triage::RunAnalysis& run, const std::string& heading) {
  for (std::size_t server = 0; server < run.servers.size(); ++server) {
    if (run.servers.size() > 1) document.emplace_back(render::Heading{2, heading + " " + run.servers[server].name});
    document.emplace_back(ServerFacts(run, server));
  }
}

void AppendNotes(render::Document& document, const std::vector<findings::Note>& notes) {
  for (const findings::Note& note : notes) AppendParagraph(document, "Note: " + note.text);
}

Json NotesJson(const std::vector<findings::Note>& notes) {
  return JsonArray(notes, [](const findings::Note& note) { return Json{{"code", note.code}, {"message", note.text}}; });
}

Json ServerJson(const deployment::Server& server, const triage::RunAnalysis& run,
                const triage::ServerAnalysis* traced) {
  Json json = {{"name", server.name},
               {"engine", server.engine != nullptr ? Json(server.engine->id) : Json()},
               {"role", server.role ? Json(EnumName(*server.role)) : Json()},
               {"model", OrNull(server.model)},
               {"workload", nullptr},
               {"shown_rank", nullptr},
               {"missing_ranks", Json::array()}};
  if (traced == nullptr) return json;
  json["workload"] = TypicalRequestJson(traced->typical_request);
  json["shown_rank"] = run.traces[traced->shown.front()].first.rank;
  json["missing_ranks"] = run.ServerOf(traced->shown.front()).missing_ranks;
  return json;
}

Json RunJson(const std::string& schema, const triage::RunAnalysis& run) {
  const bool has_traces = !run.traces.empty();
  const auto server_json = [&](const triage::ServerAnalysis& traced) {
    return ServerJson(run.ServerOf(traced.shown.front()), run, &traced);
  };
  return {{"schema", schema},
          {"warnings", ToJson(run.warnings)},
          {"notes", NotesJson(run.notes)},
          {"workload", has_traces ? TypicalRequestJson(run.by_server[0].typical_request) : Json()},
          {"model", has_traces && run.HasOneModel() ? OrNull(run.servers[0].model) : Json()},
          {"shown_rank", has_traces ? Json(run.traces[run.shown.front()].first.rank) : Json()},
          {"missing_ranks", run.MissingRanks()},
          {"servers", JsonArray(run.by_server, server_json)}};
}

Json TraceJson(const triage::RunAnalysis& run, const runs::Identity& identity, const triage::RankAnalysis& rank) {
  Json json = {{"path", identity.path},
               {"server", run.servers[identity.server].name},
               {"engine", OrNull(identity.engine)},
               {"rank", identity.rank},
               {"device", OrNull(identity.device)},
               {"world_size", OrNull(identity.world_size)},
               {"architecture", OrNull(rank.tables.architecture)},
               {"partial", identity.partial},
               {"synthetic", identity.synthetic},
               {"step_source", rank.steps.has_steps() ? Json(EnumName(rank.steps.source)) : Json()},
               {"gpu",
                {{"events", rank.tables.events},
                 {"total_ns", rank.tables.total},
                 {"own_ns", rank.tables.own},
                 {"busy_ns", rank.tables.busy}}}};
  if (const timeline::StartUp& start_up = rank.steps.start_up; start_up.total() > 0) {
    json["start_up"] = {
        {"loading_ns", start_up.loading}, {"warm_up_ns", start_up.warm_up}, {"warm_up_steps", start_up.warm_up_steps}};
  }
  return json;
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

std::string DescribeCategories(const timeline::CategoryTimes& times, std::size_t limit) {
  std::vector<std::size_t> order(times.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t i) { return times[i]; });
  const Nanos total = std::accumulate(times.begin(), times.end(), Nanos{0});
  std::vector<std::string> parts;
  for (const std::size_t i : order) {
    if (parts.size() == limit || Share(times[i], total) <= kMinCategoryShare) break;
    parts.push_back(
        fmt::format("{} {}", EnumName(static_cast<catalog::Category>(i)), FormatShare(Share(times[i], total))));
  }
  return Join(parts, ", ");
}

std::string StageTitle(timeline::Stage stage) {
  using enum timeline::Stage;
  if (stage == kMixed) return "Mixed prefill and decode";
  return stage == kPrefill ? "Prefill" : stage == kDecode ? "Decode" : "Stage not known";
}

}  // namespace stepscope::sections
