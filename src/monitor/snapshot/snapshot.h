// A snapshot is all that the injected library knows about one engine process. Each process rewrites its snapshot about
// once a second, as one file in a folder that the wrapper created. writer.h is the library's side, and folder.h the
// wrapper's.
//
// Every figure is cumulative since `start_ns` and never falls, so a window is the difference of two snapshots. Only a
// process that calls exec starts again, with a new `start_ns`. Rows are in order of first appearance and are never
// removed. Names are the vendor's bytes, which are mangled and may be invalid UTF-8. Points in time are nanoseconds
// since the epoch, and 0 means never.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace stepscope::snapshot {

enum class Vendor : std::uint8_t { kCuda, kRocm };

// With kGraph, each graph replay gives one record. With kNode, each kernel in the graph gives one instead.
enum class GraphTrace : std::uint8_t { kGraph, kNode };

enum class State : std::uint8_t {
  kCollecting,
  kYielded,      // The process has released CUPTI on request, for torch.profiler.
  kDisplaced,    // Another profiler took CUPTI without asking. A yield and a resume take it back.
  kUnavailable,  // CUPTI is missing, is owned by another tool or has failed, or the snapshot cannot be read.
};

// A row with this name takes whatever exceeds a table's limit, so that the rows still add up.
inline constexpr std::string_view kOtherName = "(other)";
// Kernels that arrive without a name are counted under this one.
inline constexpr std::string_view kUnnamed = "(unnamed)";

struct Total {
  std::string name;
  std::int64_t count = 0;
  std::int64_t total_ns = 0;
  std::int64_t bytes = 0;  // Copies and memsets only.
  bool operator==(const Total&) const = default;
};

// Stands for `count` nodes of a graph that have the same name.
struct GraphNodes {
  std::uint32_t name = 0;  // Index into Figures::node_names: a kernel's name, or "(memcpy)", "(memset)" and so on.
  std::uint32_t count = 0;
  bool is_kernel = false;
  bool operator==(const GraphNodes&) const = default;
};

// Stands for all graphs of one structure, which means the same kernels, each the same number of times.
struct Graph {
  // Its name is 16 hex digits that are the same in every process and run, or "graph_<id>" if the structure is not
  // known. It counts replays, so the count is 0 for a graph that has not been replayed, and in node mode.
  Total total;
  std::vector<GraphNodes> contents;  // Empty where the structure is not known.
  std::vector<Total> variants;       // `total` split by the kernels' grids, which tell batch sizes apart.
  bool operator==(const Graph&) const = default;
};

// These are the inclusive upper bounds of the bins. One more bin takes the gaps above the last bound.
inline constexpr std::array<std::int64_t, 22> kGapBoundsNs = {
    1'000,       2'000,       5'000,         10'000,        20'000,        50'000,        100'000,    200'000,
    500'000,     1'000'000,   2'000'000,     5'000'000,     10'000'000,    20'000'000,    50'000'000, 100'000'000,
    200'000'000, 500'000'000, 1'000'000'000, 2'000'000'000, 5'000'000'000, 10'000'000'000};

// A gap is counted once the work after it has arrived. Time spent yielded is not a gap.
struct IdleGaps {
  std::int64_t count = 0;
  std::int64_t total_ns = 0;
  std::int64_t min_ns = 0;
  std::int64_t max_ns = 0;
  std::array<std::int64_t, kGapBoundsNs.size() + 1> counts{};  // For each bin, not cumulative.
  bool operator==(const IdleGaps&) const = default;
};

// This process's work on one device. ROCm reports no devices without kernel tracing, because busy time would then cover
// only copies.
struct Device {
  std::uint32_t ordinal = 0;   // CUDA's number in this process, not NVML's. On ROCm, the order of first use.
  std::string uuid;            // "GPU-…" as NVML writes it; empty if not known.
  std::string bus_id;          // Such as "0000:3b:00.0"; empty if not known.
  std::int64_t kernel_ns = 0;  // The sum of kernels and graph replays.
  std::int64_t busy_ns = 0;    // The union of kernels, replays, copies and memsets.
  // Records arrive out of order, so gaps lag the other figures by about five seconds. They catch up at a yield and at a
  // normal exit.
  IdleGaps idle_gaps;
  bool operator==(const Device&) const = default;
};

