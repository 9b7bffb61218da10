#include "serving/workload/prompt_rows.h"

#include <algorithm>

#include "base/core/text.h"

namespace stepscope::workload {
namespace {

constexpr int kDefaultOutputTokens = 256, kAgenticOutputTokens = 220;

// Returns the value of the first key that has one, or null.
const Json& FirstOf(const Json& object, std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    const Json& value = Member(object, key);
    if (value.is_string() ? !value.get_ref<const std::string&>().empty() : !value.empty()) return value;
  }
  static const Json kNone;
  return kNone;
}

// Converts ShareGPT's turns to OpenAI's messages. Turns without a speaker alternate between user and assistant.
Json AsMessages(const Json& turns) {
  Json messages = Json::array();
  for (const Json& turn : turns) {
    const Json& from = FirstOf(turn, {"from", "role"});
    const bool asks = from.is_null() ? messages.size() % 2 == 0 : from == "human" || from == "user";
    const Json& content = turn.is_string() ? turn : FirstOf(turn, {"value", "content"});
    messages.push_back({{"role", from == "system" ? "system" : asks ? "user" : "assistant"}, {"content", content}});
  }
  return messages;
}

class RowReader {
 public:
  RowReader(const FileRow& row, const DatasetOptions& options) : row_(row), options_(options) {}

  std::vector<RowPrompt> Read() {
    // AIPerf and GenAI-Perf keep all their rows in one object.
    const Json& rows = Member(row_.json(), "data");
    if (rows.is_array() && KeyOf(row_.json(), Field::kPrompt).empty()) {
      for (const Json& each : rows) AddRow(each);
    } else {
      AddRow(row_.json());
    }
    std::erase_if(prompts_, [](const RowPrompt& each) {
      return Trim(each.prompt.text).empty() && each.prompt.token_ids.empty();
    });
    return std::move(prompts_);
  }

 private:
  void AddRow(const Json& json) {
    const std::string dialogue = KeyOf(json, Field::kDialogue);
    const bool is_cell = TextAt(json, dialogue.c_str()).starts_with('[');
    const Json parsed = is_cell ? row_.List(json, dialogue) : Json();
    const Json& turns = is_cell ? parsed : ValueOf(json, Field::kDialogue);
    const Json& body = FirstOf(json, {"body", "payload", "payloads"});
    if (turns.is_array() && !turns.empty() && turns.front().is_array()) {
      for (const Json& conversation : turns) AddSession(conversation, kAgenticOutputTokens, options_.max_turns);
    } else if (turns.is_array() && !turns.empty()) {
      AddDialogue(json, WithSystemOf(json, AsMessages(turns)));
    } else if (const Json& session = Member(json, "turns"); session.is_array()) {
      AddSession(session, kDefaultOutputTokens,
                 json.contains("session_id") || options_.multi_turn ? options_.max_turns : 1);
    } else if (body.is_array()) {
      body.size() == 1 ? AddRequest(body.front(), true) : AddSession(body, kDefaultOutputTokens, options_.max_turns);
    } else {
      AddRequest(body.is_object() ? body : json, body.is_object() || options_.Name() == DatasetName::kOpenAi);
    }
  }

  // Returns the row's system prompt, or null. The engines' clients ignore this field, so it is also ignored here if
  // --dataset-name is one of their names.
  Json SystemOf(const Json& row) const {
    const Json& system = ValueOf(row, Field::kSystem);
    const bool is_read = !options_.name || options_.name == DatasetName::kJsonl;
    return is_read && system.is_string() && !IsBlank(system) ? system : Json();
  }

  Json WithSystemOf(const Json& row, Json messages) const {
    const Json system = SystemOf(row);
    if (!system.is_null() && !messages.empty() && Member(messages.front(), "role") != "system")
      messages.insert(messages.begin(), Json{{"role", "system"}, {"content", system}});
    return messages;
  }

  // Returns the first that exists of the flag's length, the row's own, the recorded reply's, and `otherwise`.
  int OutputTokens(const Json& object, const std::string& reply, int otherwise, RowPrompt& result) const {
    if (options_.file_output_len > 0) return options_.file_output_len;
    const int own = row_.Length(object, KeyOf(object, Field::kOutputLength, options_.replay.output_key));
    if (own == 0 && reply.empty()) result.default_length = otherwise;
    if (own > 0 || reply.empty()) return own > 0 ? own : otherwise;
    result.is_estimated = true;
    return static_cast<int>(reply.size() + load::kBytesPerToken - 1) / load::kBytesPerToken;
  }

  void SetMessages(Json messages, RowPrompt& result) const {
    for (const Json& message : messages) {
      for (const Json& part : Member(message, "content"))
        result.needs_chat |= part.is_object() && !part.contains("text");
    }
    if (!messages.empty() && Member(messages.back(), "content").is_string())
      messages.back()["content"].get_ref<std::string&>() += options_.prompt_suffix;
    result.prompt.text = load::TextOf(messages);
    result.prompt.messages = std::move(messages);
  }

