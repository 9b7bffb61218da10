#include "serving/load/prompt_file.h"

#include <fmt/core.h>
#include <simdjson.h>

#include "base/core/error.h"
#include "base/core/files.h"
#include "base/core/text.h"

namespace stepscope::load {
namespace {

using Row = simdjson::dom::element;

std::string FirstString(Row row, std::initializer_list<const char*> fields) {
  for (const char* field : fields) {
    if (std::string_view text; row[field].get(text) == simdjson::SUCCESS) return std::string(text);
  }
  return {};
}

std::vector<Row> TurnsOf(Row row, std::initializer_list<const char*> fields) {
  std::vector<Row> turns;
  for (const char* field : fields) {
    simdjson::dom::array array;
    if (!turns.empty() || row[field].get(array) != simdjson::SUCCESS) continue;
    for (const Row turn : array) turns.push_back(turn);
  }
  return turns;
}

void AddRow(Row row, PromptFile& file) {
  Prompt prompt{.text = FirstString(row, {"prompt", "text", "question"}), .max_tokens = 0};
  std::string reply;
  if (const auto turns = TurnsOf(row, {"conversations", "conversation"}); !turns.empty()) {
    prompt.text = FirstString(turns[0], {"value", "content"});
    if (turns.size() > 1) reply = FirstString(turns[1], {"value", "content"});
  } else if (prompt.text.empty()) {
    for (const Row turn : TurnsOf(row, {"messages"})) {
      prompt.messages.emplace_back(FirstString(turn, {"role"}), FirstString(turn, {"content"}));
    }
    if (!prompt.messages.empty() && prompt.messages.back().first == "assistant") {
      reply = std::move(prompt.messages.back().second);
      prompt.messages.pop_back();
    }
    for (const auto& [role, content] : prompt.messages)
      prompt.text.append(prompt.text.empty() ? "" : "\n\n").append(content);
  }
  if (Trim(prompt.text).empty()) {
    ++file.skipped_rows;
    return;
  }
  for (const char* field : {"output_len", "output_tokens", "max_tokens", "max_new_tokens"}) {
    std::int64_t length = 0;
    if (row[field].get(length) == simdjson::SUCCESS && length > 0 && length <= INT32_MAX)
      prompt.max_tokens = static_cast<int>(length);
  }
  if (prompt.max_tokens == 0 && !reply.empty()) {
    prompt.max_tokens = static_cast<int>(reply.size() + kBytesPerToken - 1) / kBytesPerToken;
    ++file.estimated_lengths;
  }
  file.prompts.push_back(std::move(prompt));
}

}  // namespace

PromptFile ReadPromptFile(const std::filesystem::path& path) {
  const std::string content = ReadFile(path);
  simdjson::dom::parser parser;
  const auto parse = [&](std::string_view text, const std::string& place) {
    Row row;
    if (const simdjson::error_code error = parser.parse(text.data(), text.size()).get(row)) {
      throw InputError(fmt::format("{} is not valid JSON ({}). Give a ShareGPT file, or one JSON object on each line.",
                                   place, simdjson::error_message(error)));
    }
    return row;
  };

  PromptFile file;
  if (Trim(content).starts_with('[')) {
    const simdjson::dom::array rows = parse(content, path.string()).get_array().value();
    for (const Row row : rows) AddRow(row, file);
  } else {
    int number = 0;
    for (const std::string_view line : Split(content, '\n')) {
      ++number;
      if (!Trim(line).empty()) AddRow(parse(line, fmt::format("line {} of {}", number, path.string())), file);
    }
  }
  if (file.prompts.empty()) {
    throw InputError(fmt::format(R"({} holds no prompt. A row needs "conversations", "messages", "prompt" or "text".)",
                                 path.string()));
  }
  return file;
}

}  // namespace stepscope::load
