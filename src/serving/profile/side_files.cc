#include "serving/profile/side_files.h"

#include <algorithm>
#include <cmath>

#include "base/core/error.h"
#include "base/core/files.h"
#include "base/core/json.h"
#include "knowledge/llm/config.h"
#include "serving/bench/bench_formats.h"

namespace stepscope::profile {
namespace {

// If the engine does not report its arguments, what we know of them is stored under SGLang's names.
Json ArgumentsOf(const server::Server& server) {
  Json arguments = server.info().is_object() ? server.info() : Json::object();
  arguments["engine"] = server.engine().id;
  arguments.emplace("model_path", OrNull(server.model()));
  for (const auto& [key, setting] : {std::pair("tp_size", "tp"), {"pp_size", "pp"}, {"dp_size", "dp"}}) {
    if (server.Number(setting) > 0) arguments.emplace(key, server.Number(setting));
  }
  for (const auto& [key, setting] :
       {std::pair("kv_cache_dtype", "kv_cache_type"), {"quantization", "quantization"}, {"dtype", "dtype"}}) {
    if (const std::optional<std::string> value = server.Setting(setting)) arguments.emplace(key, *value);
  }
  return arguments;
}

std::optional<llm::ConfigFiles> FindServedConfig(const server::Server& server, const PathMap& paths) {
  // The name that clients use need not be the checkpoint's.
  const std::string model = server.Setting("model_path").value_or(server.model());
  if (model.empty()) return std::nullopt;
  const std::optional<llm::ConfigFiles> on_disk = llm::FindConfig(paths.ToLocal(server.working_directory() / model));
  return on_disk ? on_disk : llm::FindConfig(model, server.Setting("revision").value_or(""));
}

void WriteResult(const std::filesystem::path& folder, const Json& json) {
  MakeFolders(folder);
  WriteFileAtomically(folder / "unprofiled.json", DumpJson(json) + '\n');
}

}  // namespace

void StoreServerFacts(const server::Server& server, const std::filesystem::path& folder, const PathMap& paths,
                      ClientLog& log) {
  WriteFileAtomically(folder / "server_args.json", DumpJson(log.redactor().Value(ArgumentsOf(server))) + '\n');
  try {
    const std::optional<llm::ConfigFiles> files = FindServedConfig(server, paths);
    if (!files) return log.Record("the model's config is not on this machine");
    // The server chose the path, so nothing but a model's config may be copied from there.
    llm::ParseConfig(*files);
    llm::StoreConfig(*files, folder);
  } catch (const InputError& error) {
    log.Record(std::string("the model's config was not stored: ") + error.what());
  }
}

void WriteUnprofiled(const std::filesystem::path& folder, const UnprofiledStages& stages) {
  WriteResult(folder, {{"schema", "stepscope.unprofiled/1"},
                       {"input_tokens", stages.input_tokens},
                       {"output_tokens", stages.output_tokens},
                       {"prefill_ns", OrNull(stages.prefill)},
                       {"decode_step_ns", OrNull(stages.decode_step)},
                       {"decode_context", OrNull(stages.decode_context)},
                       {"tokens_per_step", OrNull(stages.tokens_per_step)}});
}

void WriteUnprofiled(const std::filesystem::path& folder, const bench::BenchRun& run) {
  WriteResult(folder, ToJson(bench::BenchResult{{run}}));
}

void WriteLengths(const std::filesystem::path& folder, const bench::BenchRun& run) {
  const auto mean = [&](std::optional<std::int64_t> total) {
    return static_cast<int>(std::lround(Share(total.value_or(0), std::max<std::int64_t>(run.summary.completed, 1))));
  };
  const UnprofiledStages lengths{.input_tokens = mean(run.summary.input_tokens),
                                 .output_tokens = mean(run.summary.output_tokens),
                                 .tokens_per_step = run.accept_length};
  if (lengths.input_tokens > 0 && lengths.output_tokens > 0) WriteUnprofiled(folder, lengths);
}

}  // namespace stepscope::profile
