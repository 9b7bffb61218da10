#include "diagnosis/logs/prefix_cache.h"

#include <algorithm>
#include <cctype>
#include <cstring>

#include "base/core/text.h"
#include "base/secrets/request_text.h"
#include "diagnosis/console/patterns.h"

namespace stepscope::logs {
namespace {

constexpr std::size_t kWordBytes = 8, kMaxHashedBytes = 320, kMaxHeaderBytes = 160;

// Adds the eight bytes at `at` to a hash. Every digit counts as 0, and so does every byte past the end of the text.
inline std::uint64_t HashWord(std::uint64_t hash, std::string_view text, std::size_t at) {
  constexpr std::uint64_t kEachByte = 0x0101010101010101;
  std::uint64_t word = 0;
  if (at + kWordBytes <= text.size()) {
    std::memcpy(&word, text.data() + at, kWordBytes);
  } else if (text.size() >= kWordBytes && at < text.size()) {
    std::memcpy(&word, text.data() + text.size() - kWordBytes, kWordBytes);
    word >>= 8 * (at + kWordBytes - text.size());  // This assumes a little-endian CPU.
  } else {
    for (std::size_t i = text.size(); i > at; --i) word = word << 8 | static_cast<unsigned char>(text[i - 1]);
  }
  const std::uint64_t values = word ^ '0' * kEachByte;
  const std::uint64_t digits = ~(((values & 0x7f * kEachByte) + (0x80 - 10) * kEachByte) | values) & 0x80 * kEachByte;
  word &= ~((digits >> 7) * 0x0f);
  return (hash ^ word ^ hash >> 29) * 0x9e3779b97f4a7c15 + 1;
}

std::uint32_t OffsetIn(std::string_view line, std::string_view part) { return part.data() - line.data(); }

PrefixLayout::Span SpanIn(std::string_view line, std::string_view part) {
  if (part.empty()) return {};
  return {OffsetIn(line, part), static_cast<std::uint32_t>(part.size())};
}

PrefixLayout LayoutFrom(std::string_view line, std::size_t from) {
  const console::Line parsed = console::ParseLine(line.substr(from));
  PrefixLayout layout{.output = OffsetIn(line, parsed.output),
                      .body = OffsetIn(line, parsed.body),
                      .server = SpanIn(line, parsed.server),
                      .level = parsed.level,
                      .has_header = !parsed.header.empty()};
  if (parsed.process.data() >= parsed.output.data()) layout.process = SpanIn(line, parsed.process);
  if (layout.has_header) layout.written = StampLayout::Find(line, OffsetIn(line, parsed.header), layout.body);
  layout.collected = StampLayout::Find(line, 0, layout.output);
  return layout;
}

// Returns whether the text after `lead` may be inside a string.
bool OpensQuote(std::string_view lead) {
  return std::ranges::count(lead, '\'') % 2 != 0 || std::ranges::count(lead, '"') % 2 != 0 || Contains(lead, "\\n") ||
         secrets::MayQuoteRequest(lead);
}

// Returns the layout of the first message with a time of its own that begins in the range, and whose body begins by
// `latest_body`.
std::optional<PrefixLayout> FindLaterMessage(std::string_view line, std::size_t from, std::size_t to,
                                             std::size_t latest_body) {
  if (!StampLayout::Find(line, from, to + kMaxHeaderBytes)) return std::nullopt;
  for (std::size_t at = from; at < std::min(to, line.size()); ++at) {
    const bool begins_word = at == 0 || std::isalnum(static_cast<unsigned char>(line[at - 1])) == 0;
    if (line[at] != '[' && line[at] != '(' && (!begins_word || line[at] == ' ')) continue;
    const PrefixLayout layout = LayoutFrom(line, at);
    if (layout.written && layout.body <= latest_body) return layout;
  }
  return std::nullopt;
}

PrefixLayout ParseLayout(std::string_view line) {
  PrefixLayout layout = LayoutFrom(line, 0);
  if (const std::size_t margin = line.find_first_not_of(" \t>");
      layout.body == 0 && margin > 0 && margin != line.npos) {
    if (const PrefixLayout inner = LayoutFrom(line, margin); inner.body > margin) layout = inner;
  }
  if (layout.has_header) return layout;
  std::optional<PrefixLayout> later = FindLaterMessage(line, layout.body, layout.body + kMaxHeaderBytes, line.size());
  if (!later || OpensQuote(line.substr(0, later->output))) return layout;
  if (later->server.size == 0) later->server = layout.server;
  return *later;
}

void FindPrefixFigures(const engines::LogLine& format, std::string_view prefix, PrefixLayout& layout) {
  auto place = layout.figures.begin();
  const auto add = [&](engines::Figure figure, std::size_t at) {
    if (at < prefix.size() && prefix[at] >= '0' && prefix[at] <= '9' && place != layout.figures.end())
      *place++ = {figure, static_cast<std::uint32_t>(at)};
  };
  for (const auto& [label, figure] : format.prefix_labels) {
    const std::size_t at = prefix.rfind(label);
    if (at != prefix.npos && at >= layout.output) add(figure, prefix.find_first_not_of(' ', at + label.size()));
  }
  for (const auto& [unit, figure] : format.prefix_units) {
    const std::size_t at = prefix.rfind(unit);
    if (at != prefix.npos && at > 0) add(figure, prefix.find_last_not_of("0123456789", at - 1) + 1);
  }
}

PrefixLayout ParseLayoutBefore(std::string_view line, const FormatHit& keyword) {
  const std::string_view prefix = line.substr(0, keyword.position);
  // The keyword is included, so that the result depends only on what its key covers.
  line = line.substr(0, keyword.position + keyword.format->keyword_size);
  PrefixLayout layout = ParseLayout(line);
  const std::size_t nearby = prefix.size() - std::min(prefix.size(), kMaxHeaderBytes);
  while (std::optional<PrefixLayout> later =
             FindLaterMessage(line, std::max<std::size_t>(layout.body, nearby), prefix.size(), prefix.size())) {
    if (later->server.size == 0) later->server = layout.server;
    layout = *later;
  }
  layout.quotes_keyword = OpensQuote(prefix);
  FindPrefixFigures(*keyword.format->line, prefix, layout);
  return layout;
}

}  // namespace

const PrefixLayout& PrefixCache::Of(std::string_view line) {
  std::array<std::uint64_t, kMaxHashedBytes / kWordBytes> hashes;
  const std::size_t words = std::min(line.size() / kWordBytes + 1, hashes.size());
  std::uint64_t hash = 0;
  for (std::size_t word = 0; word < words; ++word) {
    hashes[word] = hash = HashWord(hash, line, word * kWordBytes);
    if (const PrefixLayout* known = Find(hash)) return *known;
  }
  uncached_ = ParseLayout(line);
  // No prefix follows a level, and one that follows a header shows at once. Without a header, a line that begins in the
  // same way may have one after a prefix that is not known.
  const std::size_t decisive = uncached_.body + (uncached_.level        ? kWordBytes
                                                 : uncached_.has_header ? 16
                                                                        : kMaxHeaderBytes);
  const std::size_t last_word = std::min(decisive, line.size()) / kWordBytes;
  return last_word < words ? Store(hashes[last_word], uncached_) : uncached_;
}

const PrefixLayout& PrefixCache::Before(std::string_view line, const FormatHit& keyword) {
  const std::string_view prefix = line.substr(0, keyword.position);
  std::uint64_t hash = (keyword.format->index + 1) << 32 | prefix.size();
  for (std::size_t at = 0; at <= prefix.size(); at += kWordBytes) hash = HashWord(hash, prefix, at);
  const PrefixLayout* known = Find(hash);
  return known != nullptr ? *known : Store(hash, ParseLayoutBefore(line, keyword));
}

const PrefixLayout& PrefixCache::Store(std::uint64_t hash, const PrefixLayout& layout) {
  const std::size_t slot = hash >> (64 - kSlotBits);
  keys_[slot] = hash;
  if (indexes_[slot] == 0) {
    layouts_.emplace_back();
    indexes_[slot] = static_cast<std::uint16_t>(layouts_.size());
  }
  return layouts_[indexes_[slot] - 1] = layout;
}

}  // namespace stepscope::logs
