#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "report/html/detail.h"

// Which steps the timeline shows, and how the ranks are laid side by side.
namespace stepscope::html {

struct PageTrace {
  const Detail* detail = nullptr;
  int rank = 0;
  int recording = 0;   // Only traces of one recording are shown together.
  bool shown = false;  // The findings are about it.
  // How far its clock is ahead of rank `clock_reference`'s, where collectives tell.
  std::optional<Nanos> clock_offset;
  int clock_reference = 0;
};

struct Track {
  std::size_t trace = 0;
  const Excerpt* excerpt = nullptr;
  Nanos zero = 0;        // When the first track's step starts, on this trace's clock.
  bool aligned = false;  // By collectives. Else `zero` is the start of its own step of the same number.
};

struct View {
  std::string_view kind;        // "typical", "slowest", or "only" where the stage has one step.
  std::vector<Track> tracks;    // The shown rank's first.
  std::size_t other_ranks = 0;  // That have no track.
};

std::vector<View> ChooseViews(const std::vector<PageTrace>& traces, std::optional<int> straggler);

}  // namespace stepscope::html
