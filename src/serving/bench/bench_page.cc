#include "serving/bench/bench_page.h"

#include <optional>
#include <string>

#include "diagnosis/findings/findings_json.h"
#include "diagnosis/latency/page.h"
#include "serving/bench/bench_report.h"
#include "serving/bench/run_columns.h"
#include "serving/bench/slo.h"

namespace stepscope::bench {

Json ToPage(const BenchResult& result) {
  const latency::PageRoom room = latency::PageRoom().SharedBy(result.runs.size());
  const auto run_json = [&](const BenchRun& run) {
    Json json = kRunColumns.ToJson(run, {}, render::JsonFor::kPage);
    json["latencies"] = kLatencyColumns.ToJson(LatencyRows(run.summary));
    json["findings"] = JsonArray(run.analysis.findings, findings::FindingJson);
    json["notes"] = JsonArray(run.analysis.notes, [](const findings::Note& note) { return note.text; });
    json["requests"] = latency::RequestsPage(run.table, run.described, run.analysis, room);
    return json;
  };
  Json slos = Json::object();
  for (const auto& [latency, limit] : result.runs[0].summary_options.limits_ms)
    slos[std::string(EnumName(latency))] = limit;
  const std::optional<LoadWithinSlo> within = HighestLoadWithinSlo(result);
  return {{"schema", "stepscope.bench/1"},
          {"warnings", stepscope::ToJson(result.warnings)},
          {"head", WorkloadFacts(result.runs[0]).rows},
          {"slos_ms", slos},
          {"within_slo", within ? ToJson(*within) : Json()},
          {"runs", JsonArray(result.runs, run_json)}};
}

}  // namespace stepscope::bench
