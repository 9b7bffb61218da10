#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "knowledge/catalog/catalog.h"
#include "trace/timeline/timeline.h"

namespace stepscope::ranks {

using catalog::CollectiveType;
using model::kNoRow;
using model::Row;
using timeline::Stage;

// The part of one trace that a comparison of ranks needs. It takes 48 bytes for each collective, and 16 for each kernel
// name in each step. For a trace without communication, only the steps are kept.
struct Digest {
  struct Kernel {
    std::string name, label;
    catalog::Category category = catalog::Category::kOther;
  };
  // What all launches of one collective have in common.
  struct Kind {
    Row kernel = 0;
    CollectiveType type = CollectiveType::kOther;
    std::string signature;   // It is the same on all members of the group.
    std::string group;       // The process group's name, if the launch has arguments.
    std::vector<int> ranks;  // The group's members, if known.
  };
  struct Collective {
    Nanos end = 0;       // Since the epoch, by this host's clock.
    Nanos duration = 0;  // Its own time.
    Nanos queued = 0;    // The time from its launch to its start.
    Row kind = 0;
    Row step = kNoRow;
    // These are set only if it is the first collective after a layer's router or experts.
    Row layer = kNoRow;
    Nanos experts = 0;  // The time of the experts' kernels since the previous collective.
  };
  struct KernelTime {
    Row kernel = 0;
    Nanos total = 0;
  };
  struct Step {
    Stage stage = Stage::kOther;
    Nanos start = 0;  // On the file's own clock.
    Nanos span = 0, period = 0;
    Nanos compute = 0;                // The time in which any kernel other than a collective ran.
    Nanos host_idle = 0;              // The time in which the device waited for the host.
    bool incomplete = false;          // The file lacks some of its work.
    std::vector<KernelTime> kernels;  // All except collectives.
  };
  struct Site {
    std::string location;
    Nanos total = 0;
  };

  bool on_host = false;         // The model ran on the CPU, so operators take the place of kernels.
  std::optional<int> own_rank;  // The rank that the trace states. Each replica may count from 0.
  std::vector<model::ProcessGroup> groups;
  Nanos began = 0;  // The time of its first call or GPU event, on the clock of Collective::end.
  std::vector<Kernel> kernels;
  std::vector<Kind> kinds;
  std::vector<Collective> collectives;  // In order of end.
  std::vector<Step> steps;
  std::map<Stage, std::vector<Site>> sites;  // What the host ran while the device waited, largest first.
};

// Runs in time proportional to the number of events.
Digest MakeDigest(const timeline::Timeline& timeline, const catalog::Catalog& catalog);

}  // namespace stepscope::ranks
