#include "report/exporter/selection.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/core/error.h"
#include "base/core/numbers.h"
#include "base/core/text.h"

namespace stepscope::exporter {

void NumberSet::Add(std::string_view list, std::string_view flag) {
  const auto fail = [&] {
    throw InputError(fmt::format("{} '{}' is not a list of numbers. Write it as 3, 0-4, 10- or 0,2,5-7.", flag, list));
  };
  const auto whole_number = [](std::string_view text) {
    const std::optional<std::int64_t> value = ParseNumber<std::int64_t>(text);
    return value >= 0 ? value : std::nullopt;
  };
  if (Trim(list).empty()) fail();
  for (const std::string_view item : Split(list, ',')) {
    const std::size_t dash = item.find('-');
    const std::optional<std::int64_t> first = whole_number(Trim(item.substr(0, dash)));
    std::optional<std::int64_t> last = first;
    if (dash != item.npos) {
      const std::string_view rest = Trim(item.substr(dash + 1));
      last = rest.empty() ? INT64_MAX : whole_number(rest);
    }
    if (!first || !last || *last < *first) fail();
    ranges_.emplace_back(*first, *last);
  }
}

bool NumberSet::Has(std::int64_t number) const {
  const auto contains = [=](const auto& range) { return range.first <= number && number <= range.second; };
  return ranges_.empty() || std::ranges::any_of(ranges_, contains);
}

EventFilter::EventFilter(const timeline::Timeline& timeline, const Selection& selection)
    : timeline_(timeline), launches_(timeline.trace->calls.size()) {
  const model::Trace& trace = *timeline.trace;
  const auto in_stages = [&](engines::Stage stage) {
    return selection.stages.empty() || selection.stages.contains(stage);
  };
  for (const timeline::Step& step : timeline.steps) {
    steps_.push_back(selection.steps.Has(std::ssize(steps_)) && in_stages(step.load.stage));
  }
  const bool stepless = !timeline.has_steps() && !steps_.empty() && steps_.front();
  whole_ = stepless || (selection.steps.is_everything() && selection.stages.empty());
  if (whole_) return;

  // Reports count the events outside all steps under the stage "other".
  outside_steps_ = selection.steps.is_everything() && in_stages(engines::Stage::kOther) &&
                   std::any_of(timeline.work.begin(), timeline.work.end(),
                               [](const timeline::Work& work) { return work.step == model::kNoRow; });
  std::vector<Window> windows;
  const std::vector<Window> of_steps = HostWindowsOfSteps();
  for (model::Row step = 0; step < steps_.size(); ++step) {
    if (steps_[step]) windows.push_back(of_steps[step]);
  }
  for (model::Row row = 0; row < trace.gpu.size(); ++row) {
    const model::Row call = trace.gpu[row].call;
    if (call == model::kNoRow || !HasGpuEvent(row)) continue;
    launches_[call] = true;
    if (timeline.work[row].step == model::kNoRow) windows.push_back({trace.calls[call].start, trace.calls[call].end()});
  }
  std::ranges::sort(windows, {}, &Window::start);
  for (const Window& window : windows) {
    if (windows_.empty() || window.start > windows_.back().end) windows_.push_back(window);
    windows_.back().end = std::max(windows_.back().end, window.end);
  }
}

// Each window extends to the next step, because the host waits for the results after its last launch.
std::vector<EventFilter::Window> EventFilter::HostWindowsOfSteps() const {
  const model::Trace& trace = *timeline_.trace;
  std::vector<Window> windows;
  for (const timeline::Step& step : timeline_.steps) {
    Window window{step.host_start, step.host_end};
    for (const model::Row event : step.events) {
      const model::Row call = trace.gpu[event].call;
      if (call == model::kNoRow) continue;
      window = {std::min(window.start, trace.calls[call].start), std::max(window.end, trace.calls[call].end())};
    }
    if (!windows.empty()) windows.back().end = std::max(windows.back().end, window.start);
    if (&step == &timeline_.steps.back()) window.end = std::max(window.end, step.end);
    windows.push_back(window);
  }
  return windows;
}

bool EventFilter::HasStep(model::Row step) const {
  return whole_ || (step == model::kNoRow ? outside_steps_ : steps_[step]);
}

bool EventFilter::HasCall(model::Row call) const {
  const model::Call& own = timeline_.trace->calls[call];
  // A launch is kept only with its kernels, because without them it would look like lost data.
  return whole_ || (own.gpu_events > 0 ? launches_[call] : Touches({own.start, 0}));
}

bool EventFilter::Touches(const model::Span& span) const {
  const auto window =
      std::partition_point(windows_.begin(), windows_.end(), [&](const Window& w) { return w.end <= span.start; });
  return window != windows_.end() && (span.start >= window->start || span.end() > window->start);
}

std::vector<model::Span> EventFilter::SkippedSteps() const {
  std::vector<model::Span> holes;
  for (std::size_t i = 1; i < windows_.size(); ++i) {
    const Nanos start = windows_[i - 1].end, end = windows_[i].start;
    // Launches outside all steps have windows too, so a hole counts only if a step starts in it.
    const auto later =
        std::ranges::partition_point(timeline_.steps, [=](const auto& step) { return step.host_start < start; });
    if (later != timeline_.steps.end() && later->host_start < end) holes.push_back({start, end - start});
  }
  return holes;
}

std::optional<model::Span> EventFilter::Clip(model::Span span) const {
  if (whole_) return span;
  if (!Touches(span)) return std::nullopt;
  const Nanos start = std::max(span.start, windows_.front().start);
  return model::Span{start, std::min(span.end(), windows_.back().end) - start, span.name};
}

}  // namespace stepscope::exporter
