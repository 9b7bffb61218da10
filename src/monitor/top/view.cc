#include "monitor/top/view.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/core/text.h"
#include "base/core/units.h"
#include "monitor/top/signals_index.h"

namespace stepscope::top {
namespace {

using render::Column;
using Figure = std::optional<double>;

constexpr const char* kUnknown = "-";

std::string Whole(Figure value, const char* unit = "") {
  return value ? fmt::format("{:.0f}{}", *value, unit) : kUnknown;
}
std::string Bytes(Figure value) { return value ? FormatBytes(static_cast<std::int64_t>(*value)) : kUnknown; }
std::string Duration(Figure value, double nanos = 1) {
  return value ? FormatDuration(static_cast<Nanos>(std::min(*value * nanos, 9e18))) : kUnknown;
}
std::string Percent(Figure part, double whole) { return part && whole > 0 ? FormatShare(*part / whole) : kUnknown; }

std::string Age(double nanos) { return FormatLongDuration(static_cast<Nanos>(std::clamp(nanos, 0.0, 9e18))); }

class Page {
 public:
  Page(const Json& signals, const ViewOptions& options)
      : signals_(signals), engine_(Member(signals, "engine")), options_(options), index_(signals) {
    now_ = NumberAt(Member(engine_, "exit"), "exit_ns").value_or(NumberAt(signals, "payload_ns").value_or(0));
    age_ = now_ - NumberAt(signals, "start_ns").value_or(now_);
    span_ = NumberAt(signals, "window_ns").value_or(age_);
  }

  render::Document Make() {
    Title();
    Findings();
    Incidents();
    Engine();
    Gpus();
    Kernels();
    Errors();
    Processes();
    Sources();
    return std::move(document_);
  }

 private:
  void AddTable(const std::string& title, render::Table table, std::size_t most_rows) {
    if (table.rows.empty()) return;
    const bool cut = table.rows.size() > most_rows;
    document_.emplace_back(
        render::Heading{3, cut ? fmt::format("{} ({} of {})", title, most_rows, table.rows.size()) : title});
    if (cut) table.rows.resize(most_rows);
    document_.emplace_back(std::move(table));
  }

  void Title() {
    const std::string name = TextAt(engine_, "name"), exit = TextAt(Member(engine_, "exit"), "description");
    const std::string state = exit.empty() ? fmt::format("{}, started {} ago", TextAt(engine_, "state"), Age(age_))
                                           : exit + " after " + Age(age_);
    const std::string span = NumberAt(signals_, "window_ns") ? "the last " + Age(span_) : "the whole run";
    document_.emplace_back(render::Heading{
        3,
        fmt::format("{} on {}: {}. Times cover {}.", name.empty() ? "Process " + Whole(NumberAt(engine_, "pid")) : name,
                    TextAt(Member(signals_, "context"), "host.name"), state, span)});
  }

  void Findings() {
    render::NumberedList list;
    for (const Json& finding : Member(signals_, "findings")) {
      list.items.push_back({TextAt(finding, "title"), {TextAt(finding, "evidence")}});
      if (const std::string action = TextAt(finding, "action"); !action.empty())
        list.items.back().lines.push_back(action);
    }
    if (list.items.empty()) {
      document_.emplace_back(render::Paragraph{"No findings."});
    } else {
      document_.emplace_back(std::move(list));
    }
  }

  void Incidents() {
    render::Table table{
        {{"Code"}, {"Ago", Column::kNumber}, {"Lasted", Column::kNumber}, {"Evidence", Column::kProse}}};
    for (const Json& incident : Member(signals_, "incidents")) {
      const double start = NumberAt(incident, "start_ns").value_or(now_);
      const Figure end = NumberAt(incident, "end_ns");
      table.rows.insert(table.rows.begin(), {TextAt(incident, "code"), Age(now_ - start),
                                             end ? Age(*end - start) : "goes on", TextAt(incident, "evidence")});
    }
    AddTable("Incidents", std::move(table), std::max<std::size_t>(options_.rows / 3, 2));
  }

  // A histogram gives only the bucket in which a percentile lies. Beyond the last bucket, the figure is an estimate.
  std::string Percentile(Figure seconds) const {
    if (!seconds) return kUnknown;
    const auto is_its_bound = [&](const Json& series) {
      const Json& stats = Member(series, "stats");
      const Json& bounds = Member(stats, "bins");
      if (!bounds.is_array() || std::find(bounds.begin(), bounds.end(), *seconds) == bounds.end()) return false;
      return bounds.back() != *seconds || NumberAt(stats, "overflow") == 0;
    };
    const Json& all = Member(signals_, "metrics");
    return (std::any_of(all.begin(), all.end(), is_its_bound) ? "at most " : "about ") + Duration(seconds, 1e9);
  }

