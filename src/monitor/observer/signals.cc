#include "monitor/observer/signals.h"

#include <sys/wait.h>

#include <algorithm>

#include "base/core/error.h"
#include "base/core/json_writer.h"
#include "base/core/numbers.h"
#include "base/core/text.h"
#include "base/core/version.h"
#include "base/metrics/prometheus_writer.h"
#include "base/os/clock.h"
#include "base/os/process.h"
#include "diagnosis/vitals/vitals.h"
#include "monitor/history/folder.h"

namespace stepscope::observer {
namespace {

using rules::Pause, vitals::Vitals;

// Rates and the engine's vitals cover this much time if the request names no window.
constexpr Nanos kRecent = 10 * kSecond;

std::string_view StateName(const State& state) {
  const bool answers = state.engine.state == EngineState::kUp || state.engine.state == EngineState::kRunning;
  if (!answers || state.stalls.pause() == Pause::kNone) return EnumName(state.engine.state);
  return state.stalls.pause() == Pause::kAsleep ? "asleep" : "paused";
}

class SignalsWriter {
 public:
  SignalsWriter(const State& state, const SignalsQuery& query, Nanos now)
      : state_(state),
        query_(query),
        now_(now),
        recent_(state.store.Last(query.window_ns != 0 ? query.window_ns : kRecent, state.LatestTime(now))),
        window_(query.window_ns != 0 ? recent_ : metrics::Window()),
        engine_pid_(std::to_string(state.engine.pid)) {}

  std::string Write() {
    json_.Reserve(400 * state_.store.series().size());
    json_.Object([&] {
      json_.Field("schema", "stepscope.signals/1");
      json_.Key("profiler").Object([&] { json_.Field("name", "stepscope").Field("version", Version()); });
      json_.Field("payload_ns", ToWallClock(now_)).Field("start_ns", ToWallClock(state_.start_ns)).Key("window_ns");
      query_.window_ns == 0 ? json_.Null()
                            : json_.Value(state_.LatestTime(now_) - std::max(window_.start_ns(), state_.start_ns));
      json_.Field("context", state_.context);
      json_.Key("engine").Object([&] { WriteEngine(); });
      WriteFindings();
      WriteIncidents();
      WriteErrors();
      WriteSources();
      json_.Key("metrics").Objects(state_.store.series(), [&](const auto& entry) { WriteMetric(entry.second); });
      WriteGraphs();
      json_.Key("resources").Objects(state_.resources, [&](const auto& entry) {
        const auto& [resource, first_ns, last_ns] = entry.second;
        json_.Field("kind", resource.kind).Field("tags", resource.tags).Field("attributes", resource.attributes);
        json_.Field("first_seen_ts", ToWallClock(first_ns) / kSecond)
            .Field("last_seen_ts", ToWallClock(last_ns) / kSecond);
      });
    });
    return json_.Finish();
  }

 private:
  // Converts a time to the machine's clock, which may have been set since the start.
  Nanos ToWallClock(Nanos time) const { return time + clock_step_; }

  void WriteEngine() {
    const EngineStatus& engine = state_.engine;
    json_.FieldOrNull("id", engine.description->id).FieldOrNull("name", engine.name);
    json_.Field("pid", engine.pid).Field("state", StateName(state_));
    const bool shows_progress = state_.stalls.can_detect() && state_.end_ns == 0;
    json_.FieldOrNull("progress", shows_progress ? EnumName(state_.stalls.phase()) : "");
    if (const std::optional<int> status = engine.wait_status) {
      json_.Key("exit").Object([&] {
        json_.Field("status", WIFEXITED(*status) ? std::optional(WEXITSTATUS(*status)) : std::nullopt);
        json_.Field("signal", WIFSIGNALED(*status) ? std::optional(WTERMSIG(*status)) : std::nullopt);
        json_.Field("description", os::DescribeExit(*status)).Field("exit_ns", ToWallClock(state_.end_ns));
      });
    } else {
      json_.Key("exit").Null();
    }
    const Vitals vitals = vitals::Measure(state_.store, recent_, state_.end_ns != 0);
    json_.Field("running", vitals.running).Field("waiting", vitals.waiting);
    json_.Field("kv_cache_usage", vitals.kv_cache_usage).Field("preemptions", vitals.preemptions);
    WriteRatesAndLatencies(vitals);
    if (query_.window_ns != 0) return;
    json_.Key("whole_run").Object([&] {
      WriteRatesAndLatencies(vitals::Measure(state_.store, {}, state_.end_ns != 0));
    });
  }

