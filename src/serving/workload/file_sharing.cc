#include "serving/workload/file_sharing.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <string>
#include <string_view>

namespace stepscope::workload {
namespace {

constexpr std::int64_t kMaxTemplateTokens = 64;

// The parts are in the order in which a chat template writes them.
std::string BytesOfPrompt(const load::Prompt& prompt) {
  const Json& tools = Member(prompt.fields, "tools");
  std::string bytes = (tools.is_null() ? "" : DumpJson(tools, -1)) + prompt.text;
  if (!prompt.token_ids.empty())
    bytes.append(reinterpret_cast<const char*>(prompt.token_ids.data()), prompt.token_ids.size() * sizeof(int));
  return bytes;
}

std::int64_t CommonBytes(std::string_view a, std::string_view b) { return std::ranges::mismatch(a, b).in1 - a.begin(); }

}  // namespace

std::int64_t TokensSharedInFile(const std::vector<load::Prompt>& prompts, const std::vector<requests::Record>& records,
                                bool has_chat_template) {
  std::vector<const requests::Record*> first_turns;
  // The template is no longer than what remains of any prompt's tokens after a low estimate of its text.
  std::int64_t template_tokens = has_chat_template ? kMaxTemplateTokens : 0;
  for (const requests::Record& record : records) {
    if (!record.ok() || record.turn > 0 || !record.input_tokens) continue;
    first_turns.push_back(&record);
    const std::int64_t of_text = std::ssize(prompts[record.prompt % prompts.size()].text) / (load::kBytesPerToken + 1);
    template_tokens = std::clamp<std::int64_t>(*record.input_tokens - of_text, 0, template_tokens);
  }
  std::map<std::size_t, std::multiset<std::string>> sent;  // The prompts of each round through the file.
  std::int64_t total = 0;
  for (const requests::Record* record : first_turns) {
    std::multiset<std::string>& earlier = sent[record->prompt / prompts.size()];
    const auto at = earlier.insert(BytesOfPrompt(prompts[record->prompt % prompts.size()]));
    // In sorted order, the longest common prefix is with a neighbour.
    std::int64_t common = at == earlier.begin() ? 0 : CommonBytes(*at, *std::prev(at));
    if (std::next(at) != earlier.end()) common = std::max(common, CommonBytes(*at, *std::next(at)));
    total += template_tokens +
             (*record->input_tokens - template_tokens) * common / std::max<std::int64_t>(1, std::ssize(*at));
  }
  return total;
}

}  // namespace stepscope::workload