  // Without a window, rates are of the last 10 s unless the document says otherwise.
  std::string TitleForRates(const std::string& title) const {
    return NumberAt(signals_, "window_ns") ? title : title + ", in the last 10 s";
  }

  void Engine() {
    const Json& whole_run = Member(engine_, "whole_run");
    const auto at = [&](const char* key) { return NumberAt(whole_run.is_object() ? whole_run : engine_, key); };
    const std::vector<std::string> row = {Whole(NumberAt(engine_, "running")),
                                          Whole(NumberAt(engine_, "waiting")),
                                          Percent(NumberAt(engine_, "kv_cache_usage"), 1),
                                          Whole(at("input_tokens_per_second")),
                                          Whole(at("output_tokens_per_second")),
                                          Duration(at("mean_first_token_seconds"), 1e9),
                                          Percentile(at("p99_first_token_seconds")),
                                          Duration(at("mean_inter_token_seconds"), 1e9),
                                          Percentile(at("p99_inter_token_seconds"))};
    if (std::count(row.begin(), row.end(), kUnknown) == std::ssize(row)) return;
    render::Table table{.rows = {row}};
    for (const char* title :
         {"Running", "Waiting", "KV cache", "In tok/s", "Out tok/s", "Mean TTFT", "P99", "Mean ITL", "P99"}) {
      table.columns.push_back({title, Column::kNumber});
    }
    AddTable(whole_run.is_object() ? "Engine" : TitleForRates("Engine"), std::move(table), 1);
  }

  void Gpus() {
    render::Table table{{{"GPU", Column::kName}, {"Bus"}}};
    for (const char* title : {"Use", "Memory", "Of", "Power", "SM clock", "Heat"})
      table.columns.push_back({title, Column::kNumber});
    for (const Json& resource : Member(signals_, "resources")) {
      const Json& tags = Member(resource, "tags");
      if (TextAt(resource, "kind") != "device" || !tags.is_object() || tags.empty()) continue;
      const std::string tag = tags.begin().key();
      const auto gauge = [&](const char* name) {
        return index_.Stat(name, "value", tag.c_str(), TextAt(tags, tag.c_str()));
      };
      table.rows.push_back({TextAt(Member(resource, "attributes"), "device.name"), TextAt(tags, "device.bus_id"),
                            Whole(gauge("gpu_utilization_percent"), "%"), Bytes(gauge("gpu_memory_used_bytes")),
                            Bytes(gauge("gpu_memory_total_bytes")), Whole(gauge("gpu_power_usage_watts"), " W"),
                            Whole(gauge("gpu_clock_sm_megahertz"), " MHz"),
                            Whole(gauge("gpu_temperature_celsius"), " °C")});
    }
    AddTable("GPUs", std::move(table), std::max<std::size_t>(options_.rows, 8));
  }

  void Kernels() {
    std::vector<SignalsIndex::FrameSum> rows;
    for (const std::string vendor : {"cuda_", "rocm_"}) {
      for (const std::string family : {"kernels", "graphs", "memcpy", "memset"}) {
        for (SignalsIndex::FrameSum& frame : index_.Frames(vendor + family + "_nanoseconds")) {
          if (family == "graphs") frame.label = frame.name + (frame.label.empty() ? "" : " (" + frame.label + ")");
          if (family.starts_with("mem")) frame.label = family + " " + frame.name;
          if (family != "kernels") frame.category = family == "graphs" ? "graph" : "memory";
          rows.push_back(std::move(frame));
        }
      }
    }
    std::stable_sort(rows.begin(), rows.end(), [](const auto& a, const auto& b) { return a.value > b.value; });
    double total = 0;
    for (const auto& row : rows) total += row.value;
    render::Table table{{{"Share", Column::kNumber},
                         {"Time", Column::kNumber},
                         {"Launches", Column::kNumber},
                         {"Each", Column::kNumber},
                         {"Category"},
                         {"Kernel", Column::kName}}};
    for (const auto& row : rows) {
      table.rows.push_back({Percent(row.value, total), Duration(row.value), Whole(row.samples),
                            Duration(row.value / std::max(row.samples, 1.0)), row.category,
                            row.label.empty() ? row.name : row.label});
    }
    AddTable("GPU time, all ranks", std::move(table), options_.rows);
  }

