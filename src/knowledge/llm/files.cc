#include "knowledge/llm/files.h"

#include <fmt/core.h>

#include <cstdlib>
#include <vector>

#include "base/core/error.h"
#include "base/core/files.h"
#include "base/core/text.h"
#include "base/core/units.h"
#include "base/io/byte_source.h"

namespace stepscope::llm {
namespace {

namespace fs = std::filesystem;

constexpr const char* kQuantizationFile = "hf_quant_config.json";
// Even a config that lists every expert's module is only a few megabytes.
constexpr std::int64_t kMaxConfigBytes = 32 << 20;

bool IsFile(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

std::string ReadSmallFile(const fs::path& path) {
  std::error_code no_size;
  if (const std::uintmax_t size = fs::file_size(path, no_size); !no_size && size > kMaxConfigBytes) {
    throw InputError(
        fmt::format("{} is over {}, which is too large for a model's config. Pass the model's config.json.",
                    path.string(), FormatBytes(kMaxConfigBytes)));
  }
  return io::ReadTextFile(path);
}

std::optional<ConfigFiles> FilesAt(const fs::path& config) {
  if (!IsFile(config)) return std::nullopt;
  const fs::path quantization = config.parent_path() / kQuantizationFile;
  return ConfigFiles{config, ReadSmallFile(config), IsFile(quantization) ? ReadSmallFile(quantization) : ""};
}

// The variables are tried in the same order as in huggingface_hub.
fs::path HubCache() {
  constexpr std::pair<const char*, const char*> kPlaces[] = {{"HF_HUB_CACHE", ""},
                                                             {"HUGGINGFACE_HUB_CACHE", ""},
                                                             {"HF_HOME", "hub"},
                                                             {"XDG_CACHE_HOME", "huggingface/hub"},
                                                             {"HOME", ".cache/huggingface/hub"}};
  for (const auto& [variable, below] : kPlaces) {
    if (const char* value = std::getenv(variable); value != nullptr && *value != 0) return fs::path(value) / below;
  }
  return {};
}

std::optional<ConfigFiles> FindInHubCache(const std::string& name, const std::string& revision) {
  // A server in a container names a snapshot in its own cache, which is often this machine's cache mounted there.
  if (const std::size_t at = name.find("/models--"); at != name.npos)
    return FilesAt(HubCache() / name.substr(at + 1) / kConfigFile);
  const fs::path model = HubCache() / ("models--" + Replaced(name, "/", "--"));
  const fs::path reference = model / "refs" / (revision.empty() ? "main" : revision);
  const std::string snapshot = IsFile(reference) ? std::string(Trim(ReadSmallFile(reference))) : revision;
  if (!snapshot.empty()) return FilesAt(model / "snapshots" / snapshot / kConfigFile);
  // A model that was downloaded by commit has no reference.
  std::error_code none;
  const std::vector<fs::path> snapshots(fs::directory_iterator(model / "snapshots", none), {});
  return snapshots.size() == 1 ? FilesAt(snapshots[0] / kConfigFile) : std::nullopt;
}

}  // namespace

std::optional<ConfigFiles> FindConfig(const std::string& name, const std::string& revision) {
  if (name.empty()) return std::nullopt;
  std::optional<ConfigFiles> files =
      FilesAt(Lower(name).ends_with(".json") ? fs::path(name) : fs::path(name) / kConfigFile);
  if (!files) files = FilesAt(fs::path(name) / "params.json");  // Mistral's own format.
  return files ? files : FindInHubCache(name, revision);
}

void StoreConfig(const ConfigFiles& files, const fs::path& folder) {
  WriteFileAtomically(folder / kConfigFile, files.config);
  if (!files.quantization.empty()) WriteFileAtomically(folder / kQuantizationFile, files.quantization);
}

}  // namespace stepscope::llm
