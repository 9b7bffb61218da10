#include "monitor/top/view.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "base/core/text.h"
#include "base/core/units.h"
#include "base/render/columns.h"
#include "diagnosis/findings/findings_list.h"
#include "monitor/history/history_report.h"

namespace stepscope::top {
namespace {

using render::Columns, render::kDigits, render::kName, render::kProse, render::kWord;
using Figure = std::optional<double>;

// A /signals document with its series indexed by name. Any field may be missing or have the wrong type.
class Signals {
 public:
  struct Frame {
    std::string name, label, category;
    double value = 0, samples = 0;
  };

  explicit Signals(const Json& json) : json_(json) {
    for (const Json& series : Member(json, "metrics")) series_.emplace(TextAt(series, "name"), &series);
  }

  const Json& operator[](const char* key) const { return Member(json_, key); }
  bool has_window() const { return NumberAt(json_, "window_ns").has_value(); }
  // Returns the time from `object[key]` until the document was written, or until the engine exited.
  double Since(const Json& object, const char* key) const {
    const double now =
        NumberAt(Member((*this)["engine"], "exit"), "exit_ns").value_or(NumberAt(json_, "payload_ns").value_or(0));
    return now - NumberAt(object, key).value_or(now);
  }

  // Adds up one statistic over the series of that name that belong to the resource.
  Figure Stat(const Json& resource, const std::string& name, const char* stat = "value") const {
    Figure sum;
    for (const Json* stats : StatsOf(name, &resource)) {
      if (const Figure number = NumberAt(*stats, stat)) sum = sum.value_or(0) + *number;
    }
    return sum;
  }

  // Adds up a profile's frames over the resource's series, or over all series. The largest comes first.
  std::vector<Frame> Frames(const std::string& name, const Json* resource = nullptr) const {
    std::vector<Frame> sums;
    std::map<std::string, std::size_t> indices;
    for (const Json* stats : StatsOf(name, resource)) {
      for (const Json& frame : Member(*stats, "frames")) {
        const auto [index, is_new] = indices.try_emplace(TextAt(frame, "name"), sums.size());
        if (is_new) sums.push_back({index->first, TextAt(frame, "label"), TextAt(frame, "category")});
        sums[index->second].value += NumberAt(frame, "value").value_or(0);
        sums[index->second].samples += NumberAt(frame, "samples").value_or(0);
      }
    }
    std::ranges::stable_sort(sums, std::greater(), &Frame::value);
    return sums;
  }

  std::vector<const Json*> Resources(std::string_view kind) const {
    std::vector<const Json*> found;
    for (const Json& resource : (*this)["resources"]) {
      const Json& tags = Member(resource, "tags");
      if (TextAt(resource, "kind") == kind && tags.is_object() && !tags.empty()) found.push_back(&resource);
    }
    return found;
  }

 private:
  // A process is identified by its pid, and a device by its first tag.
  std::vector<const Json*> StatsOf(const std::string& name, const Json* resource) const {
    const Json& tags = Member(resource != nullptr ? *resource : json_, "tags");
    const std::string tag = resource == nullptr || tags.contains("process.pid") ? "process.pid" : tags.begin().key();
    std::vector<const Json*> found;
    for (auto [at, end] = series_.equal_range(name); at != end; ++at) {
      if (resource == nullptr || TextAt(Member(*at->second, "tags"), tag.c_str()) == TextAt(tags, tag.c_str()))
        found.push_back(&Member(*at->second, "stats"));
    }
    return found;
  }

