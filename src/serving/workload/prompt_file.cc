#include "serving/workload/prompt_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "base/core/error.h"
#include "base/core/text.h"
#include "serving/workload/prompt_rows.h"
#include "serving/workload/shapes.h"

namespace stepscope::workload {
namespace {

std::int64_t TokensOf(const load::Prompt& prompt) {
  // Code and Chinese have fewer bytes per token than English.
  const auto of_text = [](const std::string& text) { return std::ssize(text) / (load::kBytesPerToken - 1); };
  std::int64_t tokens = of_text(prompt.text) + std::ssize(prompt.token_ids) + prompt.max_tokens;
  for (const load::Turn& turn : prompt.later_turns) tokens += of_text(load::TextOf(turn.messages)) + turn.max_tokens;
  return tokens;
}

// Lists a row's keys for a message about a missing field. In a table without a header the keys are prompts, so only
// those that look like names are shown.
std::string DescribeKeys(const Json& row) {
  constexpr std::size_t kMaxKeys = 8, kMaxKeyLength = 24;
  if (!row.is_object()) return "";
  std::vector<std::string> keys;
  for (const auto& [key, value] : row.items()) {
    if (keys.size() < kMaxKeys && key.size() <= kMaxKeyLength && std::ranges::count(key, ' ') < 2) keys.push_back(key);
  }
  return keys.empty() ? "" : fmt::format(" Its first row has: {}.", Join(keys, ", "));
}

}  // namespace

PromptFile::PromptFile(DatasetOptions options, Warnings& warnings) : options_(std::move(options)) {
  std::error_code ignored;
  const bool once_only = !std::filesystem::is_regular_file(options_.path, ignored);
  std::uint32_t rows = 0;
  std::int64_t skipped = 0, first_skipped = 0, without_length = 0;
  int default_length = 0;
  bool estimated = false;
  Json first_row;
  ReadFileRows(options_, [&](std::string_view json, std::int64_t line) {
    const FileRow row(json, line, options_.path);
    if (rows == 0) first_row = row.json();
    std::uint32_t count = 0;
    for (const RowPrompt& each : PromptsOfRow(row, options_)) {
      if (each.default_length > 0 && without_length++ == 0) default_length = each.default_length;
      entries_.push_back({rows, count++, TokensOf(each.prompt)});
      estimated |= each.is_estimated;
      needs_chat_ |= each.needs_chat;
    }
    if (count == 0 && skipped++ == 0) first_skipped = line;
    if (once_only) kept_rows_.emplace_back(json);
    ++rows;
    return true;
  });
  if (entries_.empty()) {
    throw InputError(fmt::format(R"({} holds no prompt. A row needs "conversations", "messages", "prompt" or "text", )"
                                 "and a table needs a header that names such a column.{}",
                                 options_.path, DescribeKeys(first_row)));
  }
  std::mt19937 random(options_.seed);
  // Recorded requests and sessions are sent in their order.
  if (options_.shuffle && !options_.IsRecorded()) Shuffle(entries_, random);
  std::ranges::rotate(entries_, entries_.begin() + options_.file_offset % std::ssize(entries_));
  if (skipped > 0)
    warnings.push_back({"skipped_rows",
                        fmt::format("{} of {} had no prompt, the first at line {}.", FormatCount(skipped, "row"),
                                    options_.path, first_skipped),
                        skipped});
  if (without_length > 0) {
    warnings.push_back(
        {"default_lengths",
         fmt::format("{} gives no output length for {}, so {} tokens are asked for. Set it with --output-len, "
                     "or add a field named max_tokens.{}",
                     options_.path, FormatCount(without_length, "prompt"), default_length,
                     without_length == std::ssize(entries_) ? DescribeKeys(first_row) : ""),
         without_length});
  }
  if (const std::string key = KeyOf(first_row, Field::kTime, options_.replay.time_key); !key.empty()) {
    warnings.push_back(
        {"unused_times",
         fmt::format("the field \"{}\" in {} is ignored, because only a trace of request lengths is replayed "
                     "at its own times. These prompts are sent at --request-rate.",
                     key, options_.path)});
  }
  if (estimated) {
    warnings.push_back({"estimated_lengths",
                        fmt::format("output lengths are estimated as one token per {} bytes of the recorded reply. "
                                    "Pass --sharegpt-output-len to set them.",
                                    load::kBytesPerToken)});
  }
}

std::vector<load::Prompt> PromptFile::Choose(std::size_t limit, int context, Warnings& warnings) const {
  // For each row, the index of each chosen prompt in the row and in the result.
  std::map<std::uint32_t, std::vector<std::pair<std::uint32_t, std::size_t>>> wanted;
  std::size_t count = 0;
  std::int64_t dropped = 0;
  for (const Entry& entry : entries_) {
    if (context > 0 && entry.tokens > context) {
      ++dropped;
    } else if (count < limit) {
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
  if (kept_rows_.empty()) ReadFileRows(options_, visit);
  if (count > 0) throw InputError(fmt::format("{} changed while it was read. Run again.", options_.path));
  return prompts;
}

}  // namespace stepscope::workload
