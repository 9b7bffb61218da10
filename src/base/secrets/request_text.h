#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace stepscope::secrets {

inline constexpr std::string_view kLeftOut = "[left out]";

struct Quote;

// A quick test: where it is false, a filter that is not inside a value leaves the line as it is.
bool MayQuoteRequest(std::string_view line);
// Whether a field or label of this name holds a request's or a reply's content.
bool IsRequestField(std::string_view name);

// Takes prompts, replies, token ids and tool arguments out of one writer's lines. It is a part of Redactor::Text and of
// the console's filter, which are what other code should call.
//
// resources/privacy.toml says where such text starts. The filter replaces a value in Python's or JSON's notation and
// keeps the rest of the line, which usually gives the error's reason. Where it cannot tell where the text ends, it
// leaves out the rest of the line, and the following lines until the caller or the rules say that a new message starts.
class RequestTextFilter {
 public:
  // Nothing where the whole line is such text.
  std::optional<std::string> Line(std::string_view line);

  // Whether the next line would continue a value.
  bool in_value() const { return value_.has_value(); }
  // Whether that value must end in known words, so that nothing which merely looks like a crash ends it.
  bool awaits_closing_words() const;
  // The lines that follow may be in the middle of a value, whose start was lost.
  void AssumeValue() { value_ = Value{}; }

 private:
  struct Value {
    const Quote* quote = nullptr;
    bool is_notation = false;  // Its quotes and brackets have made sense so far.
    int depth = 0;
    char delimiter = 0;       // Of the string that is open.
    std::size_t escapes = 0;  // The backslashes before that delimiter, in JSON that is itself inside a string.

    // Where the brackets and strings that are open have all closed.
    std::optional<std::size_t> Scan(std::string_view line, std::size_t from);
    // Where it ends in this line, if it does.
    std::optional<std::size_t> End(std::string_view line, std::size_t from);
  };

  std::optional<Value> value_;
};

}  // namespace stepscope::secrets
