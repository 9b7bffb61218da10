#include "monitor/top/signals_index.h"

#include <algorithm>

namespace stepscope::top {

SignalsIndex::SignalsIndex(const Json& signals) {
  for (const Json& series : Member(signals, "metrics")) series_.emplace(TextAt(series, "name"), &series);
}

std::vector<const Json*> SignalsIndex::Named(const std::string& name) const {
  std::vector<const Json*> named;
  for (auto [at, end] = series_.equal_range(name); at != end; ++at) named.push_back(at->second);
  return named;
}

std::optional<double> SignalsIndex::Stat(const std::string& name, const char* stat, const char* tag,
                                         std::string_view value) const {
  std::optional<double> sum;
  for (const Json* series : Named(name)) {
    const std::optional<double> number = NumberAt(Member(*series, "stats"), stat);
    if (number && (!tag || TextAt(Member(*series, "tags"), tag) == value)) sum = sum.value_or(0) + *number;
  }
  return sum;
}

std::vector<SignalsIndex::FrameSum> SignalsIndex::Frames(const std::string& name, const char* tag,
                                                         std::string_view value) const {
  std::vector<FrameSum> sums;
  std::map<std::string, std::size_t> places;
  for (const Json* series : Named(name)) {
    if (tag && TextAt(Member(*series, "tags"), tag) != value) continue;
    for (const Json& frame : Member(Member(*series, "stats"), "frames")) {
      const auto [place, is_new] = places.try_emplace(TextAt(frame, "name"), sums.size());
      if (is_new) sums.push_back({place->first, TextAt(frame, "label"), TextAt(frame, "category")});
      sums[place->second].value += NumberAt(frame, "value").value_or(0);
      sums[place->second].samples += NumberAt(frame, "samples").value_or(0);
    }
  }
  std::stable_sort(sums.begin(), sums.end(), [](const auto& a, const auto& b) { return a.value > b.value; });
  return sums;
}

}  // namespace stepscope::top
