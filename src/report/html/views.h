#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/core/json_fwd.h"
#include "report/html/detail.h"

// Chooses which steps the timeline shows, and places the other ranks' steps beside them.
namespace stepscope::html {

struct PageTrace {
  const Detail* detail = nullptr;
  std::size_t server = 0;
  int rank = 0;
  int recording = 0;          // Only traces of one recording are shown together.
  bool shown = false;         // True if the findings are about this trace.
  bool is_straggler = false;  // True if its rank holds up the others of its own server.
  // How far its clock is ahead of that of rank `clock_reference`, if collectives show it.
  std::optional<Nanos> clock_offset;
  int clock_reference = 0;
};

struct Track {
  std::size_t trace = 0;
  const Excerpt* excerpt = nullptr;
  Nanos zero = 0;        // When the first track's step starts, on this trace's clock.
  bool aligned = false;  // True if collectives aligned the clocks. If not, `zero` is the start of its own step.
};

struct View {
  std::string_view kind;        // "typical", "slowest", or "only" where the stage has one step.
  std::vector<Track> tracks;    // The shown rank's track comes first.
  std::size_t other_ranks = 0;  // The number of ranks that have no track.
};

std::vector<View> ChooseViews(const std::vector<PageTrace>& traces);

// Returns the timeline, and the flame graphs of the traces `with_flames`, in at most about `bytes` of text.
Json DetailJson(const std::vector<PageTrace>& traces, const std::vector<View>& views,
                const std::vector<std::size_t>& with_flames, std::size_t bytes);

// Returns one line of JSON that is safe inside a script element.
std::string EmbeddedJson(const Json& json);

}  // namespace stepscope::html