  void WriteRatesAndLatencies(const Vitals& vitals) {
    json_.Field("input_tokens_per_second", vitals.input_tokens_per_second);
    json_.Field("output_tokens_per_second", vitals.output_tokens_per_second);
    json_.Field("requests_per_second", vitals.requests_per_second);
    for (const auto& [name, latencies] :
         {std::pair("first_token_seconds", &vitals.first_token), {"inter_token_seconds", &vitals.between_tokens}}) {
      json_.Field(std::string("mean_") + name, latencies->mean).Field(std::string("p50_") + name, latencies->p50);
      json_.Field(std::string("p99_") + name, latencies->p99);
    }
  }

  void WriteFindings() {
    std::vector<Finding> shown = state_.findings;
    // A stall is held back until its incident has evidence.
    std::erase_if(shown, [&](const Finding& finding) {
      const auto is_pending = [&](const Incident& each) { return each.Matches(finding) && !each.shown; };
      return finding.kind == Kind::kStalled && std::ranges::any_of(state_.incidents, is_pending);
    });
    json_.Key("findings").Objects(shown, [&](const Finding& finding) {
      json_.Field("code", AlarmCode(finding)).Field("kind", EnumName(finding.kind));
      json_.Field("severity", EnumName(finding.severity));
      json_.Field("title", finding.title).Field("evidence", finding.evidence).FieldOrNull("action", finding.action);
      json_.Field("since_ns", ToWallClock(finding.since_ns));
    });
  }

  // Incidents are listed for the whole run, whatever the window, since they are the reason to look.
  void WriteIncidents() {
    std::vector<Incident> shown;
    std::ranges::copy_if(state_.incidents, std::back_inserter(shown), &Incident::shown);
    json_.Key("incidents").Objects(shown, [&](const Incident& incident) {
      json_.Field("code", incident.code).Field("kind", EnumName(incident.kind));
      json_.Field("severity", incident.severity).Field("title", incident.title);
      json_.Field("start_ns", ToWallClock(incident.start_ns))
          .Field("end_ns", incident.end_ns == 0 ? std::nullopt : std::optional(ToWallClock(incident.end_ns)));
      json_.Field("evidence", incident.evidence).FieldOrNull("action", incident.action);
      const std::filesystem::path folder = state_.history_folder / history::kIncidentsName / incident.folder;
      json_.FieldOrNull("folder", incident.folder.empty() ? "" : folder.string());
    });
  }

  void WriteErrors() {
    std::vector<console::Entry> entries = state_.console.Entries();
    const std::optional<console::Entry> cause = state_.console.RootCause();
    if (query_.window_ns != 0)
      std::erase_if(entries, [&](const auto& entry) { return entry.last_ns < window_.start_ns(); });
    json_.Field("distinct_errors", entries.size());
    if (entries.size() > query_.errors) {
      // The entry that says how the engine ended is always kept.
      const auto kept_end = entries.begin() + static_cast<std::ptrdiff_t>(query_.errors);
      const auto exit = std::find_if(kept_end, entries.end(),
                                     [](const auto& entry) { return entry.stream == console::Stream::kExit; });
      if (exit != entries.end() && query_.errors > 1) std::iter_swap(exit, kept_end - 1);
      entries.erase(kept_end, entries.end());
    }
    json_.Key("errors").Objects(entries, [&](const console::Entry& entry) {
      metrics::Tags tags = {{"process.pid", entry.pid ? std::to_string(*entry.pid) : engine_pid_},
                            {"stream", std::string(EnumName(entry.stream))}};
      if (!entry.logger.empty()) tags.emplace_back("scope.name", entry.logger);
      json_.Field("level", EnumName(entry.level)).Field("message", entry.message);
      json_.FieldOrNull("exception", entry.detail).Field("log_ns", ToWallClock(entry.last_ns)).Field("tags", tags);
      json_.Field("first_ns", ToWallClock(entry.first_ns)).Field("count", entry.count);
      json_.Key("processes").Values(entry.processes);
      json_.FieldOrNull("class", entry.ClassName()).FieldOrNull("advice", entry.advice);
      json_.Field("root_cause", cause && cause->id == entry.id)
          .Field("consequence", entry.role == console::ErrorRole::kConsequence);
    });
  }

