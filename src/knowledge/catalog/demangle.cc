#include <algorithm>
#include <utility>

#include "knowledge/catalog/kernel_name.h"

namespace stepscope::catalog {
namespace {

// A recursive-descent parser for the part of the Itanium grammar that kernel names use. It skips unknown characters.
class Demangler {
 public:
  explicit Demangler(std::string_view text) : rest_(text) {}

  std::string Name() {
    Consume("L");  // Internal linkage.
    return Type();
  }

 private:
  static constexpr int kMaxDepth = 64;

  bool AtDigit() const { return !rest_.empty() && IsDigit(rest_[0]); }

  bool Consume(std::string_view prefix) {
    if (!rest_.starts_with(prefix)) return false;
    rest_.remove_prefix(prefix.size());
    return true;
  }

  // Also returns false at the end of the text, so that a truncated symbol yields what it has.
  bool InsideGroup() { return !rest_.empty() && !Consume("E"); }

  std::string_view ConsumeThrough(char last) {
    const std::string_view consumed = rest_.substr(0, rest_.find(last));
    rest_.remove_prefix(std::min(consumed.size() + 1, rest_.size()));
    return consumed;
  }

  std::string Identifier() {
    std::size_t length = 0;
    for (; AtDigit(); rest_.remove_prefix(1)) length = std::min(length * 10 + (rest_[0] - '0'), std::size_t{1} << 20);
    const std::string_view word = rest_.substr(0, length);
    rest_.remove_prefix(word.size());
    return word.starts_with("_GLOBAL__N") ? "" : std::string(word);
  }

  std::string List() {
    std::string list;
    while (InsideGroup()) {
      const std::string item = Type();
      if (!item.empty()) list += (list.empty() ? "" : ", ") + item;
    }
    return list;
  }

  std::string WithArguments(std::string name) { return Consume("I") ? name + "<" + List() + ">" : std::move(name); }

  std::string Nested() {
    std::string name;
    while (InsideGroup()) {
      if (Consume("K") || Consume("L")) continue;
      const std::string part = Type();
      if (part.empty() || part == "_") continue;
      name += (name.empty() ? "" : "::") + part;
    }
    return name;
  }

  std::string Literal() {
    if (Consume("_Z")) {
      std::string function = Name();
      List();
      return function;
    }
    const bool is_enumerator = rest_.starts_with('N') || AtDigit();
    const std::string type = Type();
    std::string value(ConsumeThrough('E'));
    if (value.starts_with('n')) value[0] = '-';
    if (type == "bool") return value == "0" ? "false" : "true";
    return is_enumerator ? "(" + type + ")" + value : value;
  }

  std::string Builtin() {
    static constexpr std::pair<std::string_view, std::string_view> kCodes[] = {{"DF16b", "bfloat16_t"},
                                                                               {"DF16_", "half"},
                                                                               {"Dh", "half"},
                                                                               {"DB8_", "char"},
                                                                               {"DU8_", "unsigned char"},
                                                                               {"f", "float"},
                                                                               {"d", "double"},
                                                                               {"b", "bool"},
                                                                               {"i", "int"},
                                                                               {"l", "long"},
                                                                               {"j", "unsigned int"},
                                                                               {"m", "unsigned long"},
                                                                               {"a", "signed char"},
                                                                               {"s", "short"},
                                                                               {"h", "unsigned char"},
                                                                               {"t", "unsigned short"},
                                                                               {"c", "char"},
                                                                               {"x", "long"},
                                                                               {"v", "void"}};
    for (const auto& [code, type] : kCodes) {
      if (Consume(code)) return std::string(type);
    }
    rest_.remove_prefix(1);
    return "";
  }

  std::string Type() {
    if (depth_ == kMaxDepth) rest_ = {};
    if (rest_.empty()) return "";
    ++depth_;
    std::string type = TypeAtDepth();
    --depth_;
    return type;
  }

  std::string TypeAtDepth() {
    if (AtDigit()) return WithArguments(Identifier());
    if (Consume("N")) return Nested();
    if (Consume("L") || Consume("adL")) return Literal();
    if (Consume("J") || Consume("X")) return List();
    if (Consume("P") || Consume("K") || Consume("R") || Consume("O") || Consume("Dp") || Consume("u")) return Type();
    if (Consume("St")) return "std::" + Type();
    if (Consume("Tn")) return Type().substr(0, 0);  // This only declares a parameter. Its argument follows.
    if (Consume("F")) return List().substr(0, 0);
    if (Consume("Ul")) {
      const std::string parameters = List();
      ConsumeThrough('_');
      return "{lambda(" + parameters + ")}";
    }
    if (Consume("Z")) {
      const std::string function = Name();
      List();
      return function + "::" + Type();
    }
    if (Consume("cl")) return WithArguments("");
    if (Consume("S") || Consume("T")) {
      ConsumeThrough('_');
      return WithArguments("_");
    }
    return Builtin();
  }

  std::string_view rest_;
  int depth_ = 0;
};

}  // namespace

std::string DemangleLoosely(std::string_view symbol) {
  if (!symbol.starts_with("_Z")) return std::string(symbol);
  std::string name = Demangler(symbol.substr(2)).Name();
  return name.size() < 2 ? std::string(symbol) : name;
}

}  // namespace stepscope::catalog
