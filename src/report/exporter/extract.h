#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/core/enum_names.h"
#include "report/exporter/selection.h"
#include "report/exporter/spool.h"
#include "trace/runs/run.h"
#include "trace/timeline/timeline.h"

// A trace's rank and clock are settled only when all are read, and standard input cannot be read twice. So each trace's
// chosen events wait in a spool, and memory holds only what is distinct about them.
namespace stepscope::exporter {

using model::kNoId;
using model::kNoRow;
using model::NameId;
using model::Row;

enum class Kind : std::uint8_t { kFrame, kAnnotation, kOperator, kCall, kKernel, kMemcpy, kMemset };
// As the torch profiler names its categories.
constexpr auto NamesOf(Kind) {
  using enum Kind;
  return std::to_array<Named<Kind>>({{kFrame, "python_function"},
                                     {kAnnotation, "user_annotation"},
                                     {kOperator, "cpu_op"},
                                     {kCall, "cuda_runtime"},
                                     {kKernel, "kernel"},
                                     {kMemcpy, "gpu_memcpy"},
                                     {kMemset, "gpu_memset"}});
}
inline bool IsOnGpu(Kind kind) { return kind == Kind::kKernel || kind == Kind::kMemcpy || kind == Kind::kMemset; }

// What many events have in common. Names are of Extract::names.
struct Description {
  Kind kind = Kind::kFrame;
  NameId name = NameId::kNone;
  model::Inputs inputs;           // Of an operator.
  NameId kernel = NameId::kNone;  // Of a ROCm launch.
  // Of a call or a GPU event.
  NameId source_operator = NameId::kNone, module = NameId::kNone, location = NameId::kNone;
  // Of a GPU event.
  NameId label = NameId::kNone;
  catalog::Category category = catalog::Category::kOther;
  timeline::Attribution attribution = timeline::Attribution::kNone;
  bool in_graph = false;
  std::int64_t bytes = 0;
  model::Collective collective;  // Its name is kNone where there is none.
};

struct Event {
  Nanos start = 0, duration = 0;  // On the trace's own clock.
  std::int64_t correlation = kNoId, external_id = kNoId;
  Row description = 0;
  Row track = 0;      // Of Extract::streams for a GPU event, else of Extract::threads.
  Row call = kNoRow;  // The row of trace.calls that it is, or that launched it.
  Row step = kNoRow;
  std::uint32_t gpu_events = 0;       // Of a call.
  std::uint32_t precedes_launch = 0;  // 1 where the device's clock puts it before its own launch.

  Nanos end() const { return start + duration; }
};

struct ChosenStep {
  Row number = 0;
  timeline::Step step;  // Without its events.
  std::int64_t events = 0;
  Nanos total = 0;
};

struct Extract {
  struct Thread {
    std::string pid, tid;
  };
  struct Block {
    std::int64_t offset = 0;
    std::size_t events = 0;
  };

  model::Metadata metadata;
  timeline::StepSource step_source = timeline::StepSource::kNone;
  std::vector<engines::Stage> stages;  // Of all the trace's steps, chosen or not.
  bool mapped = false;                 // Some sources come from another trace.
  bool chosen = false;                 // The selection's steps and stages leave something.

  model::NamePool names;
  std::vector<Description> descriptions;
  std::vector<Thread> threads;
  std::vector<model::Stream> streams;
  std::vector<ChosenStep> steps;
  std::size_t calls = 0;  // In the whole trace.
  std::int64_t gpu_events = 0;
  Nanos first_start = INT64_MAX;

  const Spool* spool = nullptr;
  std::vector<Block> blocks;

  // Thread by thread, then the GPU's; each by start, outer spans first.
  void ForEachEvent(const std::function<void(const Event&)>& visit) const;
};

Extract MakeExtract(const timeline::Timeline& timeline, const Selection& selection, Spool& spool);

// An extract and its place in the export.
struct Part {
  runs::Identity identity;
  Extract extract;
  Nanos clock_offset = 0;  // How far its host's clock is ahead of the export's.
  Nanos shift = 0;         // Added to its times, gives the export's.
};

struct Parts {
  std::vector<Part> parts;
  Nanos origin = 0;  // The export's time 0, since the epoch where the traces tell that.
  Warnings warnings;
};

}  // namespace stepscope::exporter