  void WriteSources() {
    json_.Key("sources").Objects(state_.sources, [&](const auto& entry) {
      const auto& [name, source] = entry;
      json_.Field("name", name).Field("state", EnumName(source.state)).FieldOrNull("reason", source.reason);
    });
    json_.Key("collectors").Objects(state_.gpu_processes, [&](const GpuProcess& process) {
      json_.Field("pid", process.pid).Field("rank", process.rank < 0 ? std::nullopt : std::optional(process.rank));
      json_.FieldOrNull("title", process.title).Field("vendor", Name(process.vendor));
      json_.Field("experimental", process.vendor == snapshot::Vendor::kRocm);
      json_.Field("alive", process.alive).Field("state", Name(process.state)).FieldOrNull("reason", process.reason);
      json_.Key("notes").Values(process.notes);
      json_.FieldOrNull("library", process.library).Field("library_version", process.library_version);
    });
    json_.Key("warnings").Array([&] {
      for (const auto& entry : state_.sources) {
        if (entry.second.state != SourceState::kPartial) continue;
        json_.Object([&] { json_.Field("code", entry.first).Field("message", entry.second.reason).Field("count", 1); });
      }
    });
  }

  void WriteMetric(const metrics::Series& series) {
    const metrics::Sample& sample = series.latest;
    json_.Field("name", sample.name).Field("type", EnumName(sample.type));
    json_.Key("tags").Object([&] {
      for (const auto& [key, value] : sample.tags) json_.Field(key, value);
      if (series.origin == metrics::Origin::kEngine) json_.Field("process.pid", engine_pid_);
    });
    window_.Values(series, values_);
    json_.Key("stats").Object([&] { WriteStats(series); });
    json_.Field("updated_ns", ToWallClock(series.updated_ns));
    if (series.stale) json_.Field("stale", true);
  }

  void WriteStats(const metrics::Series& series) {
    switch (series.latest.type) {
      case metrics::Type::kGauge:
        // After the exit, every figure is the last one seen. Before it, an old value must not look current.
        json_.Field("value", series.stale && state_.end_ns == 0 ? std::nullopt : std::optional(values_[0]));
        return;
      case metrics::Type::kCounter:
        json_.Field("total", values_[0]).Field("rate", recent_.PerSecond(series));
        return;
      case metrics::Type::kHistogram:
        return WriteHistogram(series);
      case metrics::Type::kProfile:
        const auto largest = metrics::LargestFrames(series.latest, values_, query_.frames);
        json_.Key("frames").Objects(largest, [&](const metrics::FrameTotal& total) {
          WriteFrameNames(*total.frame);
          json_.Field("value", total.value).Field("samples", total.samples);
        });
    }
  }

  void WriteFrameNames(const metrics::Frame& frame) {
    json_.Field("name", frame.name);
    if (!frame.label.empty()) json_.Field("label", frame.label);
    if (!frame.category.empty()) json_.Field("category", frame.category);
  }

  void WriteHistogram(const metrics::Series& series) {
    const metrics::Sample& sample = series.latest;
    const double count = values_[metrics::kCount], sum = values_[metrics::kSum];
    const bool whole_run = query_.window_ns == 0;
    json_.Field("count", count).Field("sum", sum);
    json_.Field("min", whole_run ? sample.min : std::nullopt).Field("max", whole_run ? sample.max : std::nullopt);
    json_.Field("mean", count > 0 ? std::optional(sum / count) : std::nullopt);
    const std::span<const double> bins = std::span(values_).subspan(metrics::kFirstBin);
    for (const auto& [key, fraction] : {std::pair("p50", 0.5), {"p95", 0.95}, {"p99", 0.99}}) {
      const std::optional<double> bound = metrics::BinQuantile(sample.bounds, bins, fraction);
      json_.Field(key, bound || count == 0 ? bound : sample.max);
    }
    if (sample.bounds.empty()) {
      json_.Key("bins").Null().Key("counts").Null().Key("overflow").Null();
    } else {
      // As in Graphsignal, the last bin also counts the values above its bound. The percentiles above do not put them
      // there, since they would then be too low.
      std::vector<double> counts(bins.begin(), bins.end() - 1);
      counts.back() += bins.back();
      json_.Key("bins").Values(sample.bounds).Key("counts").Values(counts).Field("overflow", bins.back());
    }
    json_.Field("rate", recent_.PerSecond(series));
  }

