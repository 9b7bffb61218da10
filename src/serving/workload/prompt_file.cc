#include "serving/workload/prompt_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "base/core/error.h"
#include "base/io/rows.h"
#include "serving/workload/prompt_rows.h"
#include "serving/workload/shapes.h"

namespace stepscope::workload {
namespace {

std::int64_t TokensOf(const load::Prompt& prompt) {
  // Code and Chinese have fewer bytes to a token than English has.
  const auto of_text = [](const std::string& text) { return std::ssize(text) / (kBytesPerToken - 1); };
  std::int64_t tokens = of_text(prompt.text) + std::ssize(prompt.token_ids) + prompt.max_tokens;
  for (const load::Turn& turn : prompt.later_turns) tokens += of_text(load::TextOf(turn.messages)) + turn.max_tokens;
  return tokens;
}

}  // namespace

PromptFile::PromptFile(DatasetOptions options, Warnings& warnings) : options_(std::move(options)) {
  std::error_code ignored;
  const bool once_only = !std::filesystem::is_regular_file(options_.path, ignored);
  std::uint32_t rows = 0;
  std::int64_t skipped = 0;
  bool estimated = false;
  io::ReadRows(options_.path, [&](std::string_view json, std::int64_t line) {
    std::uint32_t count = 0;
    for (const RowPrompt& each : PromptsOfRow({json, line, options_.path}, options_)) {
      entries_.push_back({rows, count++, TokensOf(each.prompt)});
      estimated |= each.is_estimated;
      needs_chat_ |= each.needs_chat;
    }
    skipped += count == 0 ? 1 : 0;
    if (once_only) kept_rows_.emplace_back(json);
    ++rows;
    return true;
  });
  if (entries_.empty()) {
    throw InputError(fmt::format(R"({} holds no prompt. A row needs "conversations", "messages", "prompt" or "text", )"
                                 "and a table needs a header that names such a column.",
                                 options_.path));
  }
  std::mt19937 random(options_.seed);
  // Recorded requests and sessions are sent in their order.
  if (options_.shuffle && !options_.IsRecorded()) Shuffle(entries_, random);
  std::ranges::rotate(entries_, entries_.begin() + options_.file_offset % std::ssize(entries_));
  if (skipped > 0)
    warnings.push_back(
        {"skipped_rows", fmt::format("{} of {} had no prompt.", FormatCount(skipped, "row"), options_.path), skipped});
  if (estimated) {
    warnings.push_back({"estimated_lengths",
                        fmt::format("output lengths were asked for at one token per {} bytes of the recorded reply; "
                                    "--sharegpt-output-len fixes them.",
                                    kBytesPerToken)});
  }
}

std::vector<load::Prompt> PromptFile::Choose(std::size_t most, int context, Warnings& warnings) const {
  std::map<std::uint32_t, std::vector<std::pair<std::uint32_t, std::size_t>>> wanted;  // By row: which, and to where.
  std::size_t count = 0;
  std::int64_t dropped = 0;
  for (const Entry& entry : entries_) {
    if (context > 0 && entry.tokens > context) {
      ++dropped;
    } else if (count < most) {
      wanted[entry.row].emplace_back(entry.within_row, count++);
    }
  }
  if (count == 0) {
    throw InputError(
        fmt::format("no prompt of {} seems to fit {} tokens. Lower --sharegpt-output-len, or set the limit "
                    "with --sharegpt-context-len.",
                    options_.path, context));
  }
  if (dropped > 0) {
    warnings.push_back({"beyond_context",
                        fmt::format("left out {} that may not fit {} tokens.", FormatCount(dropped, "prompt"), context),
                        dropped});
  }

  std::vector<load::Prompt> prompts(count);
  std::uint32_t row = 0;
  const auto visit = [&](std::string_view json, std::int64_t line) {
    if (const auto node = wanted.extract(row++)) {
      std::vector<RowPrompt> all = PromptsOfRow({json, line, options_.path}, options_);
      for (const auto& [within_row, place] : node.mapped()) {
        if (within_row >= all.size()) continue;
        prompts[place] = std::move(all[within_row].prompt);
        --count;
      }
    }
    return !wanted.empty();
  };
  for (const std::string& json : kept_rows_) visit(json, 0);
  if (kept_rows_.empty()) io::ReadRows(options_.path, visit);
  if (count > 0) throw InputError(fmt::format("{} changed while it was read. Run again.", options_.path));
  return prompts;
}

}  // namespace stepscope::workload
