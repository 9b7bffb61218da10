#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace stepscope::secrets {

inline constexpr std::string_view kLeftOut = "[left out]";

struct Quote;

// This is a quick test. If it returns false, a filter that is not inside a value would leave the line unchanged.
bool MayQuoteRequest(std::string_view line);
// Returns whether a field or label of this name holds the content of a request or a reply.
bool IsRequestField(std::string_view name);

// Removes prompts, replies, token ids and tool arguments from one writer's lines. Other code should call Redactor::Text
// or ConsoleFilter, which use this.
//
// resources/privacy.toml says where such text starts. If the text is a value in Python's or JSON's notation, the filter
// replaces only that value, because the rest of the line usually gives the error's reason. If it cannot tell where the
// text ends, it drops the rest of the line, and the following lines until a new message starts.
class RequestTextFilter {
 public:
  // Returns the filtered line, or nothing if the whole line is request text.
  std::optional<std::string> Line(std::string_view line);

  // Returns whether the next line would continue a value.
  bool in_value() const { return value_.has_value(); }
  // Returns whether that value must end with known words, so that text which only looks like a crash cannot end it.
  bool awaits_closing_words() const;
  // Treats the following lines as the rest of a value whose start was lost.
  void AssumeValue() { value_ = Value{}; }

 private:
  struct Value {
    const Quote* quote = nullptr;
    bool is_notation = false;  // Its quotes and brackets have made sense so far.
    int depth = 0;
    char delimiter = 0;       // The quote character of the open string.
    std::size_t escapes = 0;  // The backslashes before that delimiter, in JSON that is itself inside a string.

    // Returns the position at which all open brackets and strings have closed.
    std::optional<std::size_t> Scan(std::string_view line, std::size_t from);
    // Returns the position at which the value ends, if it ends in this line.
    std::optional<std::size_t> End(std::string_view line, std::size_t from);
  };

  std::optional<Value> value_;
};

}  // namespace stepscope::secrets
