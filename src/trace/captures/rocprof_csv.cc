// rocprofv3's CSV: a file for each kind of event, with one prefix.
#include <fmt/core.h>
#include <simdjson.h>

#include <algorithm>

#include "base/core/error.h"
#include "base/core/numbers.h"
#include "base/io/rows.h"
#include "trace/captures/amd_agents.h"
#include "trace/captures/collector.h"

namespace stepscope::captures {
namespace {

constexpr std::string_view kKernelsEnding = "kernel_trace.csv";

std::string HeaderOf(const std::filesystem::path& file) {
  const std::string head = HeadOf(file, /*binary=*/false);
  return head.starts_with('{') || head.starts_with('[') ? "" : head.substr(0, head.find('\n'));
}

// A file of counters has a row for each counter of a kernel.
bool IsOfKernels(const std::string& header) {
  return Contains(header, "Kernel_Name") && Contains(header, "Start_Timestamp") && !Contains(header, "Counter_Name");
}

// Its keys are in lower case.
struct CsvRow {
  simdjson::dom::element cells;

  std::string_view Text(const char* key) const {
    std::string_view text;
    return cells[key].get(text) == simdjson::SUCCESS ? text : "";
  }
  // The last word's, so that "Agent 2" is 2.
  std::optional<std::int64_t> Find(const char* key) const {
    const std::string_view text = Trim(Text(key));
    return ParseNumber<std::int64_t>(text.substr(text.rfind(' ') + 1));
  }
  std::int64_t Number(const char* key) const { return Find(key).value_or(0); }
  Times times() const {
    return {Number("start_timestamp"), Find("start_timestamp") ? Find("end_timestamp").value_or(INT64_MIN) : INT64_MIN};
  }
};

class CsvReader {
 public:
  CsvReader(std::string path, Collector& collector) : path_(std::move(path)), collector_(collector) {}

  void Read() {
    Beside("agent_info.csv", [&](const CsvRow& row) {
      if (row.Text("agent_type") != "GPU") return;
      collector_.Hold(2 * sizeof(model::Device));
      const std::int64_t index = gpus_.emplace(row.Number("logical_node_id"), gpus_.size()).first->second;
      collector_.metadata().devices.push_back(AmdDevice(index, row.Text("product_name"),
                                                        row.Number("gfx_target_version"), row.Number("cu_count"),
                                                        row.Number("wave_front_size")));
    });
    // The files are of one process, which the table of kernels does not name. Its first thread may be its main one.
    Beside(
        "hip_api_trace.csv", [&](const CsvRow& row) { pid_ = row.Find("process_id"); }, /*first_only=*/true);
    Each(path_, [&](const CsvRow& row) {
      if (!pid_) pid_ = row.Number("thread_id");
      AddWork(row, row.Number("agent_id"), {{.name = collector_.Name(row.Text("kernel_name"))}});
    });
    Beside("memory_copy_trace.csv", [&](const CsvRow& row) {
      model::GpuEvent event{{.name = collector_.CopyName(row.Text("direction"))}};
      event.kind = model::GpuKind::kMemcpy;
      if (!row.Text("direction").ends_with("HOST_TO_HOST"))
        AddWork(row, row.Number(row.Text("direction").ends_with("HOST") ? "source_agent_id" : "destination_agent_id"),
                event);
    });
    Beside("hip_api_trace.csv", [&](const CsvRow& row) {
      collector_.AddCall(ThreadOf(row), row.times(), collector_.CallName(row.Text("function")),
                         row.Number("correlation_id"));
    });
    Beside("marker_api_trace.csv", [&](const CsvRow& row) {
      if (row.times().end > row.times().start)
        collector_.AddRange(ThreadOf(row), row.times(), collector_.NameRange(row.Text("function")));
    });
  }

 private:
  using Visit = std::function<void(const CsvRow&)>;

  HostThread ThreadOf(const CsvRow& row) const { return {pid_.value_or(0), row.Number("thread_id")}; }

  void AddWork(const CsvRow& row, std::int64_t agent, model::GpuEvent event) {
    const auto gpu = gpus_.find(agent);
    event.correlation = row.Number("correlation_id");
    collector_.AddWork(
        pid_.value_or(0),
        {gpu == gpus_.end() ? agent : gpu->second, StreamOrQueue(row.Number("stream_id"), row.Number("queue_id"))},
        row.times(), event);
  }

  void Each(const std::string& path, const Visit& visit, bool first_only = false) {
    io::ReadRows(path, [&](std::string_view json, std::int64_t line) {
      CsvRow row;
      if (parser_.parse(json.data(), json.size()).get(row.cells) != simdjson::SUCCESS)
        throw InputError(io::DescribeBadRow(json, line, path));
      visit(row);
      return !first_only;
    });
  }

  void Beside(std::string_view ending, const Visit& visit, bool first_only = false) {
    const std::size_t at = path_.rfind(kKernelsEnding);
    if (at == std::string::npos) return;
    const std::string path = std::string(path_).replace(at, kKernelsEnding.size(), ending);
    if (std::error_code ignored; std::filesystem::is_regular_file(path, ignored)) Each(path, visit, first_only);
  }

  const std::string path_;
  Collector& collector_;
  simdjson::dom::parser parser_;
  std::optional<std::int64_t> pid_;
  std::map<std::int64_t, std::int64_t> gpus_;
};

}  // namespace

bool IsRocprofCsv(const std::filesystem::path& file) {
  const std::string header = HeaderOf(file);
  return (Contains(header, "Correlation_Id") && Contains(header, "Start_Timestamp")) ||
         Contains(header, "Logical_Node_Id");
}

Traces ReadRocprofCsv(const std::string& path, const model::ReadOptions& options) {
  if (!IsOfKernels(HeaderOf(path))) return {};
  Collector collector(options);
  collector.metadata().vendor = "amd";
  collector.metadata().profiler = "rocprofv3";
  return collector.Collect(path, [&] { CsvReader(path, collector).Read(); });
}

}  // namespace stepscope::captures