  // Writes what each graph contains, once for all ranks. The graphs with the most time come first.
  void WriteGraphs() {
    std::map<std::string_view, double> times;
    for (const metrics::Series* series : state_.store.Named("cuda_graphs_nanoseconds")) {
      window_.Values(*series, values_);
      for (std::size_t i = 0; i < series->latest.frames.size(); ++i)
        times[series->latest.frames[i]->name] += values_[2 * i];
    }
    std::vector<std::pair<std::string, double>> chosen;
    for (const auto& [name, contents] : state_.graphs) {
      if (times.contains(name)) chosen.emplace_back(name, times[name]);
    }
    std::stable_sort(chosen.begin(), chosen.end(), [](const auto& a, const auto& b) { return a.second > b.second; });
    chosen.resize(std::min(chosen.size(), query_.graphs));
    json_.Key("graphs").Objects(chosen, [&](const auto& graph) {
      json_.Field("name", graph.first).Key("nodes").Objects(state_.graphs.at(graph.first).nodes, [&](const auto& node) {
        WriteFrameNames(*node.first);
        json_.Field("count", node.second);
      });
    });
  }

  const State& state_;
  const SignalsQuery& query_;
  const Nanos now_;
  const metrics::Window recent_, window_;
  const std::string engine_pid_;
  const Nanos clock_step_ = os::ClockStep(metrics::Now());
  JsonWriter json_;
  std::vector<double> values_;
};

SignalsQuery ParseQuery(const std::map<std::string, std::string>& parameters) {
  SignalsQuery query;
  for (const auto& [name, text] : parameters) {
    if (name == "window") {
      query.window_ns = ParseDuration(text, "window");
      if (query.window_ns == 0 || query.window_ns > metrics::Store::kMaxWindow) {
        throw InputError(
            "window must be above 0 and at most 1h. Leave it out to cover the whole run, or use `stepscope history`.");
      }
      continue;
    }
    std::size_t* limit = name == "frames"   ? &query.frames
                         : name == "errors" ? &query.errors
                         : name == "graphs" ? &query.graphs
                                            : nullptr;
    if (!limit)
      throw InputError("/signals has no parameter " + Shorten(Printable(name), 60) +
                       ". It takes window, frames, errors and graphs.");
    const auto number = ParseNumber<std::size_t>(text);
    if (!number) throw InputError(name + " must be a whole number.");
    *limit = *number;
  }
  return query;
}

// Answers a load balancer's probe.
endpoint::Reply Readiness(const State& state) {
  const EngineState engine = state.engine.state;
  const bool serves = (engine == EngineState::kUp || engine == EngineState::kRunning) && !state.engine.refuses_requests;
  // Routers share their workers, so one hung worker would otherwise take every router out of rotation.
  const bool stalled = std::ranges::any_of(state.findings, [&](const Finding& finding) {
    return finding.kind == Kind::kStalled && (finding.subject.empty() || !state.stalls.HasWorkingWorker());
  });
  const std::string_view status = stalled ? "stalled" : serves ? "ok" : StateName(state);
  return {serves && !stalled ? 200 : 503, R"({"status":")" + std::string(status) + "\"}"};
}

}  // namespace

std::string WriteSignals(const State& state, const SignalsQuery& query, Nanos now) {
  return SignalsWriter(state, query, now).Write();
}

endpoint::Reply Route(State& state, const endpoint::Request& request) {
  if (request.path == "/health") return {.body = R"({"status":"ok"})"};
  const std::lock_guard lock(state.mutex);
  if (request.path == "/ready") return Readiness(state);
  if (request.path == "/signals") return {.body = WriteSignals(state, ParseQuery(request.query), metrics::Now())};
  if (request.path == "/metrics")
    return {.body = metrics::WritePrometheusText(state.store),
            .content_type = "text/plain; version=0.0.4; charset=utf-8"};
  return endpoint::ErrorReply(404, "there is no such route. Use /signals, /metrics, /health or /ready.");
}

}  // namespace stepscope::observer
