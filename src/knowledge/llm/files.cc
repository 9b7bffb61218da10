#include "knowledge/llm/files.h"

#include <fmt/core.h>

#include <cstdlib>
#include <vector>

#include "base/core/error.h"
#include "base/core/files.h"
#include "base/core/text.h"
#include "base/core/units.h"
#include "base/io/byte_source.h"
#include "knowledge/llm/checkpoint.h"

namespace stepscope::llm {
namespace {

namespace fs = std::filesystem;

constexpr const char* kQuantizationFile = "hf_quant_config.json";
constexpr const char* kMistralConfigFile = "params.json";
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

std::shared_ptr<const Checkpoint> CheckpointIn(const fs::path& folder) {
  if (std::optional<Checkpoint> whole = ReadSafetensorsFolder(folder))
    return std::make_shared<Checkpoint>(std::move(*whole));
  const fs::path summary = folder / kTensorsFile;
  if (!IsFile(summary)) return nullptr;
  return std::make_shared<Checkpoint>(ParseSummary(ReadSmallFile(summary), summary));
}

std::optional<ConfigFiles> FilesAt(const fs::path& config) {
  if (!IsFile(config)) return std::nullopt;
  const fs::path quantization = config.parent_path() / kQuantizationFile;
  ConfigFiles files{config, ReadSmallFile(config), IsFile(quantization) ? ReadSmallFile(quantization) : ""};
  // A config under any other name need not describe the weights beside it.
  if (config.filename() == kConfigFile || config.filename() == kMistralConfigFile)
    files.checkpoint = CheckpointIn(config.parent_path());
  return files;
}

ConfigFiles FilesOfGguf(const fs::path& file) {
  GgufModel model = ReadGgufModel(file);
  return {file, std::move(model.config), "", std::make_shared<Checkpoint>(std::move(model.checkpoint))};
}

// `tag` chooses among GGUF files, as in llama.cpp's "owner/model:Q4_K_M".
std::optional<ConfigFiles> FilesIn(const fs::path& folder, const std::string& tag = "") {
  std::optional<ConfigFiles> files = FilesAt(folder / kConfigFile);
  if (!files) files = FilesAt(folder / kMistralConfigFile);
  if (files && files->checkpoint && tag.empty()) return files;
  // A config.json beside GGUF files describes the model before it was quantised.
  const fs::path gguf = FindGguf(folder, tag);
  if (!gguf.empty()) return FilesOfGguf(gguf);
  return tag.empty() ? files : std::nullopt;
}

std::optional<ConfigFiles> FindOnDisk(const fs::path& path) {
  const std::string extension = Lower(path.extension().native());
  if (extension == ".json") return FilesAt(path);
  if (!IsFile(path)) return FilesIn(path);
  if (extension == ".safetensors") return FilesIn(path.parent_path());
  // Ollama keeps GGUF files under their digests.
  if (extension == ".gguf" || path.filename().native().starts_with("sha256-")) return FilesOfGguf(path);
  return std::nullopt;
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
    return FindOnDisk(HubCache() / name.substr(at + 1));
  const std::size_t colon = name.find(':');
  const std::string tag = colon == name.npos ? "" : name.substr(colon + 1);
  const fs::path model = HubCache() / ("models--" + Replaced(name.substr(0, colon), "/", "--"));
  const fs::path reference = model / "refs" / (revision.empty() ? "main" : revision);
  const std::string snapshot = IsFile(reference) ? std::string(Trim(ReadSmallFile(reference))) : revision;
  if (!snapshot.empty()) return FilesIn(model / "snapshots" / snapshot, tag);
  // A model that was downloaded by commit has no reference.
  std::error_code none;
  const std::vector<fs::path> snapshots(fs::directory_iterator(model / "snapshots", none), {});
  return snapshots.size() == 1 ? FilesIn(snapshots[0], tag) : std::nullopt;
}

}  // namespace

std::optional<ConfigFiles> FindConfig(const std::string& name, const std::string& revision) {
  if (name.empty()) return std::nullopt;
  const std::optional<ConfigFiles> files = FindOnDisk(name);
  return files ? files : FindInHubCache(name, revision);
}

void StoreConfig(const ConfigFiles& files, const fs::path& folder) {
  WriteFileAtomically(folder / kConfigFile, files.config);
  if (!files.quantization.empty()) WriteFileAtomically(folder / kQuantizationFile, files.quantization);
  if (files.checkpoint) WriteFileAtomically(folder / kTensorsFile, SummaryOf(*files.checkpoint));
}

}  // namespace stepscope::llm
