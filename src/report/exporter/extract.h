#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/core/enum_names.h"
#include "report/exporter/loads.h"
#include "report/exporter/selection.h"
#include "report/exporter/spool.h"
#include "trace/runs/run.h"
#include "trace/timeline/timeline.h"

// What an export keeps of each trace. A trace's rank and clock are known only once all traces are read, and standard
// input cannot be read twice. So the selected events wait in a spool file, and memory holds only what they share.
namespace stepscope::exporter {

using model::kNoId, model::kNoRow, model::NameId, model::Row;

enum class Kind : std::uint8_t { kFrame, kAnnotation, kOperator, kCall, kKernel, kMemcpy, kMemset };
// These are the torch profiler's names for its categories.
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

// Holds the fields that many events share. Its names are ids in Extract::names.
struct Description {
  Kind kind = Kind::kFrame;
  NameId name = NameId::kNone;
  model::Inputs inputs;           // Set for an operator.
  NameId kernel = NameId::kNone;  // Set for a ROCm launch.
  // These are set for a call or a GPU event.
  NameId source_operator = NameId::kNone, module = NameId::kNone, location = NameId::kNone;
  // These are set for a GPU event.
  NameId label = NameId::kNone;
  catalog::Category category = catalog::Category::kOther;
  llm::Role role = llm::Role::kNone;
  timeline::Attribution attribution = timeline::Attribution::kNone;
  bool in_graph = false;
  std::int64_t bytes = 0;
  model::Collective collective;  // Its name is kNone if the event is not a collective.
};

// This is written to the spool as it is, so it has no padding.
struct Event {
  Nanos start = 0, duration = 0;  // On the trace's own clock.
  Nanos own = 0;                  // A GPU event's own time.
  std::int64_t correlation = kNoId, external_id = kNoId;
  Row description = 0;
  Row track = 0;      // An index into Extract::streams for a GPU event, and otherwise into Extract::threads.
  Row call = kNoRow;  // The row of trace.calls that it is, or that launched it.
  Row step = kNoRow, layer = kNoRow;
  std::uint32_t gpu_events : 31 = 0;      // How many a call launched.
  std::uint32_t precedes_launch : 1 = 0;  // 1 if the device's clock puts it before its own launch.

  Nanos end() const { return start + duration; }
};

struct SelectedStep {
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
  std::vector<engines::Stage> stages;  // The stage of every step in the trace, selected or not.
  bool mapped = false;                 // Some sources come from another trace.
  bool selected = false;               // False if the selection leaves nothing of this trace.

  model::NamePool names;
  std::vector<Description> descriptions;
  std::vector<Thread> threads;
  std::vector<model::Stream> streams;
  std::vector<SelectedStep> steps;
  std::size_t calls = 0;  // The number of calls in the whole trace.
  std::int64_t gpu_events = 0;
  Nanos first_start = INT64_MAX;

  const Spool* spool = nullptr;
  std::vector<Block> blocks;

  // Visits each thread's events, then the GPU's. Each list is in order of start, with outer spans first.
  void ForEachEvent(const std::function<void(const Event&)>& visit) const;
};

// `layers` holds each GPU event's layer, or is empty if the format has no use for them.
Extract MakeExtract(const timeline::Timeline& timeline, const Selection& selection, const std::vector<Row>& layers,
                    Spool& spool);

struct ExportedTrace {
  runs::Identity identity;
  Extract extract;
  std::string server;
  std::size_t index = 0;   // Its index among all traces of the run, as in Finding::trace.
  Nanos clock_offset = 0;  // How far its host's clock is ahead of the export's.
  Nanos shift = 0;         // Adding this to its times gives the export's times.
};

struct ExportedRun {
  std::vector<ExportedTrace> traces;
  std::vector<Load> loads;  // None of them is empty.
  bool several_servers = false;
  Nanos origin = 0;  // The export's time 0. It counts from the epoch if the traces have a base time.
  Warnings warnings;
};

}  // namespace stepscope::exporter
