#include <algorithm>
#include <map>
#include <unordered_map>

#include "base/core/text.h"
#include "knowledge/catalog/kernel_name.h"
#include "knowledge/catalog/label.h"

namespace stepscope::catalog {
namespace {

constexpr std::size_t kMaxMarks = 2;
constexpr std::size_t kMarkWidth = 24;

// One of several names that share a label.
struct SharedLabel {
  std::size_t index = 0;
  std::vector<std::string> words;
  std::vector<std::string> marks;  // The words that distinguish it from the others.
};

// Splits an identifier at underscores. A part that is still too long for a mark is split at its capitals.
void AddParts(std::string_view identifier, std::vector<std::string>& words) {
  for (const std::string_view part : Split(identifier, '_')) {
    words.emplace_back();
    for (const char character : part) {
      const bool is_capital = character >= 'A' && character <= 'Z';
      if (part.size() > kMarkWidth && is_capital && !words.back().empty()) words.emplace_back();
      words.back() += character;
    }
  }
}

std::vector<std::string> ComparableWords(std::string_view raw) {
  const KernelName name = ParseKernelName(raw);
  std::vector<std::string> words;
  AddParts(name.own, words);
  for (const std::string_view word : SplitWords(name.arguments)) {
    const std::string_view type = DataTypeName(word);
    const std::string_view last = Unqualified(word);
    const bool follows_cast = word.data() != name.arguments.data() && word.data()[-1] == ')';
    if (follows_cast && IsDigit(word[0]) && !words.empty()) {
      words.back() += "=" + std::string(word);
    } else if (last.size() > kMarkWidth && Contains(last, "_")) {
      AddParts(last, words);
    } else {
      words.emplace_back(type.empty() ? last : type);
    }
  }
  words.push_back(name.scope);
  return words;
}

std::string_view WordAt(const SharedLabel& name, std::size_t at) {
  return at < name.words.size() ? std::string_view(name.words[at]) : std::string_view();
}

// Splits the group at the first word in which its members differ, and repeats that for each part. Members that remain
// alike are numbered.
void MarkDifferences(const std::vector<SharedLabel*>& group, std::size_t marks) {
  if (group.size() < 2) return;
  std::size_t longest = 0;
  for (const SharedLabel* name : group) longest = std::max(longest, name->words.size());
  for (std::size_t at = 0; at < longest && marks < kMaxMarks; ++at) {
    const auto agrees = [&](const SharedLabel* name) { return WordAt(*name, at) == WordAt(*group[0], at); };
    if (std::all_of(group.begin(), group.end(), agrees)) continue;
    std::map<std::string, std::vector<SharedLabel*>> parts;
    for (SharedLabel* name : group) parts[Shorten(Printable(WordAt(*name, at)), kMarkWidth)].push_back(name);
    for (const auto& [word, part] : parts) {
      for (SharedLabel* name : part) name->marks.push_back(word.empty() ? "-" : word);
      MarkDifferences(part, marks + 1);
    }
    return;
  }
  for (std::size_t at = 0; at < group.size(); ++at) group[at]->marks.push_back("#" + std::to_string(at + 1));
}

}  // namespace

std::vector<std::string> DistinctLabels(const std::vector<std::string_view>& names) {
  // Names are visited in sorted order, so that a label does not depend on the order of the list.
  std::map<std::string_view, std::size_t> first_index;
  for (std::size_t index = 0; index < names.size(); ++index) first_index.emplace(names[index], index);
  std::vector<std::string> labels(names.size());
  std::unordered_map<std::string, std::vector<SharedLabel>> by_label;
  for (const auto& [name, index] : first_index) {
    labels[index] = KernelLabel(name);
    by_label[labels[index]].push_back({.index = index});
  }
  for (auto& [label, sharers] : by_label) {
    if (sharers.size() < 2) continue;
    std::vector<SharedLabel*> group;
    for (SharedLabel& name : sharers) {
      name.words = ComparableWords(names[name.index]);
      group.push_back(&name);
    }
    MarkDifferences(group, 0);
    for (const SharedLabel& name : sharers) labels[name.index] += " [" + Join(name.marks, ", ") + "]";
    sharers.clear();
  }
  for (std::size_t index = 0; index < names.size(); ++index) labels[index] = labels[first_index[names[index]]];
  return labels;
}

}  // namespace stepscope::catalog
