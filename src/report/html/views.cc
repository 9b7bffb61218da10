#include "report/html/views.h"

#include <algorithm>
#include <cstdlib>
#include <map>

namespace stepscope::html {
namespace {

constexpr std::size_t kMaxViews = 16;
constexpr std::size_t kMaxTracks = 8;

// Finds the step of trace `index` that ran together with the first track's step. It goes by time if the two clocks are
// aligned, and otherwise by the step's number within its stage.
std::optional<Track> FindSameStep(const std::vector<PageTrace>& traces, const Track& first, std::size_t index) {
  const PageTrace& own = traces[first.trace];
  const PageTrace& other = traces[index];
  const Excerpt& step = *first.excerpt;
  if (!own.clock_offset || !other.clock_offset || own.clock_reference != other.clock_reference) {
    for (const Excerpt& excerpt : other.detail->excerpts) {
      if (excerpt.stage == step.stage && excerpt.ordinal == step.ordinal) return Track{index, &excerpt, excerpt.start};
    }
    return std::nullopt;
  }
  const Nanos zero =
      step.start + (own.detail->base_time - other.detail->base_time) + (*other.clock_offset - *own.clock_offset);
  std::optional<Track> best;
  Nanos max_shared = 0;
  for (const Excerpt& excerpt : other.detail->excerpts) {
    const Nanos shared = std::min(excerpt.end, zero + (step.end - step.start)) - std::max(excerpt.start, zero);
    // A neighbouring step may overlap it a little too, so at least half of the shorter step must be shared.
    if (shared <= max_shared || shared < std::min(step.end - step.start, excerpt.end - excerpt.start) / 2) continue;
    max_shared = shared;
    best = Track{index, &excerpt, zero, true};
  }
  return best;
}

View ViewOf(const std::vector<PageTrace>& traces, std::size_t first, const Excerpt& excerpt, std::string_view kind) {
  View view{kind, {{first, &excerpt, excerpt.start, true}}};
  std::vector<Track> others;
  for (std::size_t i = 0; i < traces.size(); ++i) {
    if (i == first || traces[i].recording != traces[first].recording) continue;
    ++view.other_ranks;
    if (const auto track = FindSameStep(traces, view.tracks[0], i)) others.push_back(*track);
  }
  const auto order = [&](const Track& track) {
    const PageTrace& trace = traces[track.trace];
    return std::pair(!trace.is_straggler, std::abs(trace.rank - traces[first].rank));
  };
  std::ranges::stable_sort(others, {}, order);
  others.resize(std::min(others.size(), kMaxTracks - 1));
  std::ranges::sort(others, {}, &Track::trace);
  view.other_ranks -= others.size();
  view.tracks.insert(view.tracks.end(), others.begin(), others.end());
  return view;
}

}  // namespace

std::vector<View> ChooseViews(const std::vector<PageTrace>& traces) {
  std::vector<View> views;
  for (std::size_t index = 0; index < traces.size(); ++index) {
    if (!traces[index].shown) continue;
    std::map<Stage, std::vector<const Excerpt*>> stages;
    for (const Excerpt& excerpt : traces[index].detail->excerpts) {
      if (!excerpt.lanes.empty()) stages[excerpt.stage].push_back(&excerpt);
    }
    for (auto& [stage, steps] : stages) {
      if (views.size() + 2 > kMaxViews) return views;
      const auto slowest = std::ranges::max_element(steps, {}, &Excerpt::period);
      const View worst = ViewOf(traces, index, **slowest, steps.size() == 1 ? "only" : "slowest");
      steps.erase(slowest);
      const auto distance = [](const Excerpt* step) { return std::abs(step->period - step->stage_period); };
      const auto typical = std::ranges::min_element(steps, {}, distance);
      if (typical != steps.end()) views.push_back(ViewOf(traces, index, **typical, "typical"));
      views.push_back(worst);
    }
  }
  return views;
}

}  // namespace stepscope::html
