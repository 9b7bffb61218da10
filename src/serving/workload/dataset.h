#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/core/warning.h"
#include "serving/load/client.h"
#include "serving/workload/prompt_file.h"
#include "serving/workload/shapes.h"

namespace stepscope::workload {

// The range of input tokens that an unlimited prefix cache would serve.
struct CacheRange {
  std::int64_t min = 0;  // Shared with requests that already had their first token when the later one was sent.
  std::int64_t max = 0;  // Shared with any request that was sent earlier.
};

// The tokens that several requests asked for, and the tokens that the server counted for them.
struct TokenTotals {
  std::int64_t asked = 0, counted = 0;
};
struct ServedLengths {
  TokenTotals input, output;
};

// The prompts of a benchmark. Each run makes one pass over them, and every pass has the same lengths, times and shared
// prefixes. So that one run does not fill the prefix cache for the next, each pass generates new tokens, or gives a
// file's prompts a new cache salt.
class Dataset {
 public:
  // Reads the file, if there is one, so that a bad file is found before a server is launched. Throws InputError.
  explicit Dataset(DatasetOptions options);

  // The options include the token seed, the format found in the file and, after FitTo(), the prompts in a pass.
  const DatasetOptions& options() const { return options_; }
  bool needs_chat() const;
  bool is_timed() const { return !shapes_.empty() && shapes_.front().at; }
  // Fits the prompts to a server's context and route. Call it once, before the methods below.
  void FitTo(const load::Client& client, Warnings& warnings);
  // Describes the duration of a replay at the file's own times. The text is empty for any other workload.
  std::string DescribeReplay() const;

  // Limits later passes to the first `prompts` prompts, or to a mixture of that many. 0 restores all of them.
  void LimitPrompts(int prompts);

  // Returns the number of requests in a pass, including later turns.
  std::int64_t requests() const;
  // The source must not outlive this object.
  load::PromptSource StartPass(bool endless = false);
  // If prompts are generated, this and LongestPrompt() share no tokens with any pass.
  load::Prompt WarmUpPrompt();
  // Returns the longest first turn of a pass.
  load::Prompt LongestPrompt();
  // `records` are those of one pass, and each gets its part of `min` as `reusable_tokens`. The sharing within a file's
  // texts is an estimate, so it counts only towards `max`.
  CacheRange ExpectedCache(std::vector<requests::Record>& records) const;
  // Totals the successful first turns. The input length of a file's texts is not known, so it is left out.
  ServedLengths LengthsOf(const std::vector<requests::Record>& records) const;

 private:
  std::uint32_t TokenSeed() const { return *options_.token_seed + options_.text_salt; }
  void FitShapes(const load::Client& client, Warnings& warnings);
  void FitFile(const load::Client& client, Warnings& warnings);
  load::Prompt MakePrompt(const Shape& shape, std::uint32_t salt);
  load::Prompt PromptAt(std::size_t index, std::uint32_t salt);

  DatasetOptions options_;
  Warnings early_warnings_;
  std::optional<PromptFile> file_;
  std::vector<load::Prompt> from_file_;
  std::vector<Shape> shapes_;
  std::optional<load::RandomPrompts> random_;
  std::uint32_t salts_ = 0;
  int max_prompts_ = 0;
  double seconds_per_unit_ = 1;
  bool has_chat_template_ = false;
};

}  // namespace stepscope::workload
