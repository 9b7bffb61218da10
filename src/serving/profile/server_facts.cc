#include "serving/profile/server_facts.h"

#include "base/core/error.h"
#include "base/core/files.h"
#include "knowledge/llm/config.h"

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

}  // namespace stepscope::profile
