#include "report/sections/explain_report.h"

#include <algorithm>

#include "report/sections/budget_report.h"
#include "report/sections/explain_sections.h"
#include "report/sections/head.h"
#include "report/sections/ranks_report.h"

namespace stepscope::sections {
namespace {

struct SectionInput {
  const triage::RunAnalysis& run;
  const triage::RankAnalysis& rank;
  const ExplainOptions& options;
  JsonFor reader = JsonFor::kUsers;
};

struct Section {
  const char* name;
  void (*append)(render::Document& document, const SectionInput& in);
  void (*add_fields)(Json& json, const SectionInput& in);
  bool of_whole_run = false;  // If false, the section is written for each trace.
};

void AppendRanksOfServers(render::Document& document, const SectionInput& in) {
  for (std::size_t i = 0; i < in.run.servers.size(); ++i) {
    if (in.run.by_server[i].ranks || !in.options.only.empty() || !in.run.servers[i].missing_ranks.empty())
      AppendRanks(document, in.run, i);
  }
}

void AddStepFields(Json& json, const SectionInput& in) {
  json.update(StepsJson(in.rank.steps, in.reader));
  for (std::size_t i = 0; i < json["stages"].size(); ++i) {
    json["stages"][i].update(BudgetJson(in.rank, &in.rank.steps.stages[i], in.reader));
  }
}

constexpr Section kSections[] = {
    {"steps", [](auto& document, auto& in) { Append(document, in.rank.steps, in.options.min_share == 0); },
     [](auto& json, auto& in) { AddStepFields(json, in); }},
    {"idle", [](auto& document, auto& in) { AppendIdle(document, in.rank, in.options.min_share); },
     [](auto& json, auto& in) { json["idle"] = ToJson(in.rank.idle, in.reader); }},
    {"layers", [](auto& document, auto& in) { Append(document, in.rank.layers, in.options.min_share); },
     [](auto& json, auto& in) { json["layers"] = ToJson(in.rank.layers, in.reader); }},
    {"floor", [](auto& document, auto& in) { Append(document, in.rank.floor); },
     [](auto& json, auto& in) { json.update(FloorJson(in.rank.floor, in.reader)); }},
    {"roofline", [](auto& document, auto& in) { Append(document, in.rank.roofline, in.options.min_share); },
     [](auto& json, auto& in) {
       json["roofline"] = ToJson(in.rank.roofline, in.options.min_share, in.reader);
       json["roofline_notes"] = NotesToJson(in.rank.roofline);
     }},
    {.name = "ranks",
     .append = AppendRanksOfServers,
     .add_fields = [](auto& json, auto& in) { AddRanksJson(json, in.run, in.reader); },
     .of_whole_run = true},
    {"ranges",
     [](auto& document, auto& in) { Append(document, in.rank.ranges, in.rank.profiler->ranges, in.options.min_share); },
     [](auto& json, auto& in) { json.update(RangesJson(in.rank.ranges, in.reader)); }},
};

std::vector<Section> ChosenSections(const ExplainOptions& options, bool of_whole_run) {
  std::vector<Section> chosen;
  for (const Section& section : kSections) {
    const bool asked = options.only.empty() || std::ranges::count(options.only, section.name) > 0;
    if (asked && section.of_whole_run == of_whole_run) chosen.push_back(section);
  }
  return chosen;
}

}  // namespace

std::vector<std::string> ExplainSections() {
  std::vector<std::string> names;
  for (const Section& section : kSections) names.emplace_back(section.name);
  return names;
}

render::Document ExplainDocument(const triage::RunAnalysis& run, const ExplainOptions& options) {
  render::Document document{render::Heading{1, "Stepscope explain"}};
  AppendHead(document, run);
  if (options.only.empty()) AppendBudgets(document, run, options.min_share);
  AppendNotes(document, run.notes);
  for (const std::size_t index : run.shown) {
    const auto& [identity, rank] = run.traces[index];
    document.emplace_back(
        render::Heading{2, run.shown.size() > 1 ? identity.path + run.TitleSuffix(index) : "Where the time goes"});
    const std::size_t heading = document.size();
    for (const Section& section : ChosenSections(options, false)) section.append(document, {run, rank, options});
    if (options.why) AppendDecisions(document, rank.decisions);
    if (document.size() == heading) document.pop_back();
  }
  const triage::RankAnalysis& shown = run.traces[run.shown.front()].second;
  for (const Section& section : ChosenSections(options, true)) section.append(document, {run, shown, options});
  return document;
}

Json ExplainJson(const triage::RunAnalysis& run, const ExplainOptions& options, JsonFor reader) {
  Json json = RunJson("stepscope.explain/1", run);
  json["traces"] = JsonArray(run.traces, [&](const auto& entry) {
    const auto& [identity, rank] = entry;
    Json trace = TraceJson(run, identity, rank);
    for (const Section& section : ChosenSections(options, false))
      section.add_fields(trace, {run, rank, options, reader});
    if (options.why) trace["decisions"] = DecisionsJson(rank.decisions);
    return trace;
  });
  const triage::RankAnalysis& shown = run.traces[run.shown.front()].second;
  for (const Section& section : ChosenSections(options, true)) section.add_fields(json, {run, shown, options, reader});
  return json;
}

}  // namespace stepscope::sections