  // Makes a turn of the messages that precede each recorded reply.
  void AddDialogue(const Json& row, const Json& messages) {
    RowPrompt& first = prompts_.emplace_back();
    Json said = Json::array();
    for (auto message = messages.begin(); message != messages.end(); ++message) {
      if ((*message)["role"] != "assistant") said.push_back(*message);
      if ((*message)["role"] != "user") continue;
      // The engines' clients send ShareGPT as plain text, so do the same if --dataset-name is given.
      first.needs_chat |= said.size() > 1 && !options_.name;
      const bool answered = message + 1 != messages.end() && message[1]["role"] == "assistant";
      const int tokens = OutputTokens(row, answered ? TextAt(message[1], "content") : "", kDefaultOutputTokens, first);
      if (!AddTurn({std::exchange(said, Json::array()), tokens}, options_.multi_turn ? options_.max_turns : 1, first))
        break;
    }
  }

  // In a session, each turn holds only its new messages.
  void AddSession(const Json& turns, int default_tokens, int max_turns) {
    RowPrompt& first = prompts_.emplace_back();
    for (const Json& turn : turns) {
      const Json& text = turn.is_string() ? turn : FirstOf(turn, {"text", "text_input", "prompt"});
      const Json& messages = text.is_string() ? load::OneMessage("user", text) : Member(turn, "messages");
      if (!messages.is_array() || messages.empty()) continue;
      first.needs_chat |= !text.is_string();
      const Nanos delay = row_.Delay(turn);
      if (!AddTurn({messages, OutputTokens(turn, "", default_tokens, first), delay}, max_turns, first)) break;
    }
  }

  // Returns whether the conversation can take more turns.
  bool AddTurn(load::Turn turn, int max_turns, RowPrompt& to) const {
    if (to.prompt.messages.is_null()) {
      SetMessages(std::move(turn.messages), to);
      to.prompt.max_tokens = turn.max_tokens;
    } else {
      to.prompt.later_turns.push_back(std::move(turn));
      to.needs_chat = true;
    }
    return std::ssize(to.prompt.later_turns) + 1 != max_turns;
  }

  void AddRequest(const Json& request, bool is_whole) {
    RowPrompt& one = prompts_.emplace_back();
    const std::string input_key = KeyOf(request, Field::kPrompt), length_key = KeyOf(request, Field::kOutputLength);
    const bool holds_list = Lower(input_key) == "messages" || Lower(input_key).ends_with("ids");
    Json input = holds_list            ? row_.List(request, input_key)
                 : request.is_string() ? request
                                       : ValueOf(request, Field::kPrompt);
    if (input.is_array() && input.size() == 1 && input.front().is_string()) input = Json(input.front());
    if (input.is_string() && !IsBlank(input)) {
      // In data sets of questions about a text, that text is most of the prompt.
      if (const std::string context = TextAt(request, "context"); Lower(input_key) == "question" && !context.empty())
        input = context + "\n\n" + input.get<std::string>();
      if (!is_whole && !SystemOf(request).is_null()) input = load::OneMessage("user", input.get<std::string>());
    }
    std::string reply;
    if (input.is_string() || input.is_number()) {
      one.prompt.text = (input.is_string() ? input.get<std::string>() : input.dump()) + options_.prompt_suffix;
    } else if (input.is_array() && std::all_of(input.begin(), input.end(), [](const Json& id) {
                 return id.is_number_integer() && id >= 0 && id <= INT32_MAX;
               })) {
      input.get_to(one.prompt.token_ids);
    } else if (input.is_array()) {
      Json messages = std::move(input);
      if (Member(messages.back(), "role") == "assistant") {
        reply = load::TextOf(Json::array({messages.back()}));
        messages.erase(messages.size() - 1);
      }
      SetMessages(is_whole ? std::move(messages) : WithSystemOf(request, std::move(messages)), one);
      one.needs_chat = true;
    }
    one.prompt.max_tokens = OutputTokens(request, reply, kDefaultOutputTokens, one);
    if (!request.is_object()) return;
    for (const auto& [key, value] : request.items()) {
      const bool shapes_reply =
          !one.prompt.messages.is_null() && (key == "tools" || key == "tool_choice" || key == "response_format");
      const bool is_ours = key == input_key || key == length_key || key == "model" || key.starts_with("max_") ||
                           key.starts_with("stream") || key.starts_with("output_");
      if (shapes_reply || (is_whole && !is_ours)) one.prompt.fields[key] = value;
      one.needs_chat |= shapes_reply;
    }
  }

  const FileRow& row_;
  const DatasetOptions& options_;
  std::vector<RowPrompt> prompts_;
};

}  // namespace

std::vector<RowPrompt> PromptsOfRow(const FileRow& row, const DatasetOptions& options) {
  return RowReader(row, options).Read();
}

}  // namespace stepscope::workload
