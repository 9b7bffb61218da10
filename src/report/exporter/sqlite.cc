#include <fmt/core.h>

#include <algorithm>

#include "base/core/files.h"
#include "base/core/json.h"
#include "base/core/resources.h"
#include "base/core/text.h"
#include "base/core/version.h"
#include "base/sqlite/database.h"
#include "report/exporter/writers.h"

namespace stepscope::exporter {
namespace {

using sqlite::Database;
using sqlite::Inserter;

// Raise this when a column is removed, or when it or a documented query changes its meaning.
constexpr int kSchemaVersion = 2;

using Number = std::optional<std::int64_t>;

template <typename T>
Number NullIf(T value, T unknown) {
  return value == unknown ? Number() : Number(value);
}

std::optional<std::string_view> NullIfEmpty(std::string_view text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

std::string_view NameOfCallKind(model::CallKind kind) {
  using enum model::CallKind;
  constexpr Named<model::CallKind> kNames[] = {{kKernelLaunch, "kernel"},
                                               {kGraphLaunch, "graph"},
                                               {kMemcpy, "memcpy"},
                                               {kMemset, "memset"},
                                               {kSynchronize, "synchronize"}};
  for (const auto& [known, name] : kNames) {
    if (known == kind) return name;
  }
  return "other";
}

class TraceTableWriter {
 public:
  explicit TraceTableWriter(Database& database)
      : ranks_(database, "ranks"),
        stages_(database, "stages"),
        steps_(database, "steps"),
        operators_(database, "operators"),
        launches_(database, "launches"),
        annotations_(database, "annotations"),
        gpu_events_(database, "gpu_events") {}

  void Add(const ExportedTrace& trace, const steps::Steps& steps) {
    exported_ = &trace;
    ++trace_;
    AddRank();
    for (const steps::StageSummary& stage : steps.stages) {
      stages_.Add(trace_, rank(), EnumName(stage.stage), steps.has_steps() ? Number(stage.steps) : Number(),
                  NullIf<Nanos>(stage.period, 0));
    }
    for (const SelectedStep& step : trace.extract.steps) AddStep(step);
    launch_ids_.assign(trace.extract.calls, 0);
    open_.clear();
    trace.extract.ForEachEvent([&](const Event& event) {
      const Description& what = trace.extract.descriptions[event.description];
      if (what.kind == Kind::kOperator) AddOperator(event, what);
      if (what.kind == Kind::kCall) AddLaunch(event, what);
      if (what.kind == Kind::kAnnotation) {
        annotations_.Add(Number(), trace_, rank(), ThreadOf(event), Text(what.name), Start(event), event.duration);
      }
      if (IsOnGpu(what.kind)) AddGpuEvent(event, what);
    });
  }

 private:
  struct OpenOperator {
    Row thread = 0;
    Nanos end = 0;
    std::int64_t id = 0;
  };

  int rank() const { return exported_->identity.rank; }
  std::string_view Text(NameId name) const { return exported_->extract.names[name]; }
  std::optional<std::string_view> TextOrNull(NameId name) const { return NullIfEmpty(Text(name)); }
  std::string_view ThreadOf(const Event& event) const { return exported_->extract.threads[event.track].tid; }
  Nanos Start(const Event& event) const { return event.start + exported_->shift; }

  void AddRank() {
    const runs::Identity& id = exported_->identity;
    const engines::Coordinates& at = id.coordinates;
    ranks_.Add(trace_, id.rank, id.recording, ValidUtf8(id.path), NullIfEmpty(id.engine), NullIfEmpty(id.device),
               NullIfEmpty(exported_->extract.metadata.host_name), id.world_size, at.tensor, at.data, at.pipeline,
               at.expert, EnumName(exported_->extract.step_source), id.partial, exported_->clock_offset,
               exported_->shift, ValidUtf8(exported_->server));
  }

  void AddStep(const SelectedStep& selected) {
    const timeline::Step& step = selected.step;
    const auto time = [&](Nanos own, bool known) { return known ? Number(own + exported_->shift) : Number(); };
    const bool on_host = step.host_start != 0 || step.host_end != 0;
    steps_.Add(trace_, rank(), selected.number, EnumName(step.load.stage), step.load.speculative, step.load.batch,
               step.load.tokens, time(step.host_start, on_host), time(step.host_end, on_host),
               time(step.start, selected.events > 0), time(step.end, selected.events > 0), step.span(), selected.events,
               selected.total, step.busy, step.idle.host, step.idle.sync, step.idle.launch, step.idle.unrecorded,
               step.idle_before.total(), step.period());
  }

  // Returns the innermost operator on the event's thread that has begun and lasts until `time`.
  Number EnclosingOperator(const Event& event, Nanos time) {
    while (!open_.empty() && (open_.back().thread != event.track || open_.back().end <= event.start)) open_.pop_back();
    const auto found =
        std::find_if(open_.rbegin(), open_.rend(), [=](const OpenOperator& op) { return op.end >= time; });
    return found == open_.rend() ? Number() : found->id;
  }

  void AddOperator(const Event& event, const Description& what) {
    const Number parent = EnclosingOperator(event, event.end());
    open_.push_back({event.track, event.end(), ++last_operator_});
    operators_.Add(last_operator_, trace_, rank(), NullIf(event.step, kNoRow), ThreadOf(event), Text(what.name),
                   Start(event), event.duration, parent, NullIf(event.external_id, kNoId), TextOrNull(what.inputs.dims),
                   TextOrNull(what.inputs.types));
  }

  void AddLaunch(const Event& event, const Description& what) {
    launch_ids_[event.call] = ++last_launch_;
    launches_.Add(last_launch_, trace_, rank(), NullIf(event.step, kNoRow), ThreadOf(event), Text(what.name),
                  Start(event), event.duration, NameOfCallKind(model::KindOfCall(Text(what.name))),
                  NullIf(event.correlation, kNoId), event.gpu_events, EnclosingOperator(event, event.start),
                  TextOrNull(what.module), TextOrNull(what.location));
  }

  void AddGpuEvent(const Event& event, const Description& what) {
    const model::Stream& stream = exported_->extract.streams[event.track];
    const engines::Stage stage = event.step == kNoRow ? engines::Stage::kOther : exported_->extract.stages[event.step];
    const std::string_view kind =
        what.kind == Kind::kKernel ? "kernel" : (what.kind == Kind::kMemcpy ? "memcpy" : "memset");
    gpu_events_.Add(Number(), trace_, rank(), NullIf(event.step, kNoRow), EnumName(stage), kind, Text(what.name),
                    Text(what.label), EnumName(what.category), stream.device, stream.id, Start(event), event.duration,
                    NullIf<std::int64_t>(what.bytes, 0), NullIf(event.correlation, kNoId),
                    event.call == kNoRow ? Number() : launch_ids_[event.call], what.in_graph,
                    TextOrNull(what.source_operator), TextOrNull(what.module), TextOrNull(what.location),
                    EnumName(what.attribution), TextOrNull(what.collective.name), TextOrNull(what.collective.group),
                    event.own, what.role == llm::Role::kNone ? std::nullopt : std::optional(EnumName(what.role)),
                    NullIf(event.layer, kNoRow));
  }

  Inserter ranks_, stages_, steps_, operators_, launches_, annotations_, gpu_events_;
  const ExportedTrace* exported_ = nullptr;
  std::int64_t trace_ = -1;
  std::int64_t last_operator_ = 0, last_launch_ = 0;
  std::vector<std::int64_t> launch_ids_;
  std::vector<OpenOperator> open_;
};

void AddFindings(Database& database, const ExportedRun& run, const triage::RunAnalysis& analysis) {
  Inserter table(database, "findings");
  for (int position = 0; const findings::Finding& finding : analysis.findings) {
    const auto trace = std::ranges::find(run.traces, finding.trace, &ExportedTrace::index) - run.traces.begin();
    const auto if_known = [&](auto figure) { return finding.trade_off ? std::nullopt : std::optional(figure); };
    table.Add(++position, NullIf(trace, std::ssize(run.traces)), analysis.traces[finding.trace].first.rank,
              EnumName(finding.stage), EnumName(finding.kind), ValidUtf8(finding.title), ValidUtf8(finding.evidence),
              ValidUtf8(finding.action), if_known(finding.saving), if_known(finding.gain), finding.unconfirmed,
              finding.may_cost_accuracy, DumpJson(finding.kernels, -1),
              ValidUtf8(analysis.ServerOf(finding.trace).name));
  }
}

void FillDatabase(Database& database, ExportedRun& run, const triage::RunAnalysis& analysis) {
  // The file gets its name only when it is complete, so a journal would protect nothing.
  database.Execute(fmt::format("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN; PRAGMA user_version = {}",
                               kSchemaVersion));
  database.Execute(std::string(ResourceContent("export/schema.sql")));
  Inserter meta(database, "meta");
  meta.Add("schema", fmt::format("stepscope.export/{}", kSchemaVersion));
  meta.Add("stepscope_version", Version());
  meta.Add("origin_ns", std::to_string(run.origin));
  AddRequestTables(database, run, analysis, run.warnings);
  Inserter warnings(database, "warnings");
  for (const Warning& warning : run.warnings) warnings.Add(warning.code, ValidUtf8(warning.message), warning.count);
  TraceTableWriter tables(database);
  for (const ExportedTrace& trace : run.traces) tables.Add(trace, analysis.traces[trace.index].second.steps);
  AddFindings(database, run, analysis);
  database.Execute(
      "CREATE INDEX gpu_events_by_step ON gpu_events (trace, step);"
      "CREATE INDEX gpu_events_by_launch ON gpu_events (launch_id);"
      "CREATE INDEX launches_by_operator ON launches (operator_id);"
      "COMMIT");
}

}  // namespace

void WriteSqlite(ExportedRun& run, const triage::RunAnalysis& analysis, const std::filesystem::path& file) {
  // SQLite needs a real file name, so a link such as /dev/stdout is resolved.
  AtomicFile output(std::filesystem::weakly_canonical(file));
  {
    Database database(output.temporary_path(), file, Database::Use::kWriteAlone);
    FillDatabase(database, run, analysis);
  }
  output.Commit();
}

}  // namespace stepscope::exporter