// Counts the records that are missing from the figures, by cause.
struct Losses {
  std::int64_t dropped = 0;     // The vendor's library dropped them.
  std::int64_t shed = 0;        // We had no memory for them.
  std::int64_t untimed = 0;     // Their time is 0, as the device's buffers ran out or the work was unfinished.
  std::int64_t reversed = 0;    // The end lies before the start.
  std::int64_t absurd = 0;      // They last longer than an hour, or are on another clock.
  std::int64_t unreadable = 0;  // They are incomplete or too short. The rest of a buffer counts as one.
  std::int64_t late = 0;        // They are in the totals, but came too late for busy time and idle gaps.
  bool operator==(const Losses&) const = default;

  // Calls visit(name, count) for each cause.
  template <typename Visit>
  void ForEach(Visit visit) const {
    visit("dropped", dropped);
    visit("shed", shed);
    visit("untimed", untimed);
    visit("reversed", reversed);
    visit("absurd", absurd);
    visit("unreadable", unreadable);
    visit("late", late);
  }
};

struct Figures {
  std::vector<Total> kernels;
  std::vector<Graph> graphs;
  std::vector<std::string> node_names;
  std::vector<Total> copies;   // host_to_device, device_to_host, device_to_device, host_to_host, peer_to_peer, …
  std::vector<Total> memsets;  // device, pinned, pageable, managed, …
  std::vector<Total> syncs;    // context, stream, event, stream_wait_event. The host's waiting, not GPU work.
  std::vector<Device> devices;
  Losses losses;
  std::int64_t records = 0;           // The number of records in the totals above.
  std::int64_t last_delivery_ns = 0;  // When the vendor's library last handed records over.
  bool operator==(const Figures&) const = default;
};

// Identifies a process. The pid alone is not enough, since it can be reused.
struct ProcessId {
  std::int32_t pid = 0;
  std::uint64_t start_ticks = 0;  // Field 22 of /proc/PID/stat; 0 matches any process with that pid.
  auto operator<=>(const ProcessId&) const = default;
};

struct Snapshot {
  ProcessId process;
  Vendor vendor = Vendor::kCuda;
  // The rank comes from the process title (the 1 of "sglang::scheduler_TP1"), or else from a variable such as RANK. It
  // is -1 until it is known. Under data or pipeline parallelism, two processes can have one rank but different titles.
  std::int32_t rank = -1;
  std::string title;  // The first word of the command line, never its arguments.

  State state = State::kCollecting;
  std::string reason;              // Why it is not collecting, with the remedy; empty while it is.
  std::vector<std::string> notes;  // Problems that do not stop collection, such as a stalled flush.
  std::uint64_t acknowledged = 0;  // The last Request that it has carried out.
  bool final = false;              // It was written at a normal exit. A crash loses the last second or two.

  GraphTrace graph_trace = GraphTrace::kGraph;  // CUDA only.
  bool kernel_trace = true;                     // False on ROCm unless asked for.
  std::string library;                          // The path of the CUPTI or rocprofiler-sdk in use.
  std::uint32_t library_version = 0;

  std::int64_t start_ns = 0;
  std::int64_t updated_ns = 0;  // Stops advancing if the process is stopped or dead, or the folder's disk is full.
  Figures figures;
  bool operator==(const Snapshot&) const = default;
};

// The wrapper's request to all processes. A process that starts later also obeys the latest request.
struct Request {
  std::uint64_t number = 0;  // Rises with each request; 0 before the first.
  bool yield = false;
};

// These return an empty name for an invalid value, which a damaged file can hold.
std::string_view Name(Vendor vendor);     // cuda, rocm
std::string_view Name(GraphTrace trace);  // graph, node
std::string_view Name(State state);       // collecting, yielded, displaced, unavailable

}  // namespace stepscope::snapshot
