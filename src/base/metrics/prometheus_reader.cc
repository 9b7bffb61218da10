#include "base/metrics/prometheus_reader.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <map>
#include <unordered_map>

#include "base/core/numbers.h"
#include "base/core/text.h"
#include "base/metrics/store.h"

namespace stepscope::metrics {
namespace {

constexpr std::size_t kMaxSamples = 2 * Store::kMaxSeries;
constexpr std::size_t kMaxBins = 256;
constexpr std::size_t kMaxSeriesBytes = 8192;

std::optional<double> ParseValue(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  return ParseNumber<double>(text);
}

// Calls comment(line) or sample(name and labels, value) for each line. Returns the number of malformed lines.
template <typename OnComment, typename OnSample>
std::size_t ForEachLine(std::string_view scrape, OnComment comment, OnSample sample) {
  std::size_t bad = 0;
  while (!scrape.empty()) {
    const std::size_t length = std::min(scrape.find('\n'), scrape.size());
    std::string_view line = Trim(scrape.substr(0, length));
    scrape.remove_prefix(std::min(length + 1, scrape.size()));
    if (line.empty()) continue;
    if (line[0] == '#') {
      comment(line);
      continue;
    }
    if (const std::size_t exemplar = line.find("# {"); exemplar != line.npos) line = line.substr(0, exemplar);
    const std::size_t brace = line.rfind('}');
    const std::size_t split = std::min(brace == line.npos ? line.find_first_of(" \t") : brace + 1, line.size());
    const std::string_view rest = Trim(line.substr(split));
    const std::optional<double> value = ParseValue(rest.substr(0, rest.find(' ')));
    if (value && split <= kMaxSeriesBytes) {
      sample(line.substr(0, split), *value);
    } else {
      ++bad;
    }
  }
  return bad;
}

bool IsName(std::string_view name) {
  const auto allowed = [](unsigned char c) { return std::isalnum(c) || c == '_' || c == ':'; };
  return !name.empty() && !std::isdigit(static_cast<unsigned char>(name[0])) &&
         std::all_of(name.begin(), name.end(), allowed);
}

// Parses the text after the opening brace, and returns the labels sorted by name.
std::optional<Tags> ParseLabels(std::string_view text) {
  Tags tags;
  while (!(text = Trim(text)).empty() && text != "}") {
    const std::size_t equals = text.find('=');
    const std::string_view name = Trim(text.substr(0, equals));
    if (equals == text.npos || !IsName(name)) return std::nullopt;
    text = Trim(text.substr(equals + 1));
    if (!text.starts_with('"')) return std::nullopt;
    std::string value;
    std::size_t at = 1;
    for (; at < text.size() && text[at] != '"'; ++at) {
      const bool escaped = text[at] == '\\' && at + 1 < text.size();
      at += escaped;
      value += escaped && text[at] == 'n' ? '\n' : text[at];
    }
    if (at == text.size()) return std::nullopt;
    tags.emplace_back(name, ValidUtf8(value));
    text = Trim(text.substr(at + 1));
    if (text.starts_with(',')) text.remove_prefix(1);
  }
  std::ranges::sort(tags);
  if (std::ranges::adjacent_find(tags, {}, &Tags::value_type::first) != tags.end()) return std::nullopt;
  return tags;
}

// Holds a scrape's TYPE and HELP lines.
class Declarations {
 public:
  struct Family {
    std::string_view name;
    Type type = Type::kGauge;
    std::string_view suffix;  // For a histogram's lines, this is "_bucket", "_sum" or "_count".
  };

  void Read(std::string_view line) {
    if (!line.starts_with("# TYPE ") && !line.starts_with("# HELP ")) return;
    const std::string_view rest = Trim(line.substr(7));
    const std::string_view name = rest.substr(0, rest.find(' '));
    (line[2] == 'T' ? types_ : help_)[name] = Trim(rest.substr(name.size()));
  }

  // Returns the family that a line's name belongs to, or nothing if we drop the line.
  std::optional<Family> FindFamily(std::string_view name) const {
    if (name.starts_with("python_") || name.starts_with("process_")) return std::nullopt;
    const std::string_view suffix = name.substr(std::min(name.rfind('_'), name.size()));
    const std::string_view stem = name.substr(0, name.size() - suffix.size());
    if (suffix == "_created" && (types_.contains(stem) || types_.contains(std::string(stem) + "_total")))
      return std::nullopt;
    if (IsDistribution(stem) && (suffix == "_bucket" || suffix == "_sum" || suffix == "_count")) {
      return Family{stem, Type::kHistogram, suffix};
    }
    if (IsDistribution(name)) return std::nullopt;  // A summary's quantiles cannot be added up or windowed.
    const std::string_view type = Find(types_, name);
    return Family{name, type == "counter" || (type.empty() && suffix == "_total") ? Type::kCounter : Type::kGauge};
  }

  std::string Help(std::string_view family) const { return Shorten(Printable(Find(help_, family)), 300); }

 private:
  using Table = std::map<std::string_view, std::string_view, std::less<>>;

  static std::string_view Find(const Table& table, std::string_view name) {
    const auto found = table.find(name);
    return found == table.end() ? std::string_view() : found->second;
  }
  bool IsDistribution(std::string_view name) const {
    return Find(types_, name) == "histogram" || Find(types_, name) == "summary";
  }

