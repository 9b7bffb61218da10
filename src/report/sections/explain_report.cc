#include "report/sections/explain_report.h"

#include "report/sections/head.h"
#include "report/sections/idle_report.h"
#include "report/sections/layers_report.h"
#include "report/sections/ranges_report.h"
#include "report/sections/ranks_report.h"
#include "report/sections/roofline_report.h"
#include "report/sections/steps_report.h"

namespace stepscope::sections {

std::vector<std::string> ExplainSections() { return {"steps", "idle", "layers", "roofline", "ranks", "ranges"}; }

render::Document ExplainDocument(const findings::RunAnalysis& run, const ExplainOptions& options) {
  render::Document document;
  AppendHead(document, "Stepscope explain", run);
  AppendNotes(document, run);
  for (const std::size_t index : run.shown) {
    const auto& [identity, rank] = run.traces[index];
    document.emplace_back(render::Heading{2, run.shown.size() > 1 ? identity.path : "Where the time goes"});
    const std::size_t heading = document.size();
    if (options.Shows("steps")) Append(document, rank.steps, options.min_share == 0);
    if (options.Shows("idle")) AppendIdle(document, rank, options.min_share);
    if (options.Shows("layers")) Append(document, rank.layers, options.min_share);
    if (options.Shows("roofline")) Append(document, rank.roofline, options.min_share);
    if (options.Shows("ranges")) Append(document, rank.ranges, options.min_share);
    if (document.size() == heading) document.pop_back();
  }
  if (options.Shows("ranks") && run.ranks) {
    Append(document, *run.ranks);
  } else if (options.Shows("ranks") && (!options.only.empty() || !run.missing_ranks.empty())) {
    document.emplace_back(render::Heading{2, "Ranks"});
    document.emplace_back(
        render::Paragraph{"Not known: there is one rank's trace. Pass the folder that holds all ranks'."});
  }
  return document;
}

Json ExplainJson(const findings::RunAnalysis& run, const ExplainOptions& options) {
  Json json = RunJson("stepscope.explain/1", run);
  json["traces"] = JsonArray(run.traces, [&](const auto& entry) {
    const auto& [identity, rank] = entry;
    Json trace = TraceJson(identity, rank);
    if (options.Shows("steps")) trace.update(StepsJson(rank.steps));
    if (options.Shows("idle")) trace["idle"] = ToJson(rank.idle);
    if (options.Shows("layers")) trace["layers"] = ToJson(rank.layers);
    if (options.Shows("roofline")) {
      trace["roofline"] = ToJson(rank.roofline, options.min_share);
      trace["roofline_notes"] = NotesToJson(rank.roofline);
    }
    if (options.Shows("ranges")) trace.update(RangesJson(rank.ranges));
    return trace;
  });
  if (options.Shows("ranks")) json["ranks"] = run.ranks ? ToJson(*run.ranks) : Json();
  return json;
}

}  // namespace stepscope::sections
