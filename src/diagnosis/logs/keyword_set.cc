#include "diagnosis/logs/keyword_set.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <utility>

namespace stepscope::logs {
namespace {

constexpr std::size_t kGroupBytes = 4;
constexpr int kGroupHashBits = 14;

std::uint32_t HashOfGroup(const char* bytes) {
  std::uint32_t group = 0;
  std::memcpy(&group, bytes, kGroupBytes);
  return group * 0x9e3779b1U >> (32 - kGroupHashBits);
}

}  // namespace

KeywordSet::KeywordSet(std::vector<std::string> keywords)
    : keywords_(std::move(keywords)), table_(1 << kGroupHashBits), groups_(1) {
  const std::string& shortest = *std::ranges::min_element(keywords_, {}, &std::string::size);
  if (shortest.size() < kGroupBytes) throw std::logic_error("the keyword is too short: " + shortest);
  stride_ = shortest.size() - kGroupBytes + 1;
  for (std::size_t offset = stride_; offset-- > 0;) {
    for (std::size_t keyword = 0; keyword < keywords_.size(); ++keyword) {
      std::uint16_t& index = table_[HashOfGroup(keywords_[keyword].data() + offset)];
      if (index == 0) {
        index = static_cast<std::uint16_t>(groups_.size());
        groups_.emplace_back();
      }
      groups_[index].push_back({keyword, offset});
    }
  }
}

std::optional<KeywordSet::Hit> KeywordSet::Find(std::string_view text) const {
  const auto index_at = [&](std::size_t at) { return table_[HashOfGroup(text.data() + at)]; };
  for (std::size_t at = stride_ - 1; at + kGroupBytes <= text.size(); at += stride_) {
    // Nearly all groups miss, so three are tried at once.
    while (at + 3 * stride_ + kGroupBytes <= text.size() &&
           (index_at(at) | index_at(at + stride_) | index_at(at + 2 * stride_)) == 0)
      at += 3 * stride_;
    for (const auto& [keyword, offset] : groups_[index_at(at)]) {
      if (HasTextAt(text, at - offset, keywords_[keyword])) return Hit{keyword, at - offset};
    }
  }
  return std::nullopt;
}

}  // namespace stepscope::logs
