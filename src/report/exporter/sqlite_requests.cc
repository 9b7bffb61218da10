#include <algorithm>

#include "base/core/text.h"
#include "base/sqlite/database.h"
#include "diagnosis/latency/splitter.h"
#include "report/exporter/writers.h"

namespace stepscope::exporter {
namespace {

using requests::IfKnown;

class RequestTableWriter {
 public:
  explicit RequestTableWriter(sqlite::Database& database)
      : loads_(database, "loads"),
        requests_(database, "requests"),
        spans_(database, "request_spans"),
        waits_(database, "request_waits") {}

  void Add(const Load& load) {
    first_ = next_;
    const requests::Table& table = load.table;
    loads_.Add(++load_, ValidUtf8(load.server.name),
               load.name.empty() ? std::nullopt : std::optional(ValidUtf8(load.name)), ValidUtf8(load.path),
               std::string_view(table.from_client ? "client" : "engine"), load.profiled, load.same_clock);
    const latency::Splitter splitter(table, load.server);
    latency::Split split;
    for (latency::RequestIndex index = 0; index < table.requests.size(); ++index, ++next_) {
      const requests::Request& request = table.requests[index];
      std::optional<std::string_view> server_id;
      if (!table.server_ids.empty() && !table.server_ids[index].empty()) server_id = table.server_ids[index];
      requests_.Add(next_, load_, request.id, server_id, request.sent + load.shift, request.latency(), request.ttft(),
                    IfKnown(request.longest_gap), IfKnown(request.input_tokens), IfKnown(request.cached_tokens),
                    IfKnown(request.output_tokens), IfKnown(request.preemptions), load.IsCutOff(index));
      splitter.Explain(index, split);
      for (int position = 0; const latency::Span& span : split.spans) {
        if (span.length <= 0) continue;
        spans_.Add(next_, position++, EnumName(span.part), span.start + load.shift, span.length,
                   span.culprit == latency::kNobody ? std::nullopt : std::optional(first_ + span.culprit));
      }
    }
  }

  // Adds the waits of the load that was added last, in the traces that are exported.
  void AddWaits(const Load& load, const std::vector<triage::RequestWait>& waits, const ExportedRun& run) {
    for (const triage::RequestWait& wait : waits) {
      const auto trace = std::ranges::find(run.traces, wait.trace, &ExportedTrace::index) - run.traces.begin();
      if (trace == std::ssize(run.traces)) continue;
      waits_.Add(first_ + wait.request, EnumName(wait.kind), wait.start_ns - load.table.start_ns + load.shift,
                 wait.length, trace, wait.first_step, wait.last_step, wait.main_step, wait.traced);
    }
  }

 private:
  sqlite::Inserter loads_, requests_, spans_, waits_;
  std::int64_t load_ = 0;
  std::int64_t first_ = 1, next_ = 1;  // The keys of the latest load's first request, and of the next request.
};

}  // namespace

void AddRequestTables(sqlite::Database& database, const ExportedRun& run, const triage::RunAnalysis& analysis,
                      Warnings& warnings) {
  RequestTableWriter writer(database);
  for (const Load& load : run.loads) {
    writer.Add(load);
    if (!load.has_traces()) continue;
    const triage::LinkedWaits linked = triage::LinkWaits(analysis, load.traces, load);
    if (!linked.not_known.empty()) warnings.push_back({"request_waits", linked.not_known});
    writer.AddWaits(load, linked.waits, run);
  }
}

}  // namespace stepscope::exporter
