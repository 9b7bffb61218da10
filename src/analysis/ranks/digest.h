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

// What a comparison of ranks needs of one trace: 32 bytes for each collective, and 16 for each kernel name in each
// step. A trace without communication keeps only its steps.
struct Digest {
  struct Kernel {
    std::string name, label;
    catalog::Category category = catalog::Category::kOther;
  };
  // What the launches of one collective have in common.
  struct Kind {
    Row kernel = 0;
    CollectiveType type = CollectiveType::kOther;
    std::string signature;   // Equal on all members of the group.
    std::string group;       // The process group's name, where the launch has arguments.
    std::vector<int> ranks;  // Its members, where known.
  };
  struct Collective {
    Nanos end = 0;       // Since the epoch, by this host's clock.
    Nanos duration = 0;  // Its own time.
    Nanos queued = 0;    // From its launch to its start.
    Row kind = 0;
    Row step = kNoRow;
  };
  struct KernelTime {
    Row kernel = 0;
    Nanos total = 0;
  };
  struct Step {
    Stage stage = Stage::kOther;
    Nanos start = 0;  // On the file's own clock.
    Nanos span = 0, period = 0;
    Nanos compute = 0;                // The union of all but communication.
    Nanos host_idle = 0;              // In its period, the device waited this long for the host.
    bool incomplete = false;          // The file lacks some of its work.
    std::vector<KernelTime> kernels;  // All but communication.
  };
  struct Site {
    std::string location;
    Nanos total = 0;
  };

  bool on_host = false;         // The model ran on the CPU, and operators stand for kernels.
  std::optional<int> own_rank;  // As the trace numbers itself: each replica may count from 0.
  std::vector<model::ProcessGroup> groups;
  Nanos began = 0;  // Its first call or GPU event, on the clock of Collective::end.
  std::vector<Kernel> kernels;
  std::vector<Kind> kinds;
  std::vector<Collective> collectives;  // In order of end.
  std::vector<Step> steps;
  std::map<Stage, std::vector<Site>> sites;  // What the host ran while the device waited for it; largest first.
};

// Takes time in proportion to the trace's events.
Digest MakeDigest(const timeline::Timeline& timeline, const catalog::Catalog& catalog);

}  // namespace stepscope::ranks
