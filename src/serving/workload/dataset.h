#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/core/warning.h"
#include "serving/load/client.h"
#include "serving/workload/prompt_file.h"
#include "serving/workload/shapes.h"

namespace stepscope::workload {

// Input tokens that a prefix cache without limits would hold.
struct CacheRange {
  std::int64_t least = 0;  // Those of requests that had their first token before the later one was sent.
  std::int64_t most = 0;   // Those of any request that was sent earlier.
};

// Tokens of several requests: as many as were asked for, and as many as the server counted.
struct TokenTotals {
  std::int64_t asked = 0, counted = 0;
};
struct ServedLengths {
  TokenTotals input, output;
};

// The prompts of a benchmark. Every pass has the same lengths, times and sharing. So that one run does not fill the
// prefix cache for the next, generated tokens are new each time, and a file's prompts get a new cache salt.
class Dataset {
 public:
  // Reads the file, if any, so that a bad one is found before a server is launched. Throws InputError.
  explicit Dataset(DatasetOptions options);

  // With the token seed, the name that a file's content gives and, after FitTo(), the number of prompts in a pass.
  const DatasetOptions& options() const { return options_; }
  bool needs_chat() const;
  bool is_timed() const { return !shapes_.empty() && shapes_.front().at; }
  // Fits the prompts to a server. Call it once, before the rest.
  void FitTo(const load::Client& client, Warnings& warnings);
  // How long a replay at the file's own times takes; empty for any other load.
  std::string DescribeReplay() const;

  // From now on a pass has only the first so many prompts, or all for 0.
  void SendOnly(int prompts) { options_.num_prompts = prompts > 0 ? std::min(prompts, most_prompts_) : most_prompts_; }

  // In a pass, with the later turns.
  std::int64_t requests() const;
  // The source refers to this object.
  load::PromptSource Pass(bool endless = false);
  // It shares nothing with a pass of generated prompts.
  load::Prompt WarmUpPrompt();
  // The longest of a pass's first turns, likewise.
  load::Prompt LongestPrompt();
  // For the records of a pass. What a file's texts share is an estimate, and counts only towards `most`.
  CacheRange ExpectedCache(const std::vector<load::Record>& records) const;
  // Of the first turns among those records that succeeded. The input of a file's texts is not known, and is left out.
  ServedLengths LengthsOf(const std::vector<load::Record>& records) const;

 private:
  std::uint32_t TokenSeed() const { return *options_.token_seed + options_.text_salt; }
  void FitShapes(const load::Client& client, Warnings& warnings);
  void FitFile(const load::Client& client, Warnings& warnings);
  load::Prompt Made(const Shape& shape, std::uint32_t salt);
  load::Prompt At(std::size_t index, std::uint32_t salt);

  DatasetOptions options_;
  Warnings early_warnings_;
  std::optional<PromptFile> file_;
  std::vector<load::Prompt> from_file_;
  std::vector<Shape> shapes_;
  std::optional<load::RandomPrompts> random_;
  std::uint32_t salts_ = 0;
  int most_prompts_ = 0;
  double seconds_per_unit_ = 1;
  bool has_chat_template_ = false;
};

}  // namespace stepscope::workload
