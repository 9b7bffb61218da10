#include "knowledge/catalog/kernel_name.h"

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "base/core/text.h"

namespace stepscope::catalog {
namespace {

constexpr std::size_t kMaxNameBytes = 16384;

bool IsWordCharacter(char character) {
  const char lower = static_cast<char>(character | 0x20);
  return IsDigit(character) || character == '_' || (lower >= 'a' && lower <= 'z');
}

bool IsOneOf(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

// Removes anonymous namespaces, and rewrites Nsight's template arguments as other demanglers write them.
std::string InCommonSpelling(std::string text) {
  constexpr std::pair<std::string_view, std::string_view> kSpellings[] = {
      {"(anonymous namespace)::", ""}, {"<unnamed>::", ""}, {"(bool)1", "true"}, {"(bool)0", "false"}};
  for (const auto& [theirs, ours] : kSpellings) {
    if (Contains(text, theirs)) text = Replaced(text, theirs, ours);
  }
  for (const std::string_view cast : {"(int)", "(unsigned int)", "(long)", "(unsigned long)"}) {
    for (std::size_t at = text.find(cast); at != text.npos; at = text.find(cast, at + 1)) {
      const char next = text[at + cast.size()];
      if (IsDigit(next) || next == '-') text.erase(at, cast.size());
    }
  }
  return text;
}

// Returns the position of the '>' that closes the '<' at `open`, or the end. Inside parentheses both are operators.
std::size_t ClosingAngle(std::string_view text, std::size_t open) {
  int angles = 0;
  int parentheses = 0;
  for (std::size_t at = open; at < text.size(); ++at) {
    parentheses += (text[at] == '(') - (text[at] == ')');
    if (parentheses > 0) continue;
    angles += (text[at] == '<') - (text[at] == '>');
    if (angles == 0) return at;
  }
  return text.size();
}

// Reads up to the parameter list. Anything before a space is the return type, and is dropped.
void ReadSignature(std::string_view text, std::string& qualified, std::string& arguments) {
  for (std::size_t at = 0; at < text.size() && text[at] != '(' && text[at] != '['; ++at) {
    if (text[at] == '<') {
      const std::size_t close = ClosingAngle(text, at);
      arguments = Trim(text.substr(at + 1, close - at - 1));
      at = close;
    } else if (text[at] != ' ') {
      qualified += text[at];
    } else if (at + 1 < text.size() && IsWordCharacter(text[at + 1])) {
      qualified.clear();
      arguments.clear();
    }
  }
}

// Code generators append their settings to a plain name. These are treated as template arguments.
void SplitGeneratedName(KernelName& name) {
  for (const std::string_view prefix : {"kernel_cutlass_kernel_", "kernel_cutlass_"}) {
    if (name.own.starts_with(prefix) && name.own.size() > prefix.size()) name.own.erase(0, prefix.size());
  }
  for (const std::string_view marker : {"_object_at_", "_tensorptr", "_BLOCK_", "_GROUP_K_"}) {
    const std::size_t at = name.own.find(marker);
    if (at == name.own.npos || at == 0) continue;
    name.arguments = name.own.substr(at + 1);
    name.own.resize(at);
    return;
  }
}

bool IsLauncher(const KernelName& name) {
  if (Contains(name.own, "elementwise_kernel") || name.own.starts_with("distribution_elementwise")) return true;
  if (name.own == "kernel") return name.scope.empty() || name.scope.starts_with("cutlass");
  if (name.own == "reduce_kernel") return name.scope == "at::native";
  return IsOneOf(name.own, {"Kernel", "Kernel2", "device_kernel", "kentry", "trampoline_kernel",
                            "multi_tensor_apply_kernel", "global_kernel", "cutlass_kernel", "kernel_entry"});
}

// Returns whether the word is a wrapper or parameter, rather than the functor or class that does a launcher's work.
bool IsAdapter(std::string_view qualified) {
  const std::string_view word = Unqualified(qualified);
  if (word.empty() || IsDigit(word[0]) || !DataTypeName(word).empty()) return true;
  if (word.starts_with("gpu_kernel_impl") || word.starts_with("enable_") || word.starts_with("gfx")) return true;
  return IsOneOf(word, {"_",
                        "true",
                        "false",
                        "unsigned",
                        "signed",
                        "void",
                        "const",
                        "lambda",
                        "operator",
                        "BinaryFunctor",
                        "AUnaryFunctor",
                        "BUnaryFunctor",
                        "ReduceOp",
                        "func_wrapper_t",
                        "TensorListMetadata",
                        "OpaqueType",
                        "complex",
                        "UnaryOpFunctor",
                        "gpu_index_kernel",
                        "CUDAGeneratorImpl",
                        "uniform_and_transform",
                        "normal_and_transform"});
}

std::string FindPayload(std::string_view arguments) {
  for (const std::string_view word : SplitWords(arguments)) {
    if (!IsAdapter(word)) return std::string(word);
  }
  return "";
}

}  // namespace

std::string KernelName::Identity() const {
  std::string identity = scope.empty() ? own : scope + "::" + own;
  return payload.empty() ? identity : identity + "<" + payload + ">";
}

KernelName ParseKernelName(std::string_view name) {
  name = Trim(name.substr(0, kMaxNameBytes));
  if (name.ends_with(".kd")) name.remove_suffix(3);  // This suffix marks ROCm's kernel descriptor.
  const std::string text = InCommonSpelling(DemangleLoosely(name));
  KernelName parsed;
  std::string qualified;
  // "Memcpy DtoD (Device -> Device)" is prose, not a signature.
  const bool is_signature = !Contains(text, " ") || Contains(text, "<") || Contains(text, "::") ||
                            text.starts_with("void ") || text.find('(') < text.find(' ') || Contains(text, " [clone");
  if (is_signature) ReadSignature(text, qualified, parsed.arguments);
  parsed.own = Unqualified(qualified);
  if (parsed.own.empty()) return {.own = text};
  if (qualified.size() > parsed.own.size() + 2)
    parsed.scope = qualified.substr(0, qualified.size() - parsed.own.size() - 2);
  if (parsed.arguments.empty()) {
    SplitGeneratedName(parsed);
  } else if (IsLauncher(parsed)) {
    parsed.payload = FindPayload(parsed.arguments);
  }
  return parsed;
}

std::vector<std::string_view> SplitWords(std::string_view text) {
  std::vector<std::string_view> words;
  for (std::size_t at = 0; at < text.size();) {
    if (!IsWordCharacter(text[at])) {
      ++at;
      continue;
    }
    const std::size_t start = at;
    while (at < text.size() && IsWordCharacter(text[at])) {
      ++at;
      if (at + 2 < text.size() && text[at] == ':' && text[at + 1] == ':' && IsWordCharacter(text[at + 2])) at += 2;
    }
    words.push_back(text.substr(start, at - start));
  }
  return words;
}

std::string_view Unqualified(std::string_view word) {
  const std::size_t at = word.rfind("::");
  return at == word.npos ? word : word.substr(at + 2);
}

std::string_view DataTypeName(std::string_view word) {
  static constexpr std::pair<std::string_view, std::string_view> kTypes[] = {
      {"BFloat16", "bf16"},     {"bfloat16_t", "bf16"},  {"__nv_bfloat16", "bf16"}, {"__hip_bfloat16", "bf16"},
      {"hip_bfloat16", "bf16"}, {"__bf16", "bf16"},      {"Half", "fp16"},          {"half", "fp16"},
      {"half_t", "fp16"},       {"__half", "fp16"},      {"_Float16", "fp16"},      {"float", "fp32"},
      {"double", "fp64"},       {"tfloat32_t", "tf32"},  {"Float8_e4m3fn", "fp8"},  {"Float8_e4m3fnuz", "fp8"},
      {"Float8_e5m2", "fp8"},   {"float_e4m3_t", "fp8"}, {"float_e5m2_t", "fp8"},   {"__nv_fp8_e4m3", "fp8"},
      {"__nv_fp8_e5m2", "fp8"}, {"float_e2m1_t", "fp4"}, {"__nv_fp4_e2m1", "fp4"},  {"int", "int"},
      {"long", "long"},         {"bool", "bool"},        {"char", "char"},          {"short", "short"}};
  word = Unqualified(word);
  for (const auto& [spelling, name] : kTypes) {
    if (word == spelling) return name;
  }
  return {};
}

}  // namespace stepscope::catalog
