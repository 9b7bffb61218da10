#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/core/units.h"
#include "base/core/warning.h"
#include "trace/model/names.h"

// One rank's trace, as the profiler recorded it. Nothing here is inferred.
namespace stepscope::model {

// A row of one of the tables below.
using Row = std::uint32_t;
inline constexpr Row kNoRow = UINT32_MAX;
inline constexpr std::int64_t kNoId = INT64_MIN;
// A larger rank or world size is treated as damage.
inline constexpr int kMaxRanks = 1 << 20;

struct Span {
  Nanos start = 0;  // On the file's own clock; add Metadata::base_time for the epoch.
  Nanos duration = 0;
  NameId name = NameId::kNone;

  Nanos end() const { return start + duration; }
};

// An operator's arguments. Equal arguments have equal ids, and TensorsOf() parses them. Readers store each member as a
// compact JSON list, which is also how reports and exports show it: [[32,4096],[]], ["c10::BFloat16","Scalar"] and
// ["","1"]. Values are kept only for attention operators, whose work depends on flags such as is_causal.
struct Inputs {
  NameId dims = NameId::kNone;
  NameId types = NameId::kNone;
  NameId values = NameId::kNone;

  bool operator==(const Inputs&) const = default;
};

struct Operator : Span {
  Inputs inputs;
  std::int64_t external_id = kNoId;
};

// Each list is ordered by start, outer spans first. They are deques because doubling a vector of millions of frames
// would double the peak memory.
struct Thread {
  std::string pid, tid;
  std::deque<Span> frames;  // Python calls. The address in "<built-in method … at 0x…>" is dropped.
  std::deque<Operator> operators;
  std::deque<Span> annotations;
};

// A call into the CUDA or HIP runtime or driver.
struct Call : Span {
  Row thread = kNoRow;
  std::int64_t correlation = kNoId;
  std::int64_t external_id = kNoId;
  NameId kernel = NameId::kNone;  // ROCm names the kernel on its launch.
  std::uint32_t gpu_events = 0;   // How many GPU events it launched.
};

struct Collective {
  NameId name = NameId::kNone;  // "allreduce"
  NameId group = NameId::kNone;
  NameId group_description = NameId::kNone;
  NameId ranks = NameId::kNone;  // "[0, 1]", perhaps abridged. See Trace::RanksOf().
  NameId type = NameId::kNone;
  std::int64_t elements_in = 0;
  std::int64_t elements_out = 0;
};

enum class GpuKind : std::uint8_t { kKernel, kMemcpy, kMemset };

struct GpuEvent : Span {
  Row stream = kNoRow;
  Row call = kNoRow;  // kNoRow if the launch is not in the file.
  Row collective = kNoRow;
  std::int64_t correlation = kNoId;
  std::int64_t bytes : 56 = 0;
  GpuKind kind : 8 = GpuKind::kKernel;
};

struct Stream {
  std::int64_t device = 0;
  std::int64_t id = 0;

  bool operator==(const Stream&) const = default;
};

struct Device {
  std::int64_t id = 0;
  std::string name;
  int compute_major = 0;
  int compute_minor = 0;
  int sm_count = 0;
  int warp_size = 0;
  std::int64_t memory_bytes = 0;
};

struct ProcessGroup {
  std::string name;
  std::string description;
  std::vector<int> ranks;
};

// Where a rank ran. It tells ranks apart if the profiler does not number them.
struct RankLocation {
  std::string host;
  std::int64_t device = 0, pid = 0;

  auto operator<=>(const RankLocation&) const = default;
};

struct Metadata {
  std::vector<Device> devices;
  std::optional<int> rank;
  std::optional<int> world_size;
  std::vector<ProcessGroup> groups;
  std::string rank_label;  // In a merged file, such as "TP00-DP01".
  std::string vendor;      // "nvidia", "amd", "intel" or empty.
  std::string trace_id;
  std::string host_name;
  std::optional<RankLocation> location;
  std::string profiler;             // Its name in profilers.toml; empty for the torch profiler.
  std::int64_t dropped_events = 0;  // As the profiler itself reports.
  std::string engine_evidence;      // How `engine` was found, unless it came from our own export.
  std::string engine, stage;        // Our own export records these, because it does not keep file names.
  Nanos base_time = 0;
  bool synthetic = false;  // Made by our generator.
};

struct Trace {
  std::string path;
  Metadata metadata;
  std::shared_ptr<const NamePool> names;  // The ranks of a merged file share one.
  std::vector<Thread> threads;
  std::vector<Call> calls;    // Ordered by start.
  std::vector<GpuEvent> gpu;  // Ordered by start. Rows on one stream may overlap.
  std::vector<Stream> streams;
  std::vector<Collective> collectives;
  Warnings warnings;
  bool partial = false;  // The file is cut short.

  std::string_view operator[](NameId id) const { return (*names)[id]; }
  // Returns the device that the work ran on, or null if the file does not show it.
  const Device* device() const;
  bool has_stacks() const;
  // Returns an empty list unless all the ranks are known.
  std::vector<int> RanksOf(const Collective& collective) const;
};

}  // namespace stepscope::model