  const Json& json_;
  std::multimap<std::string, const Json*> series_;
};

constexpr const char* kUnknown = "-";

std::string Whole(Figure value, const char* unit = "") {
  return value ? fmt::format("{:.0f}{}", *value, unit) : kUnknown;
}
std::string Rate(Figure value) { return value > 0 && value < 10 ? fmt::format("{:.1f}", *value) : Whole(value); }
std::string Bytes(Figure value) { return value ? FormatBytes(static_cast<std::int64_t>(*value)) : kUnknown; }
std::string Duration(Figure value, double nanos = 1) {
  return value ? FormatDuration(static_cast<Nanos>(std::min(*value * nanos, 9e18))) : kUnknown;
}
std::string Percent(Figure part, double whole) { return part && whole > 0 ? FormatShare(*part / whole) : kUnknown; }
std::string Age(double nanos) { return FormatLongDuration(static_cast<Nanos>(std::clamp(nanos, 0.0, 9e18))); }

// A histogram gives only the bucket in which a percentile lies. Beyond the last bucket, the figure is an estimate.
std::string Percentile(const Signals& signals, Figure seconds) {
  if (!seconds) return kUnknown;
  const auto has_bound = [&](const Json& series) {
    const Json& stats = Member(series, "stats");
    const Json& bounds = Member(stats, "bins");
    if (!bounds.is_array() || std::find(bounds.begin(), bounds.end(), *seconds) == bounds.end()) return false;
    return bounds.back() != *seconds || NumberAt(stats, "overflow") == 0;
  };
  const Json& all = signals["metrics"];
  return (std::any_of(all.begin(), all.end(), has_bound) ? "at most " : "about ") + Duration(seconds, 1e9);
}

Figure CpuRate(const Json& process, const Signals& signals) {
  return signals.Stat(process, "process_cpu_nanoseconds", "rate");
}
Figure GpuRate(const Json& process, const Signals& signals) {
  const Figure cuda = signals.Stat(process, "cuda_device_busy_nanoseconds", "rate");
  return cuda ? cuda : signals.Stat(process, "rocm_device_busy_nanoseconds", "rate");
}

// Threads are read less often than processes, so their share of the process's time is more accurate than their share
// of the window.
std::string BusiestThreads(const Json& process, const Signals& signals) {
  const auto threads = signals.Frames("process_threads_cpu_nanoseconds", &process);
  double total = 0;
  for (const auto& thread : threads) total += thread.value;
  const Figure cpu = CpuRate(process, signals);
  return cpu && total > 0 ? Percent(*cpu * threads[0].value / total, 1e9) + " " + threads[0].name : kUnknown;
}

std::string Lasted(const Json& incident, const Signals& signals) {
  return NumberAt(incident, "end_ns") ? Age(signals.Since(incident, "start_ns") - signals.Since(incident, "end_ns"))
                                      : "ongoing";
}
std::string Attribute(const Json& resource, const char* key) { return TextAt(Member(resource, "attributes"), key); }

// clang-format off
const Columns<Json, Signals> kIncidentColumns("", {
    {"kind", "Kind", kWord, [](auto& r) { return history::NameOfIncident(TextAt(r, "code")); }},
    {"ago", "Ago", kDigits, [](auto& r, auto& s) { return Age(s.Since(r, "start_ns")); }},
    {"lasted", "Lasted", kDigits, [](auto& r, auto& s) { return Lasted(r, s); }},
    {"evidence", "Evidence", kProse, [](auto& r) { return TextAt(r, "evidence"); }}});

// The row is the object that holds the rates and latencies.
const Columns<Json, Signals> kEngineColumns("", {
    {"running", "Running", kDigits, [](auto&, auto& s) { return Whole(NumberAt(s["engine"], "running")); }},
    {"waiting", "Waiting", kDigits, [](auto&, auto& s) { return Whole(NumberAt(s["engine"], "waiting")); }},
    {"kv", "KV cache", kDigits, [](auto&, auto& s) { return Percent(NumberAt(s["engine"], "kv_cache_usage"), 1); }},
    {"input", "In tok/s", kDigits, [](auto& r) { return Rate(NumberAt(r, "input_tokens_per_second")); }},
    {"output", "Out tok/s", kDigits, [](auto& r) { return Rate(NumberAt(r, "output_tokens_per_second")); }},
    {"ttft", "Mean TTFT", kDigits, [](auto& r) { return Duration(NumberAt(r, "mean_first_token_seconds"), 1e9); }},
    {"ttft99", "P99", kDigits, [](auto& r, auto& s) { return Percentile(s, NumberAt(r, "p99_first_token_seconds")); }},
    {"itl", "Mean ITL", kDigits, [](auto& r) { return Duration(NumberAt(r, "mean_inter_token_seconds"), 1e9); }},
    {"itl99", "P99", kDigits, [](auto& r, auto& s) { return Percentile(s, NumberAt(r, "p99_inter_token_seconds")); }}});

const Columns<Json, Signals> kGpuColumns("", {
    {"name", "GPU", kName, [](auto& r) { return Attribute(r, "device.name"); }},
    {"bus", "Bus", kWord, [](auto& r) { return TextAt(Member(r, "tags"), "device.bus_id"); }},
    {"busy", "Busy", kDigits, [](auto& r, auto& s) { return Whole(s.Stat(r, "gpu_utilization_percent"), "%"); }},
    {"memory", "Memory", kDigits, [](auto& r, auto& s) { return Bytes(s.Stat(r, "gpu_memory_used_bytes")); }},
    {"total", "Total", kDigits, [](auto& r, auto& s) { return Bytes(s.Stat(r, "gpu_memory_total_bytes")); }},
    {"power", "Power", kDigits, [](auto& r, auto& s) { return Whole(s.Stat(r, "gpu_power_usage_watts"), " W"); }},
    {"clock", "SM clock", kDigits, [](auto& r, auto& s) { return Whole(s.Stat(r, "gpu_clock_sm_megahertz"), " MHz"); }},
    {"temp", "Temp", kDigits, [](auto& r, auto& s) { return Whole(s.Stat(r, "gpu_temperature_celsius"), " °C"); }}});

const Columns<Signals::Frame, double> kKernelColumns("", {
    {"share", "Share", kDigits, [](auto& r, double total) { return Percent(r.value, total); }},
    {"time", "Time", kDigits, [](auto& r) { return Duration(r.value); }},
    {"launches", "Launches", kDigits, [](auto& r) { return Whole(r.samples); }},
    {"mean", "Mean", kDigits, [](auto& r) { return Duration(r.value / std::max(r.samples, 1.0)); }},
    {"category", "Category", kWord, [](auto& r) { return r.category; }},
    {"kernel", "Kernel", kName, [](auto& r) { return r.label.empty() ? r.name : r.label; }}});

const Columns<Json, Signals> kErrorColumns("", {
    {"level", "Level", kWord, [](auto& r) { return TextAt(r, "level"); }},
    {"ago", "Ago", kDigits, [](auto& r, auto& s) { return Age(s.Since(r, "log_ns")); }},
    {"count", "Count", kDigits, [](auto& r) { return Whole(NumberAt(r, "count")); }},
    {"message", "Message", kName, [](auto& r) { return Shorten(Printable(TextAt(r, "message")), 160); }}});

const Columns<Json, Signals> kProcessColumns("", {
    {"pid", "PID", kDigits, [](auto& r) { return TextAt(Member(r, "tags"), "process.pid"); }},
    {"gpu", "GPU busy", kDigits, [](auto& r, auto& s) { return Percent(GpuRate(r, s), 1e9); }},
    {"cpu", "CPU", kDigits, [](auto& r, auto& s) { return Percent(CpuRate(r, s), 1e9); }},
    {"memory", "Memory", kDigits, [](auto& r, auto& s) { return Bytes(s.Stat(r, "process_memory_usage_bytes")); }},
    {"threads", "Busiest threads", kName, [](auto& r, auto& s) { return BusiestThreads(r, s); }},
    {"command", "Command", kName, [](auto& r) { return Shorten(Printable(Attribute(r, "process.command_line")), 80); }}});
// clang-format on

std::string Title(const Json& json, const Signals& signals) {
  const Json& engine = signals["engine"];
  const std::string name = TextAt(engine, "name"), exit = TextAt(Member(engine, "exit"), "description");
  const std::string age = Age(signals.Since(json, "start_ns"));
  return fmt::format(
      "{} on {}: {}. Figures cover {}.", name.empty() ? "Process " + Whole(NumberAt(engine, "pid")) : name,
      TextAt(signals["context"], "host.name"),
      exit.empty() ? fmt::format("{}, started {} ago", TextAt(engine, "state"), age) : exit + " after " + age,
      signals.has_window() ? "the last " + Age(*NumberAt(json, "window_ns")) : "the whole run");
}

render::Block FindingsList(const Signals& signals) {
  render::NumberedList list;
  for (const Json& each : signals["findings"]) {
    list.items.push_back(findings::ListItem(
        {.title = TextAt(each, "title"), .evidence = TextAt(each, "evidence"), .action = TextAt(each, "action")}));
  }
  return list.items.empty() ? render::Block(render::Paragraph{"No findings."}) : std::move(list);
}

render::Table KernelTable(const Signals& signals) {
  std::vector<Signals::Frame> rows;
  double total = 0;
  for (const std::string vendor : {"cuda_", "rocm_"}) {
    for (const std::string family : {"kernels", "graphs", "memcpy", "memset"}) {
      for (Signals::Frame& frame : signals.Frames(vendor + family + "_nanoseconds")) {
        if (family == "graphs") frame.label = frame.name + (frame.label.empty() ? "" : " (" + frame.label + ")");
        if (family.starts_with("mem")) frame.label = family + " " + frame.name;
        if (family != "kernels") frame.category = family == "graphs" ? "graph" : "memory";
        total += rows.emplace_back(std::move(frame)).value;
      }
    }
  }
  std::ranges::stable_sort(rows, std::greater(), &Signals::Frame::value);
  return kKernelColumns.ToTable(rows, total);
}

render::Table ProcessTable(const Signals& signals) {
  std::vector<const Json*> rows = signals.Resources("process");
  std::erase_if(rows, [&](const Json* row) { return !signals.Stat(*row, "process_memory_usage_bytes"); });
  const auto use = [&](const Json* row) {
    return GpuRate(*row, signals).value_or(0) + CpuRate(*row, signals).value_or(0);
  };
  std::ranges::stable_sort(rows, std::greater(), use);
  return kProcessColumns.ToTable(rows, signals);
}

// Lists each source that has a problem, except those for a GPU vendor that this host does not have.
render::Facts MissingSources(const Signals& signals) {
  std::map<std::string, bool> works;
  for (const Json& source : signals["sources"]) works[TextAt(source, "name")] = TextAt(source, "state") == "ok";
  const bool nvidia = works["nvml"] || works["cuda"], amd = works["amd"] || works["rocm"];
  render::Facts facts;
  for (const Json& source : signals["sources"]) {
    const std::string name = TextAt(source, "name"), reason = TextAt(source, "reason");
    const bool other_vendor =
        (nvidia && (name == "amd" || name == "rocm")) || (amd && (name == "nvml" || name == "cuda"));
    if (!reason.empty() && !other_vendor) facts.rows.emplace_back(name, reason);
  }
  return facts;
}

}  // namespace

render::Document MakeView(const Json& json, const ViewOptions& options) {
  const Signals signals(json);
  render::Document document = {render::Heading{3, Title(json, signals)}, FindingsList(signals)};
  const auto add = [&](const std::string& title, render::Table table, std::size_t max_rows) {
    const std::size_t count = table.rows.size();
    if (count == 0) return;
    document.emplace_back(
        render::Heading{3, count > max_rows ? fmt::format("{} ({} of {})", title, max_rows, count) : title});
    table.rows.resize(std::min(count, max_rows));
    document.emplace_back(std::move(table));
  };
  const Json &incidents = signals["incidents"], &errors = signals["errors"];
  add("Incidents", kIncidentColumns.ToTable(std::vector<Json>(incidents.rbegin(), incidents.rend()), signals),
      std::max<std::size_t>(options.rows / 3, 2));

  // Without a window, rates cover the last 10 s, except for those in `whole_run`.
  const std::string recent = signals.has_window() ? "" : ", in the last 10 s";
  const Json& whole_run = Member(signals["engine"], "whole_run");
  const render::Table engine =
      kEngineColumns.ToTable(std::vector{whole_run.is_object() ? &whole_run : &signals["engine"]}, signals);
  if (std::ranges::count(engine.rows[0], kUnknown) < std::ssize(engine.columns))
    add("Engine" + (whole_run.is_object() ? "" : recent), engine, 1);
  add("GPUs", kGpuColumns.ToTable(signals.Resources("device"), signals), std::max<std::size_t>(options.rows, 8));
  add("GPU time, all ranks", KernelTable(signals), options.rows);

  render::Table messages = kErrorColumns.ToTable(std::vector<Json>(errors.begin(), errors.end()), signals);
  if (options.tracebacks) messages.columns.back().kind = render::Column::kProse;
  add("Errors and warnings", std::move(messages), options.rows);
  for (const Json& error : errors) {
    const std::string traceback = TextAt(error, "exception");
    if (!options.tracebacks || Member(error, "root_cause") != true || traceback.empty()) continue;
    render::Table lines{{{"The first error in full"}}};
    for (const std::string_view line : Split(traceback, '\n')) lines.rows.push_back({std::string(line)});
    document.emplace_back(std::move(lines));
  }
  add("Processes" + recent, ProcessTable(signals), options.rows);
  if (const render::Facts missing = MissingSources(signals); !missing.rows.empty())
    document.insert(document.end(), {render::Heading{3, "Not measured"}, missing});
  return document;
}

}  // namespace stepscope::top
