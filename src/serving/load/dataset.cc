#include "serving/load/dataset.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/core/error.h"
#include "serving/load/prompt_file.h"

namespace stepscope::load {
namespace {

constexpr int kDefaultOutputTokens = 256;
constexpr int kWarmUpOutputTokens = 32;

std::vector<int> DrawLengths(std::mt19937& random, int length, const DatasetOptions& options) {
  std::vector<int> lengths(options.num_prompts);
  const int least = std::max(static_cast<int>(length * options.random_range_ratio), 1);
  for (int& drawn : lengths) drawn = DrawBetween(random, least, length);
  return lengths;
}

}  // namespace

Dataset::Dataset(DatasetOptions options) : options_(std::move(options)) {
  std::mt19937 random(options_.seed);
  if (options_.IsRandom()) {
    input_lengths_ = DrawLengths(random, options_.random_input_len, options_);
    output_lengths_ = DrawLengths(random, options_.random_output_len, options_);
    if (!options_.path.empty()) file_warnings_.push_back({"unused_flag", "random prompts do not use --dataset-path."});
    return;
  }
  if (options_.path.empty()) {
    throw InputError(
        fmt::format("--dataset-name {} needs a file, and none is downloaded. Name it with --dataset-path, "
                    "or use --dataset-name random.",
                    EnumName(options_.Name())));
  }
  PromptFile file = ReadPromptFile(options_.path);
  from_file_ = std::move(file.prompts);
  for (std::size_t i = from_file_.size(); i > 1; --i) {
    std::swap(from_file_[i - 1], from_file_[DrawBetween(random, 0, static_cast<int>(i) - 1)]);
  }
  for (Prompt& prompt : from_file_) {
    if (options_.file_output_len > 0) prompt.max_tokens = options_.file_output_len;
    if (prompt.max_tokens == 0) prompt.max_tokens = kDefaultOutputTokens;
  }
  if (file.skipped_rows > 0) {
    file_warnings_.push_back(
        {"skipped_rows", fmt::format("{} of {} had no prompt.", FormatCount(file.skipped_rows, "row"), options_.path),
         file.skipped_rows});
  }
  if (file.estimated_lengths > 0 && options_.file_output_len == 0) {
    file_warnings_.push_back(
        {"estimated_lengths",
         fmt::format("output lengths were asked for at one token per {} bytes of the recorded reply; "
                     "--sharegpt-output-len fixes them.",
                     kBytesPerToken)});
  }
}

void Dataset::FitTo(const Client& client, Warnings& warnings) {
  warnings.insert(warnings.end(), file_warnings_.begin(), file_warnings_.end());
  const int context = client.server().Context();
  if (!options_.IsRandom())
    return FitFile(options_.file_context_len > 0 ? options_.file_context_len : context, warnings);

  int too_long = 0;
  for (int i = 0; i < options_.num_prompts; ++i) too_long += input_lengths_[i] + output_lengths_[i] > context ? 1 : 0;
  if (context > 0 && too_long > 0) {
    warnings.push_back({"beyond_context",
                        fmt::format("{} of the prompts may not fit the server's {} tokens. Lower --random-input-len or "
                                    "--random-output-len.",
                                    too_long, context),
                        too_long});
  }
  random_.emplace(client, options_.seed);
  if (!random_->sized()) {
    warnings.push_back(
        {"estimated_lengths", "the server gives no token counts, so prompts have one word for each token asked for."});
  }
}

void Dataset::FitFile(int context, Warnings& warnings) {
  // Code and Chinese have fewer bytes to a token than English has.
  const auto too_long = [&](const Prompt& prompt) {
    return context > 0 &&
           static_cast<std::int64_t>(prompt.text.size()) / (kBytesPerToken - 1) + prompt.max_tokens > context;
  };
  if (const auto dropped = static_cast<std::int64_t>(std::erase_if(from_file_, too_long))) {
    if (from_file_.empty()) {
      throw InputError(
          fmt::format("no prompt of {} seems to fit {} tokens. Lower --sharegpt-output-len, or set the limit "
                      "with --sharegpt-context-len.",
                      options_.path, context));
    }
    warnings.push_back({"beyond_context",
                        fmt::format("left out {} that may not fit {} tokens.", FormatCount(dropped, "prompt"), context),
                        dropped});
  }
  if (from_file_.size() < static_cast<std::size_t>(options_.num_prompts)) {
    warnings.push_back(
        {"repeated_prompts",
         fmt::format("{} has {}, so they are repeated, and a prefix cache will know them. Lower --num-prompts.",
                     options_.path, FormatCount(static_cast<std::int64_t>(from_file_.size()), "usable prompt"))});
  }
}

Prompt Dataset::At(std::size_t index) {
  if (!random_) return from_file_[index % from_file_.size()];
  index %= input_lengths_.size();
  return random_->Make(input_lengths_[index], output_lengths_[index]);
}

PromptSource Dataset::Pass(bool endless) {
  // An endless pass follows a measured one, so it begins with the file's prompts that have not been sent.
  const auto count = static_cast<std::size_t>(options_.num_prompts);
  return [this, endless, count, next = endless ? count : 0]() mutable -> std::optional<Prompt> {
    if (!endless && next == count) return std::nullopt;
    return At(next++);
  };
}

Prompt Dataset::WarmUpPrompt() {
  Prompt prompt = At(options_.num_prompts);
  prompt.max_tokens = std::min(prompt.max_tokens, kWarmUpOutputTokens);
  return prompt;
}

}  // namespace stepscope::load
