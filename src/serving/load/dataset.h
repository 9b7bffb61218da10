#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/core/enum_names.h"
#include "base/core/warning.h"
#include "serving/load/client.h"
#include "serving/load/random_prompts.h"

namespace stepscope::load {

// What --dataset-name takes. Only random or not matters: a file's format is told from its content.
enum class DatasetName { kRandom, kRandomIds, kShareGpt, kJsonl, kCustom };
constexpr auto NamesOf(DatasetName) {
  using enum DatasetName;
  return std::to_array<Named<DatasetName>>({{kRandom, "random"},
                                            {kRandomIds, "random-ids"},
                                            {kShareGpt, "sharegpt"},
                                            {kJsonl, "jsonl"},
                                            {kCustom, "custom"}});
}

struct DatasetOptions {
  std::optional<DatasetName> name;  // Nothing: by whether there is a path.
  std::string path;
  int num_prompts = 1000;
  int random_input_len = 1024;
  int random_output_len = 1024;
  double random_range_ratio = 0;  // Lengths are uniform from this share of the length up to all of it.
  int file_output_len = 0;        // 0: the file's own.
  int file_context_len = 0;       // 0: the server's.
  std::uint32_t seed = 42;

  DatasetName Name() const { return name.value_or(path.empty() ? DatasetName::kRandom : DatasetName::kShareGpt); }
  bool IsRandom() const { return Name() == DatasetName::kRandom || Name() == DatasetName::kRandomIds; }
};

// The prompts of a benchmark. Every pass has the same lengths; random prompts are new each time, so that one run of a
// sweep does not fill the prefix cache for the next.
class Dataset {
 public:
  // Reads the file, if any, so that a bad one is found before a server is launched. Throws InputError.
  explicit Dataset(DatasetOptions options);
  // Fits the prompts to a server. Call it once, before the rest.
  void FitTo(const Client& client, Warnings& warnings);

  // The source refers to this object.
  PromptSource Pass(bool endless = false);
  Prompt WarmUpPrompt();

 private:
  void FitFile(int context, Warnings& warnings);
  Prompt At(std::size_t index);

  DatasetOptions options_;
  std::vector<Prompt> from_file_;
  std::vector<int> input_lengths_;
  std::vector<int> output_lengths_;
  std::optional<RandomPrompts> random_;
  Warnings file_warnings_;
};

}  // namespace stepscope::load
