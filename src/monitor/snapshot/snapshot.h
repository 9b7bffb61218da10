// What the injected library knows about one engine process.
//
// Each process rewrites its whole state about once a second, as one file in a folder that the wrapper made:
//   snapshot/injection.h  the environment that makes a child load the library
//   snapshot/folder.h     the wrapper's side: making the folder, reading it, asking processes to yield CUPTI
//   snapshot/writer.h     the library's side, which tests can use to play a process
//
// Every figure is cumulative since `start_ns` and never falls, so a window is the difference of two snapshots.
// Only a process that calls exec starts again, with a new `start_ns`.
// Rows are in order of first appearance and never go away. Names are the vendor's bytes: mangled, and not
// necessarily valid UTF-8. Points in time are nanoseconds since the epoch; 0 means never.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace stepscope::snapshot {

enum class Vendor : std::uint8_t { kCuda, kRocm };

// kGraph: a replay is one record, and its kernels give none. kNode: each is a record, and replays give none.
enum class GraphTrace : std::uint8_t { kGraph, kNode };

enum class State : std::uint8_t {
  kCollecting,
  kYielded,      // On request, for torch.profiler.
  kDisplaced,    // Another profiler took CUPTI without asking. A yield and a resume take it back.
  kUnavailable,  // No CUPTI, another tool owns it, a fatal error, or a snapshot that cannot be read.
};

// The row that takes whatever exceeds a table's cap, so that the rows still add up.
inline constexpr std::string_view kOtherName = "(other)";
// The row of kernels that came without a name.
inline constexpr std::string_view kUnnamed = "(unnamed)";

struct Total {
  std::string name;
  std::int64_t count = 0;
  std::int64_t total_ns = 0;
  std::int64_t bytes = 0;  // Copies and memsets only.
  bool operator==(const Total&) const = default;
};

// `count` nodes of a graph that are alike.
struct GraphNodes {
  std::uint32_t name = 0;  // Index into Figures::node_names: a kernel's name, or "(memcpy)", "(memset)" and so on.
  std::uint32_t count = 0;
  bool is_kernel = false;
  bool operator==(const GraphNodes&) const = default;
};

// All graphs of one structure: the same kernels, the same number of times each.
struct Graph {
  // Named by 16 hex digits, the same in every process and run, or "graph_<id>" where the structure is not known.
  // The count is of replays. It is 0 for a graph not replayed yet, and for all graphs in node mode.
  Total total;
  std::vector<GraphNodes> contents;  // Empty where the structure is not known.
  std::vector<Total> variants;       // `total` split by the kernels' grids, which tell batch sizes apart.
  bool operator==(const Graph&) const = default;
};

// Inclusive upper bounds. One more bin takes what lies above the last.
inline constexpr std::array<std::int64_t, 22> kGapBoundsNs = {
    1'000,       2'000,       5'000,         10'000,        20'000,        50'000,        100'000,    200'000,
    500'000,     1'000'000,   2'000'000,     5'000'000,     10'000'000,    20'000'000,    50'000'000, 100'000'000,
    200'000'000, 500'000'000, 1'000'000'000, 2'000'000'000, 5'000'000'000, 10'000'000'000};

// A gap counts once the work after it has arrived. Time spent yielded is no gap.
struct IdleGaps {
  std::int64_t count = 0;
  std::int64_t total_ns = 0;
  std::int64_t min_ns = 0;
  std::int64_t max_ns = 0;
  std::array<std::int64_t, kGapBoundsNs.size() + 1> counts{};  // For each bin, not cumulative.
  bool operator==(const IdleGaps&) const = default;
};

// This process's work on one device. ROCm has none without kernel tracing: busy time would be the copies' alone.
struct Device {
  std::uint32_t ordinal = 0;   // CUDA's, within the process: not NVML's index. On ROCm, the order of first use.
  std::string uuid;            // "GPU-…" as NVML writes it; empty if not known.
  std::string bus_id;          // Such as "0000:3b:00.0"; empty if not known.
  std::int64_t kernel_ns = 0;  // The sum of kernels and graph replays.
  std::int64_t busy_ns = 0;    // The union of kernels, replays, copies and memsets.
  // Records come unordered, so gaps trail the other figures by about five seconds. They catch up on yielding and at a
  // normal exit.
  IdleGaps idle_gaps;
  bool operator==(const Device&) const = default;
};

// Records that the figures lack, by cause.
struct Losses {
  std::int64_t dropped = 0;     // The vendor's library dropped them.
  std::int64_t shed = 0;        // We had no memory for them.
  std::int64_t untimed = 0;     // A time of 0: the device's buffers ran out, or the work was unfinished.
  std::int64_t reversed = 0;    // The end lies before the start.
  std::int64_t absurd = 0;      // Longer than an hour, or on another clock.
  std::int64_t unreadable = 0;  // Incomplete or too short. The rest of a buffer counts as one.
  std::int64_t late = 0;        // In the totals, but too late to be placed in busy time and idle gaps.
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
  std::int64_t records = 0;           // Those that the totals above hold.
  std::int64_t last_delivery_ns = 0;  // When the vendor's library last handed records over.
  bool operator==(const Figures&) const = default;
};

// A pid alone can be reused.
struct ProcessId {
  std::int32_t pid = 0;
  std::uint64_t start_ticks = 0;  // Field 22 of /proc/PID/stat; 0 matches any process with that pid.
  auto operator<=>(const ProcessId&) const = default;
};

struct Snapshot {
  ProcessId process;
  Vendor vendor = Vendor::kCuda;
  // From the process title (the 1 of "sglang::scheduler_TP1"), else from RANK and the like; -1 if not known. It may
  // become known late. Under data or pipeline parallelism two processes can share a rank; `title` tells them apart.
  std::int32_t rank = -1;
  std::string title;  // The first word of the command line, never its arguments.

  State state = State::kCollecting;
  std::string reason;              // Why it is not collecting, with the remedy; empty while it is.
  std::vector<std::string> notes;  // What is amiss although it collects: a stalled flush, a refused record kind.
  std::uint64_t acknowledged = 0;  // The last Request that it has carried out.
  bool final = false;              // Written at a normal exit. After a crash, the last second or two are missing.

  GraphTrace graph_trace = GraphTrace::kGraph;  // CUDA only.
  bool kernel_trace = true;                     // False on ROCm unless asked for.
  std::string library;                          // The path of the CUPTI or rocprofiler-sdk in use.
  std::uint32_t library_version = 0;

  std::int64_t start_ns = 0;
  std::int64_t updated_ns = 0;  // Stops advancing if the process is stopped or dead, or the folder's disk is full.
  Figures figures;
  bool operator==(const Snapshot&) const = default;
};

// What the wrapper wants of all processes. One that starts later obeys the latest request too.
struct Request {
  std::uint64_t number = 0;  // Rises with each request; 0 before the first.
  bool yield = false;
};

// Empty for a value that has no name, as from a damaged file.
std::string_view Name(Vendor vendor);     // cuda, rocm
std::string_view Name(GraphTrace trace);  // graph, node
std::string_view Name(State state);       // collecting, yielded, displaced, unavailable

}  // namespace stepscope::snapshot