  Table types_, help_;
};

// Converts Prometheus's cumulative buckets, which end with +Inf, to a separate count for each bin.
void SeparateBins(Sample& histogram) {
  if (histogram.bounds.empty()) return;
  std::vector<double>& values = histogram.values;
  values.back() = values[kCount];
  for (std::size_t i = values.size() - 1; i > kFirstBin; --i) values[i] = std::max(0.0, values[i] - values[i - 1]);
}

}  // namespace

const Samples& PrometheusReader::Read(std::string_view scrape) {
  std::size_t layout = 1;
  const auto mix = [&](std::string_view text) { layout = layout * 31 + std::hash<std::string_view>()(text); };
  values_.clear();
  process_start_.reset();
  bad_lines_ = ForEachLine(scrape, mix, [&](std::string_view series, double value) {
    mix(series);
    values_.push_back(value);
    if (series == "process_start_time_seconds") process_start_ = value;
  });
  if (layout != layout_ || slots_.size() != values_.size()) Rebuild(scrape);
  layout_ = layout;

  for (std::size_t line = 0; line < slots_.size(); ++line) {
    if (slots_[line].sample < 0) continue;
    Sample& sample = samples_[slots_[line].sample];
    // A total of NaN or infinity is skipped, because it would corrupt every later total.
    if (sample.type == Type::kGauge || std::isfinite(values_[line])) sample.values[slots_[line].value] = values_[line];
  }
  for (Sample& sample : samples_) SeparateBins(sample);
  return samples_;
}

void PrometheusReader::Redact(Tags& tags) {
  for (auto& [label, value] : tags) {
    std::string safe = redactor_.Field(label, value);
    if (safe == value) continue;
    auto& numbers = hidden_[label];
    if (numbers.size() == kMaxSamples) numbers.clear();
    const std::size_t number = numbers.try_emplace(std::hash<std::string>()(value), numbers.size() + 1).first->second;
    value = number == 1 ? std::move(safe) : safe + " " + std::to_string(number);
  }
}

void PrometheusReader::Rebuild(std::string_view scrape) {
  samples_.clear();
  slots_.clear();
  Declarations declarations;
  std::unordered_map<std::string, std::int32_t> index_of;
  std::vector<std::pair<std::size_t, double>> buckets;  // Line and bound.

  const auto place = [&](std::string_view series, double) {
    Slot& slot = slots_.emplace_back();
    const std::size_t brace = std::min(series.find('{'), series.size());
    const std::string_view name = Trim(series.substr(0, brace));
    std::optional<Tags> tags = ParseLabels(series.substr(std::min(brace + 1, series.size())));
    const auto family = IsName(name) && tags ? declarations.FindFamily(name) : std::nullopt;
    if (!family) return;
    std::optional<double> bound;
    if (family->suffix == "_bucket") {
      bound = ParseValue(TagValue(*tags, "le"));
      if (!bound || std::isnan(*bound) || *bound == -INFINITY) return;
    }
    if (family->type == Type::kHistogram) std::erase_if(*tags, [](const auto& tag) { return tag.first == "le"; });

    std::string key(family->name);
    for (const auto& [label, value] : *tags) key += '\0' + label + '\0' + value;
    if (samples_.size() >= kMaxSamples && !index_of.contains(key)) {
      const bool has_room = is_preferred_ != nullptr && samples_.size() < 2 * kMaxSamples &&
                            is_preferred_({.name = std::string(family->name), .tags = *tags});
      if (!has_room) return;
    }
    const auto [found, is_new] = index_of.try_emplace(std::move(key), samples_.size());
    if (is_new) {
      Redact(*tags);
      const bool is_first = samples_.empty() || samples_.back().name != family->name;
      samples_.push_back({.name = std::string(family->name), .type = family->type, .tags = std::move(*tags)});
      samples_.back().values.resize(family->type == Type::kHistogram ? kFirstBin : 1);
      if (is_first) samples_.back().help = redactor_.Text(declarations.Help(family->name));
    }
    Sample& sample = samples_[found->second];
    const bool finite_bucket = bound && std::isfinite(*bound);
    if (sample.type != family->type || (finite_bucket && sample.bounds.size() == kMaxBins)) return;
    slot = {found->second, static_cast<std::uint32_t>(family->suffix == "_sum" ? kSum : kCount)};
    if (finite_bucket) {
      sample.bounds.push_back(*bound);
      buckets.emplace_back(slots_.size() - 1, *bound);
    }
  };
  ForEachLine(
      scrape, [&](std::string_view line) { declarations.Read(line); }, place);

  for (Sample& sample : samples_) {
    std::sort(sample.bounds.begin(), sample.bounds.end());
    sample.bounds.erase(std::unique(sample.bounds.begin(), sample.bounds.end()), sample.bounds.end());
    if (!sample.bounds.empty()) sample.values.resize(kFirstBin + sample.bounds.size() + 1);
  }
  for (const auto& [line, bound] : buckets) {
    const std::vector<double>& bounds = samples_[slots_[line].sample].bounds;
    slots_[line].value = kFirstBin + (std::lower_bound(bounds.begin(), bounds.end(), bound) - bounds.begin());
  }
  samples_.shrink_to_fit();
}

}  // namespace stepscope::metrics
