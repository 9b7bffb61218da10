#include "catalog/label.h"

#include <algorithm>

#include "base/text.h"
#include "catalog/kernel_name.h"

namespace stepscope::catalog {
namespace {

constexpr std::size_t kLabelWidth = 60;

// "MT256x32x64", "t128x16x256u2", "tilesize128x128x64"; not "bf16xbf16".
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

// The CuTe DSL runs a kernel's module path and class together: "flashinfernormkernelsRMSNormKernel".
std::string_view ClassOfCuteKernel(std::string_view own) {
  const std::size_t capital = own.find_first_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ");
  return capital != own.npos && own.size() - capital >= 8 ? own.substr(capital) : own;
}

std::string_view WithoutBoilerplate(std::string_view functor) {
  for (const std::string_view suffix : {"_impl", "_cuda_out", "_cuda", "_kernel"}) {
    if (functor.ends_with(suffix) && functor.size() > suffix.size()) functor.remove_suffix(suffix.size());
  }
  return functor;
}

// "dispatch" and "Marlin" say little without the library that they belong to.
std::string WithLibrary(std::string_view scope, std::string_view own) {
  const bool is_one_word = own.size() <= 8 && !Contains(own, "_");
  if (!is_one_word || scope.empty()) return std::string(own);
  return std::string(scope.substr(0, scope.find("::"))) + "::" + std::string(own);
}

std::string_view FirstDataType(const std::vector<Word>& words) {
  for (const Word& word : words) {
    const std::string_view type = DataTypeName(word.text);
    if (!type.empty()) return type;
  }
  return {};
}

// The first three sizes. Small numbers and long ones are switches and type codes.
std::vector<std::string> Sizes(const std::vector<Word>& words, int smallest) {
  std::vector<std::string> sizes;
  for (const Word& word : words) {
    if (!IsDigit(word.text[0])) continue;
    const std::string digits(word.text.substr(0, word.text.find_first_not_of("0123456789")));
    if (digits.size() <= 6 && std::stoi(digits) >= smallest) sizes.push_back(digits);
    if (sizes.size() == 3) break;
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

std::string ComposeLabel(std::string_view raw) {
  const KernelName name = ParseKernelName(raw);
  if (raw.starts_with("kernel_cutlass_")) return std::string(ClassOfCuteKernel(name.own));
  const std::vector<Word> words = SplitWords(name.arguments);
  const std::string_view payload = Unqualified(name.payload);
  // ATen's launchers say how a functor is applied; the others say nothing.
  const bool runs_functor =
      !payload.empty() && (name.scope.starts_with("at::native") || Contains(name.own, "elementwise") ||
                           name.own.starts_with("multi_tensor"));
  std::vector<std::string> details;
  std::string head;
  if (runs_functor) {
    details.emplace_back(WithoutBoilerplate(payload));
    head = name.own.size() + details[0].size() + 8 > kLabelWidth && Contains(name.own, "elementwise") ? "elementwise"
                                                                                                      : name.own;
  } else {
    head = payload.empty() ? WithLibrary(name.scope, CutAfterTile(name.own)) : CutAfterTile(payload);
  }
  if (const std::string_view type = FirstDataType(words); !type.empty()) details.emplace_back(type);
  if (name.scope.starts_with("at::native") || runs_functor) return WithDetails(head, details);
  for (std::string& size : Sizes(words, payload.empty() ? 4 : 16)) details.push_back(std::move(size));
  return WithDetails(head, details);
}

}  // namespace

std::string KernelLabel(std::string_view name) {
  const std::string label = Shorten(Printable(ComposeLabel(name)), kLabelWidth);
  return label.empty() ? "(unnamed)" : label;
}

}  // namespace stepscope::catalog
