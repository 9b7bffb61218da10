#include "serving/bench/vllm_result.h"

#include <fmt/core.h>

#include "base/core/files.h"
#include "base/core/text.h"
#include "base/os/clock.h"
#include "serving/bench/bench_formats.h"

namespace stepscope::bench {
namespace {

constexpr const char* kDateFormat = "%Y%m%d-%H%M%S";

}  // namespace

std::filesystem::path SavedResultPath(const SavedResult& saved, const BenchRun& run) {
  const std::string name = fmt::format("{}-{}qps{}-{}-{}.json", run.tag.empty() ? run.backend : run.tag,
                                       run.request_rate ? DumpJson(*run.request_rate) : "inf",
                                       run.max_concurrency ? fmt::format("-concurrency{}", *run.max_concurrency) : "",
                                       Split(run.model, '/').back(), os::LocalTime(kDateFormat));
  if (!saved.folder.empty()) MakeFolders(saved.folder);
  return std::filesystem::path(saved.folder) / (saved.name.empty() ? Replaced(name, "/", "_") : saved.name);
}

void SaveAsVllm(const std::filesystem::path& file, const SavedResult& saved, const BenchRun& run, bool append) {
  const Json ours = ToJson(run);
  Json json = {{"date", os::LocalTime(kDateFormat)},
               {"endpoint_type", run.backend},
               {"label", ours["tag"]},
               {"model_id", ours["model"]}};
  json.update(saved.metadata);
  json.update(ours);
  json["total_token_throughput"] = ours["total_throughput"];
  if (!run.request_rate) json["request_rate"] = "inf";
  for (const auto& [key, value] : ours.items()) {
    if (key.ends_with("_e2e_latency_ms")) json[Replaced(key, "e2e_latency", "e2el")] = value;
  }
  const std::string line = DumpJson(json, -1) + '\n';
  std::error_code absent;
  // vLLM's client ends its last line with no line feed.
  const bool open_line = append && std::filesystem::is_regular_file(file, absent) && !ReadFile(file).ends_with('\n');
  append ? AppendToFile(file, (open_line ? "\n" : "") + line) : WriteFileAtomically(file, line);
}

}  // namespace stepscope::bench
