#include "knowledge/catalog/label.h"

#include <algorithm>
#include <utility>

#include "base/core/numbers.h"
#include "base/core/text.h"
#include "knowledge/catalog/kernel_name.h"

namespace stepscope::catalog {
namespace {

constexpr std::size_t kLabelWidth = 60;

// Matches "MT256x32x64", "t128x16x256u2" and "tilesize128x128x64", but not "bf16xbf16".
bool IsTile(std::string_view part) {
  for (std::size_t at = 2; at + 1 < part.size(); ++at) {
    if (part[at] == 'x' && IsDigit(part[at - 2]) && IsDigit(part[at - 1]) && IsDigit(part[at + 1])) return true;
  }
  return part.starts_with("MT") && Contains(part, "x");
}

// Generated GEMM names list the layout and the types, then the tile, then tuning settings.
std::string CutAfterTile(std::string_view name) {
  const bool is_tensile = Contains(name.substr(0, 12), "Cijk_");
  if (!is_tensile && name.size() <= kLabelWidth) return std::string(name);
  const std::vector<std::string_view> parts = Split(name, '_');
  const auto tile = std::find_if(parts.begin(), parts.end(), IsTile);
  if (tile == parts.end()) return std::string(name);
  const std::ptrdiff_t layout_and_types = name.starts_with("Cijk") ? 4 : 5;
  std::vector<std::string> kept(
      parts.begin(), is_tensile && tile - parts.begin() > layout_and_types ? parts.begin() + layout_and_types : tile);
  kept.emplace_back(tile->substr(tile->starts_with("tilesize") ? 8 : 0));
  for (auto part = tile + 1; part != parts.end(); ++part) {
    if (Contains(Lower(*part), "glu")) kept.emplace_back(*part);
  }
  return Join(kept, "_");
}

// The CuTe DSL joins a kernel's module path and class without separators: "flashinfernormkernelsRMSNormKernel".
std::string_view ClassOfCuteKernel(std::string_view own) {
  constexpr std::size_t kMinClassNameLength = 8;
  const std::size_t capital = own.find_first_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ");
  return capital != own.npos && own.size() - capital >= kMinClassNameLength ? own.substr(capital) : own;
}

// Drops words that all variants share, one at a time, until the name fits.
std::string Abbreviate(std::string name) {
  static constexpr std::pair<std::string_view, std::string_view> kShorter[] = {
      {"Kernel_", "_"},   {"Bfloat16", "Bf16"}, {"PagedKv", ""},        {"VarSeq", ""}, {"OrChunked", ""},
      {"Persistent", ""}, {"__to_copy", ""},    {"_implicit_gemm", ""}, {"_kernel", ""}};
  for (const auto& [word, shorter] : kShorter) {
    const std::size_t at = name.size() > kLabelWidth ? name.find(word) : name.npos;
    if (at != name.npos) name.replace(at, word.size(), shorter);
  }
  return name;
}

std::string_view WithoutBoilerplate(std::string_view functor) {
  for (const std::string_view suffix : {"_impl", "_cuda_out", "_cuda", "_kernel", "_config"}) {
    if (functor.ends_with(suffix) && functor.size() > suffix.size()) functor.remove_suffix(suffix.size());
  }
  for (const std::string_view prefix : {"wrapped_", "_cuda_"}) {
    if (functor.starts_with(prefix) && functor.size() > prefix.size()) functor.remove_prefix(prefix.size());
  }
  return functor;
}

// "dispatch" and "Marlin" say little without the library that they belong to.
std::string WithLibrary(std::string_view scope, std::string_view own) {
  constexpr std::size_t kMaxWordLength = 8;
  const bool is_one_word = own.size() <= kMaxWordLength && !Contains(own, "_");
  if (!is_one_word || scope.empty()) return std::string(own);
  return std::string(own == "kernel" ? Unqualified(scope) : scope.substr(0, scope.find("::"))) +
         "::" + std::string(own);
}

// Outside ATen, an integer type is that of an index or a size, not of the data.
std::string_view FirstDataType(const std::vector<std::string_view>& words, bool integers_too) {
  for (const std::string_view word : words) {
    const std::string_view type = DataTypeName(word);
    if (!type.empty() && (integers_too || IsDigit(type.back()))) return type;
  }
  return {};
}

// Returns the first three sizes. Very small and very long numbers are switches and type codes. A library class has many
// other numbers, such as stage counts, so only its multiples of 16 count as tile sizes.
std::vector<std::string> Sizes(const std::vector<std::string_view>& words, bool of_class) {
  constexpr std::size_t kMaxSizes = 3, kMaxDigits = 5;
  constexpr int kMinSize = 4, kTileUnit = 16;
  std::vector<std::string> sizes;
  for (const std::string_view word : words) {
    if (!IsDigit(word[0])) continue;
    const std::string digits(word.substr(0, word.find_first_not_of("0123456789")));
    const int size = digits.size() <= kMaxDigits ? ParseNumber<int>(digits).value_or(0) : 0;
    if (size >= kMinSize && (!of_class || size % kTileUnit == 0)) sizes.push_back(digits);
    if (sizes.size() == kMaxSizes) break;
  }
  return sizes;
}

std::string WithDetails(const std::string& head, std::vector<std::string> details) {
  for (; !details.empty(); details.pop_back()) {
    std::string label = head + "<" + Join(details, ", ") + ">";
    if (label.size() <= kLabelWidth) return label;
  }
  return head;
}

// ATen's launchers say how a functor is applied, so they stay in the label: "reduce_kernel<MeanOps, fp32>".
std::string FunctorLabel(const KernelName& name, const std::vector<std::string_view>& words) {
  std::vector<std::string> details = {std::string(WithoutBoilerplate(Unqualified(name.payload)))};
  if (const std::string_view type = FirstDataType(words, true); !type.empty()) details.emplace_back(type);
  const bool is_too_long = name.own.size() + Join(details, ", ").size() + 2 > kLabelWidth;
  return WithDetails(is_too_long && Contains(name.own, "elementwise") ? "elementwise" : name.own, details);
}

std::string ComposeLabel(std::string_view raw) {
  const KernelName name = ParseKernelName(raw);
  if (raw.starts_with("kernel_cutlass_")) return std::string(ClassOfCuteKernel(name.own));
  const std::vector<std::string_view> words = SplitWords(name.arguments);
  const bool is_aten = name.scope.starts_with("at::native");
  const bool has_payload = !name.payload.empty();
  if (has_payload && (is_aten || Contains(name.own, "elementwise") || name.own.starts_with("multi_tensor"))) {
    return FunctorLabel(name, words);
  }
  const std::string_view own = has_payload ? WithoutBoilerplate(Unqualified(name.payload)) : std::string_view(name.own);
  std::vector<std::string> details = is_aten ? std::vector<std::string>() : Sizes(words, has_payload);
  if (const std::string_view type = FirstDataType(words, false); !type.empty()) details.emplace(details.begin(), type);
  return WithDetails(WithLibrary(name.scope, Abbreviate(CutAfterTile(own))), details);
}

}  // namespace

std::string KernelLabel(std::string_view name) {
  const std::string label = Shorten(Printable(ComposeLabel(name)), kLabelWidth);
  return label.empty() ? "(unnamed)" : label;
}

}  // namespace stepscope::catalog
