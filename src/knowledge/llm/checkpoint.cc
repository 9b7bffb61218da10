#include "knowledge/llm/checkpoint.h"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <tuple>
#include <unordered_set>

#include "base/core/error.h"
#include "base/core/files.h"
#include "base/core/numbers.h"
#include "base/core/pattern.h"
#include "base/core/text.h"
#include "knowledge/llm/safetensors.h"

namespace stepscope::llm {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMaxShards = 4096, kMaxDistinctTensors = 100'000;

// Only a regular file is opened, because a pipe could block for ever.
std::ifstream OpenWeights(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored))
    throw InputError(fmt::format("{} is missing. Download the whole model.", path.string()));
  std::ifstream file(path, std::ios::binary);
  if (!file) throw InputError(fmt::format("{} cannot be opened. Check its permissions.", path.string()));
  constexpr std::string_view kPointer = "version https://git-lfs";
  std::string start(kPointer.size(), '\0');
  file.read(start.data(), std::ssize(start));
  if (start == kPointer)
    throw InputError(fmt::format("{} is a Git LFS pointer. Fetch the file with `git lfs pull`.", path.string()));
  file.clear();
  file.seekg(0);
  return file;
}

std::set<std::string> NamesEndingIn(const fs::path& folder, std::string_view suffix) {
  std::set<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder.empty() ? "." : folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (name.ends_with(suffix) && !name.starts_with('.')) names.insert(name);
  }
  return names;
}

// For "model-00002-of-00003.gguf", returns the names of all three parts in order. Any other name stands alone.
std::vector<std::string> AllParts(const std::string& name) {
  static const Pattern kPart(R"(^(?P<stem>.*-)(?P<part>\d+)-of-(?P<count>\d+)(?P<extension>\.\w+)$)");
  std::optional<Pattern::Groups> groups = kPart.Match(name);
  const std::size_t count = groups ? ParseNumber<std::size_t>((*groups)["count"]).value_or(0) : 0;
  if (count == 0 || count > kMaxShards) return {name};
  std::vector<std::string> parts;
  for (std::size_t part = 1; part <= count; ++part) {
    parts.push_back(fmt::format("{}{:0{}}-of-{}{}", (*groups)["stem"], part, (*groups)["part"].size(),
                                (*groups)["count"], (*groups)["extension"]));
  }
  return parts;
}

std::set<std::string> ShardsOfIndex(const fs::path& index) {
  OpenWeights(index);
  std::error_code ignored;
  if (fs::file_size(index, ignored) > kMaxSafetensorsHeader)
    throw InputError(fmt::format("{} is over 100 MB, which is too large for an index.", index.string()));
  return ShardsInIndex(ReadFile(index), index);
}

// A folder may hold the model twice, as Mistral's do, or an adapter beside it. This picks the copy that engines load.
std::set<std::string> ChooseShards(const fs::path& folder, std::set<std::string> names) {
  std::error_code ignored;
  if (const fs::path index = folder / "model.safetensors.index.json"; fs::exists(index, ignored))
    return ShardsOfIndex(index);
  if (names.contains("model.safetensors")) return {"model.safetensors"};
  const auto is_consolidated = [](const std::string& name) { return name.starts_with("consolidated"); };
  if (!std::ranges::all_of(names, is_consolidated)) std::erase_if(names, is_consolidated);
  const std::vector<std::string> found(names.begin(), names.end());
  std::unordered_set<std::string> expected;
  for (const std::string& name : found) {
    // Some models number their shards from 0, and then the count may or may not include that one.
    if (Contains(name, "-00000-of-")) return names;
    if (expected.contains(name)) continue;
    for (const std::string& part : AllParts(name)) expected.insert(part);
    if (expected.size() > kMaxShards) break;
  }
  names.insert(expected.begin(), expected.end());
  return names;
}

std::string WithoutExpertNumber(std::string name) {
  constexpr std::string_view kExperts = "experts.";
  const std::size_t at = name.find(kExperts);
  if (at == std::string::npos) return name;
  const std::size_t first = at + kExperts.size(), end = name.find_first_not_of("0123456789", first);
  if (end != first && end != std::string::npos && name[end] == '.') name.replace(first, end - first, "#");
  return name;
}

