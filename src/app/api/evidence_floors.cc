#include "app/api/evidence_floors.h"

#include <fmt/core.h>

#include <string>

#include "analysis/floors/decode_floor.h"
#include "app/api/evidence_files.h"
#include "base/core/error.h"
#include "knowledge/llm/weights.h"

namespace stepscope::api {
namespace {

std::string FloorsOrReason(std::optional<llm::Config> config, const std::optional<catalog::Gpu>& gpu,
                           const floors::Parallel& parallel, servers::Analysis& analysis) {
  const deployment::Server& server = analysis.evidence.server;
  if (analysis.total.accept_length.known() || !server.settings.Setting("speculation").empty())
    return "The decode step's floor is not known, because the formulas do not cover speculative decoding.";
  if (!config && server.model_config) config = llm::ParseConfig(*server.model_config);
  if (config) {
    std::string text = floors::AddDecodeFloors(*config, server, parallel, gpu, analysis.decode);
    if (config->weights && analysis.decode.front().bytes)
      text += (text.empty() ? "" : " ") + config->weights->description;
    return text;
  }
  if (server.on_cpu) return "";
  return fmt::format("The decode step's floor needs the model's config.json. Pass it with --model-config{}.",
                     gpu ? "" : ", and name the GPU with --gpu");
}

}  // namespace

void FindLoggedModelConfig(servers::Evidence& evidence) {
  deployment::Server& server = evidence.server;
  const std::filesystem::path folder = FolderOf(evidence.sources.front().path);
  const std::string beside = folder.empty() ? "" : folder / llm::kConfigFile;
  const std::string relative = folder.empty() || server.model.empty() ? "" : folder / server.model;
  for (const std::string& name : {beside, relative, server.model}) {
    if (server.model_config) return;
    try {
      const std::optional<llm::ConfigFiles> files = llm::FindConfig(name, server.settings.Setting("revision"));
      if (files) llm::ParseConfig(*files);
      server.model_config = files;
    } catch (const InputError&) {
      continue;  // Many programs have a config.json, and the floor's note asks for the right one.
    }
  }
}

void AddFloors(const std::optional<llm::Config>& config, const std::optional<catalog::Gpu>& gpu,
               const floors::Parallel& parallel, servers::Analysis& analysis) {
  if (analysis.decode.empty()) return;
  if (std::string text = FloorsOrReason(config, gpu, parallel, analysis); !text.empty())
    analysis.notes.push_back({"floor", std::move(text)});
}

}  // namespace stepscope::api