  void Errors() {
    render::Table table{{{"Level"},
                         {"Ago", Column::kNumber},
                         {"Times", Column::kNumber},
                         {"Message", options_.tracebacks ? Column::kProse : Column::kName}}};
    std::string traceback;
    for (const Json& entry : Member(signals_, "errors")) {
      const bool is_cause = Member(entry, "root_cause") == true;
      if (is_cause) traceback = TextAt(entry, "exception");
      table.rows.push_back({TextAt(entry, "level"), Age(now_ - NumberAt(entry, "log_ns").value_or(now_)),
                            Whole(NumberAt(entry, "count")), Shorten(Printable(TextAt(entry, "message")), 160)});
    }
    AddTable("Errors and warnings", std::move(table), options_.rows);
    if (!options_.tracebacks || traceback.empty()) return;
    render::Table lines{{{"The first error in full"}}};
    for (const std::string_view line : Split(traceback, '\n')) lines.rows.push_back({std::string(line)});
    document_.emplace_back(std::move(lines));
  }

  void Processes() {
    std::vector<std::pair<double, std::vector<std::string>>> rows;
    for (const Json& resource : Member(signals_, "resources")) {
      const std::string pid = TextAt(Member(resource, "tags"), "process.pid");
      const auto stat = [&](const char* name, const char* key) { return index_.Stat(name, key, "process.pid", pid); };
      const Figure memory = stat("process_memory_usage_bytes", "value"), cpu = stat("process_cpu_nanoseconds", "rate");
      if (TextAt(resource, "kind") != "process" || !memory) continue;
      const Figure cuda = stat("cuda_device_busy_nanoseconds", "rate"),
                   busy = cuda ? cuda : stat("rocm_device_busy_nanoseconds", "rate");
      // Threads are read less often, so their share of the process's time is sounder than their share of the window.
      const auto threads = index_.Frames("process_threads_cpu_nanoseconds", "process.pid", pid);
      double all_threads = 0;
      for (const auto& thread : threads) all_threads += thread.value;
      const std::string busiest = cpu && all_threads > 0
                                      ? Percent(*cpu * threads[0].value / all_threads, 1e9) + " " + threads[0].name
                                      : kUnknown;
      rows.push_back({busy.value_or(0) + cpu.value_or(0),
                      {pid, Percent(busy, 1e9), Percent(cpu, 1e9), Bytes(memory), busiest,
                       Shorten(Printable(TextAt(Member(resource, "attributes"), "process.command_line")), 80)}});
    }
    std::stable_sort(rows.begin(), rows.end(), [](const auto& a, const auto& b) { return a.first > b.first; });
    render::Table table{{{"PID", Column::kNumber},
                         {"GPU busy", Column::kNumber},
                         {"CPU", Column::kNumber},
                         {"Memory", Column::kNumber},
                         {"Busiest threads", Column::kName},
                         {"Command", Column::kName}}};
    for (auto& row : rows) table.rows.push_back(std::move(row.second));
    AddTable(TitleForRates("Processes"), std::move(table), options_.rows);
  }

  void Sources() {
    const auto works = [&](const char* name) {
      const Json& sources = Member(signals_, "sources");
      return std::any_of(sources.begin(), sources.end(),
                         [&](const Json& one) { return TextAt(one, "name") == name && TextAt(one, "state") == "ok"; });
    };
    const bool nvidia = works("nvml") || works("cuda"), amd = works("amd") || works("rocm");
    render::Facts facts;
    for (const Json& source : Member(signals_, "sources")) {
      const std::string name = TextAt(source, "name"), reason = TextAt(source, "reason");
      const bool other_vendor =
          (nvidia && (name == "amd" || name == "rocm")) || (amd && (name == "nvml" || name == "cuda"));
      if (!reason.empty() && !other_vendor) facts.rows.emplace_back(name, reason);
    }
    if (facts.rows.empty()) return;
    document_.emplace_back(render::Heading{3, "Not measured"});
    document_.emplace_back(std::move(facts));
  }

  const Json& signals_;
  const Json& engine_;
  const ViewOptions& options_;
  const SignalsIndex index_;
  double now_ = 0, age_ = 0, span_ = 0;
  render::Document document_;
};

}  // namespace

render::Document ViewOf(const Json& signals, const ViewOptions& options) { return Page(signals, options).Make(); }

}  // namespace stepscope::top