class TensorCollector {
 public:
  void Add(std::vector<Tensor> tensors, const fs::path& file) {
    for (Tensor& tensor : tensors) {
      if (!names_.insert(tensor.name).second) {
        throw InputError(
            fmt::format("{} repeats the tensor {}, so the folder holds several models or one file for each rank.",
                        file.string(), Printable(tensor.name)));
      }
      tensor.name = WithoutExpertNumber(std::move(tensor.name));
      const auto [entry, is_new] = distinct_.try_emplace({tensor.name, tensor.type, tensor.shape}, tensor);
      if (!is_new) ++entry->second.copies;
      if (names_.size() > kMaxTensors || distinct_.size() > kMaxDistinctTensors)
        throw InputError(fmt::format("With {}, the model has more tensors than are read.", file.string()));
    }
  }

  std::vector<Tensor> Take() {
    std::vector<Tensor> tensors;
    tensors.reserve(distinct_.size());
    for (auto& [key, tensor] : distinct_) tensors.push_back(std::move(tensor));
    return tensors;
  }

 private:
  std::unordered_set<std::string> names_;
  std::map<std::tuple<std::string, std::string, std::vector<double>>, Tensor> distinct_;
};

GgufHeader ReadGgufFile(const fs::path& path) {
  std::ifstream file = OpenWeights(path);
  return ReadGguf(file, path);
}

// Returns the tensors of all parts, of which `header` is the first.
std::vector<Tensor> TensorsOfParts(const GgufHeader& header, const fs::path& first) {
  const std::vector<std::string> parts = AllParts(first.filename());
  if (const auto count = header.numbers.find("split.count");
      count != header.numbers.end() && count->second > static_cast<double>(parts.size())) {
    throw InputError(
        fmt::format("{} is one part of a split model. Give the parts their original names.", first.string()));
  }
  TensorCollector collector;
  for (const std::string& name : parts) {
    const fs::path path = first.parent_path() / name;
    GgufHeader part = name == parts[0] ? header : ReadGgufFile(path);
    if (!part.unknown_type.empty())
      throw InputError(
          fmt::format("{} has tensors of type {}, whose size is not known.", path.string(), part.unknown_type));
    collector.Add(std::move(part.tensors), path);
  }
  std::vector<Tensor> tensors = collector.Take();
  if (tensors.empty()) throw InputError(fmt::format("{} lists no tensors.", first.string()));
  return tensors;
}

}  // namespace

std::optional<Checkpoint> ReadSafetensorsFolder(const fs::path& folder) {
  std::set<std::string> names = NamesEndingIn(folder, ".safetensors");
  std::erase_if(names, [](const std::string& name) { return name.starts_with("adapter"); });
  if (names.empty()) return std::nullopt;
  Checkpoint checkpoint{.source = folder.empty() ? "." : folder};
  try {
    const std::set<std::string> shards = ChooseShards(folder, std::move(names));
    if (shards.size() > kMaxShards)
      throw InputError(fmt::format("{} has more than {} shards.", checkpoint.source, kMaxShards));
    TensorCollector collector;
    for (const std::string& name : shards) {
      std::ifstream file = OpenWeights(folder / name);
      collector.Add(ReadSafetensors(file, folder / name), folder / name);
    }
    checkpoint.tensors = collector.Take();
  } catch (const InputError& error) {
    checkpoint.problem = error.what();
  }
  return checkpoint;
}

fs::path FindGguf(const fs::path& folder, const std::string& tag) {
  std::set<std::string> models;
  for (const std::string& name : NamesEndingIn(folder, ".gguf")) {
    // An mmproj file is a model's vision tower.
    if (!Contains(Lower(name), "mmproj") && Contains(Lower(name), Lower(tag))) models.insert(AllParts(name)[0]);
  }
  if (models.size() > 1) {
    throw InputError(
        fmt::format("{} holds several GGUF models, such as {} and {}. Pass the served one with --model-config.",
                    folder.string(), *models.begin(), *models.rbegin()));
  }
  return models.empty() ? fs::path() : folder / *models.begin();
}

GgufModel ReadGgufModel(const fs::path& file) {
  const fs::path first = file.parent_path() / AllParts(file.filename())[0];
  GgufHeader header = ReadGgufFile(first);
  Checkpoint checkpoint{.source = first, .is_gguf = true};
  try {
    checkpoint.tensors = TensorsOfParts(header, first);
  } catch (const InputError& error) {
    checkpoint.problem = error.what();
  }
  // The tensors of a part would give a false picture of the layers.
  header.tensors = checkpoint.tensors;
  return {ConfigOfGguf(header, first), std::move(checkpoint)};
}

}  // namespace stepscope::llm
