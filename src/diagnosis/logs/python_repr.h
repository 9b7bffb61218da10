#pragma once

#include <string_view>

#include "base/core/json.h"

namespace stepscope::logs {

struct PythonFields {
  Json fields = Json::object();
  bool whole = true;  // If false, the text may have been cut off, and the value that it ended in is left out.
};

// Parses settings as Python prints them: a dictionary, an object such as `Args(a=1, b='x')`, or bare fields such as
// `a=1, b=x` and `a=1 b='x'`. It accepts any text.
//
// Dictionaries and objects with named fields become JSON objects, and lists, tuples and sets become arrays. A wrapper
// such as `Path('x')` becomes what it holds. An enum becomes its value if that is a string, and otherwise its name.
// JSON is read too, because some objects print it. Other unquoted text is a string, which ends at the next comma or
// field. Text beyond 16 levels of nesting or 10,000 values is treated as cut off.
PythonFields ParsePythonFields(std::string_view text);

}  // namespace stepscope::logs
