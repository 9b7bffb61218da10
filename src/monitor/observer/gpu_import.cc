#include "monitor/observer/gpu_import.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/core/text.h"
#include "knowledge/catalog/label.h"

namespace stepscope::observer {
namespace {

using metrics::FramePointer, metrics::With;

// The caches reach this size only if workers keep restarting with new kernel names.
constexpr std::size_t kMaxCachedFrames = 100'000;

std::string Family(const snapshot::Snapshot& snapshot, std::string_view rest) {
  return fmt::format("{}_{}", Name(snapshot.vendor), rest);
}

metrics::Sample VendorCounter(const snapshot::Snapshot& snapshot, std::string_view name, const metrics::Tags& tags,
                              std::int64_t total) {
  return metrics::Counter(Family(snapshot, name), tags, static_cast<double>(total));
}

metrics::Sample Profile(std::string name, const metrics::Tags& tags) {
  return {.name = std::move(name), .type = metrics::Type::kProfile, .tags = tags};
}

void AddFrame(metrics::Sample& profile, FramePointer frame, const snapshot::Total& total) {
  profile.frames.push_back(std::move(frame));
  profile.values.insert(profile.values.end(), {static_cast<double>(total.total_ns), static_cast<double>(total.count)});
}

void AddDevices(const snapshot::Snapshot& snapshot, const metrics::Tags& process, metrics::Samples& out) {
  if (!snapshot.kernel_trace) return;  // Copies alone would make a busy GPU look idle.
  for (const snapshot::Device& device : snapshot.figures.devices) {
    metrics::Tags tags = process;
    if (!device.uuid.empty()) tags.emplace_back("device.uuid", ValidUtf8(device.uuid));
    if (!device.bus_id.empty()) tags.emplace_back("device.bus_id", ValidUtf8(device.bus_id));
    if (device.uuid.empty()) tags.emplace_back("device.index", std::to_string(device.ordinal));
    out.push_back(VendorCounter(snapshot, "device_busy_nanoseconds", tags, device.busy_ns));
    out.push_back(VendorCounter(snapshot, "device_kernel_nanoseconds", tags, device.kernel_ns));

    const snapshot::IdleGaps& gaps = device.idle_gaps;
    metrics::Sample histogram{.name = Family(snapshot, "device_idle_gap_nanoseconds"),
                              .type = metrics::Type::kHistogram,
                              .tags = tags,
                              .values = {static_cast<double>(gaps.count), static_cast<double>(gaps.total_ns)},
                              .bounds = {snapshot::kGapBoundsNs.begin(), snapshot::kGapBoundsNs.end()}};
    histogram.values.insert(histogram.values.end(), gaps.counts.begin(), gaps.counts.end());
    if (gaps.count > 0) {
      histogram.min = gaps.min_ns;
      histogram.max = gaps.max_ns;
    }
    out.push_back(std::move(histogram));
  }
}

void AddCollectorStatus(const snapshot::Snapshot& snapshot, const metrics::Tags& tags, metrics::Samples& out) {
  const bool cuda = snapshot.vendor == snapshot::Vendor::kCuda;
  out.push_back(cuda
                    ? metrics::Gauge("cuda_graph_trace_mode", tags, snapshot.graph_trace == snapshot::GraphTrace::kNode)
                    : metrics::Gauge("rocm_kernel_trace_mode", tags, snapshot.kernel_trace));
  out.push_back(VendorCounter(snapshot, "records", tags, snapshot.figures.records));
  snapshot.figures.losses.ForEach([&](const char* cause, std::int64_t count) {
    out.push_back(VendorCounter(snapshot, "dropped_records", With(tags, "cause", cause), count));
  });
}

GpuProcess Summarise(const snapshot::Reading& reading) {
  const snapshot::Snapshot& snapshot = *reading.snapshot;
  return {snapshot.process.pid, snapshot.rank,   reading.alive,  snapshot.state,   snapshot.vendor,
          snapshot.title,       snapshot.reason, snapshot.notes, snapshot.library, snapshot.library_version,
          snapshot.kernel_trace};
}

// Returns null if no process has loaded that vendor's library.
std::optional<SourceStatus> StatusOf(const std::vector<GpuProcess>& processes, snapshot::Vendor vendor) {
  const bool any_alive = std::ranges::any_of(processes, [&](auto& one) { return one.alive && one.vendor == vendor; });
  std::optional<SourceStatus> status;
  bool any_collecting = false;
  for (const GpuProcess& process : processes) {
    if (process.vendor != vendor || (any_alive && !process.alive)) continue;
    const bool collecting = process.state == snapshot::State::kCollecting;
    any_collecting |= collecting;
    if (process.state == snapshot::State::kYielded)
      return SourceStatus{SourceState::kYielded, "CUPTI is lent to torch.profiler for a capture"};
    if (!collecting || !process.notes.empty()) {
      status = SourceStatus{SourceState::kMissing, fmt::format("process {}: {}", process.pid,
                                                               collecting ? process.notes.front() : process.reason)};
    }
  }
  if (!any_collecting) return status;
  return status ? SourceStatus{SourceState::kPartial, status->reason} : SourceStatus{SourceState::kOk};
}

}  // namespace

FramePointer GpuImporter::PlainFrame(const std::string& name) {
  FramePointer& frame = plain_frames_[name];
  if (!frame) frame = std::make_shared<metrics::Frame>(metrics::Frame{ValidUtf8(name)});
  return frame;
}

FramePointer GpuImporter::KernelFrame(const std::string& name) {
  FramePointer& frame = kernel_frames_[name];
  if (frame) return frame;
  if (!catalog_) catalog_ = catalog::Catalog::Load(catalog_files_);
  const bool named = name != snapshot::kOtherName && name != snapshot::kUnnamed;
  const catalog::Category category = named ? catalog_->Classify({.name = name}) : catalog::Category::kOther;
  return frame = std::make_shared<metrics::Frame>(metrics::Frame{
             ValidUtf8(name), named ? catalog::KernelLabel(name) : name, std::string(EnumName(category))});
}

FramePointer GpuImporter::GraphFrame(const snapshot::Graph& graph, const snapshot::Figures& figures) {
  if (graph.contents.empty()) return PlainFrame(graph.total.name);
  FramePointer& frame = graph_frames_[graph.total.name];
  if (frame) return frame;

  GraphContents contents;
  std::map<std::string, int> by_category;
  int kernels = 0;
  for (const snapshot::GraphNodes& nodes : graph.contents) {
    if (nodes.name >= figures.node_names.size()) continue;
    const std::string& name = figures.node_names[nodes.name];
    const auto& [node, count] =
        contents.nodes.emplace_back(nodes.is_kernel ? KernelFrame(name) : PlainFrame(name), nodes.count);
    if (!nodes.is_kernel) continue;
    kernels += count;
    by_category[node->category] += count;
  }
  contents.has_collective = by_category.contains("communication");
  const auto more = [](const auto& a, const auto& b) { return a.second > b.second; };
  std::stable_sort(contents.nodes.begin(), contents.nodes.end(), more);
  std::vector<std::pair<std::string, int>> largest(by_category.begin(), by_category.end());
  std::stable_sort(largest.begin(), largest.end(), more);

  std::string label = FormatCount(kernels, "kernel");
  for (std::size_t i = 0; i < largest.size() && i < 3; ++i)
    label += fmt::format("{} {} {}", i ? ',' : ':', largest[i].second, largest[i].first);
  frame = std::make_shared<metrics::Frame>(metrics::Frame{ValidUtf8(graph.total.name), label});
  new_graphs_[frame->name] = std::move(contents);
  return frame;
}

void GpuImporter::AddKernels(const snapshot::Snapshot& snapshot, const metrics::Tags& tags, metrics::Samples& out) {
  metrics::Sample kernels = Profile(Family(snapshot, "kernels_nanoseconds"), tags);
  metrics::Sample categories = Profile(Family(snapshot, "kernel_categories_nanoseconds"), tags);
  for (std::size_t i = 0; i < catalog::kCategoryCount; ++i) {
    AddFrame(categories, PlainFrame(std::string(EnumName(static_cast<catalog::Category>(i)))), {});
  }
  for (const snapshot::Total& total : snapshot.figures.kernels) {
    AddFrame(kernels, KernelFrame(total.name), total);
    const auto category = static_cast<std::size_t>(*ParseEnum<catalog::Category>(kernels.frames.back()->category));
    categories.values[2 * category] += static_cast<double>(total.total_ns);
    categories.values[2 * category + 1] += static_cast<double>(total.count);
  }
  out.push_back(std::move(kernels));
  out.push_back(std::move(categories));
}

void GpuImporter::AddGraphs(const snapshot::Snapshot& snapshot, const metrics::Tags& tags, metrics::Samples& out) {
  if (snapshot.vendor != snapshot::Vendor::kCuda) return;
  metrics::Sample graphs = Profile("cuda_graphs_nanoseconds", tags);
  for (const snapshot::Graph& graph : snapshot.figures.graphs) {
    const FramePointer frame = GraphFrame(graph, snapshot.figures);
    AddFrame(graphs, frame, graph.total);
    if (graph.variants.size() < 2 || graph.total.count == 0) continue;
    metrics::Sample variants = Profile("cuda_graph_variants_nanoseconds", With(tags, "graph", frame->name));
    for (const snapshot::Total& variant : graph.variants) AddFrame(variants, PlainFrame(variant.name), variant);
    out.push_back(std::move(variants));
  }
  out.push_back(std::move(graphs));
}

void GpuImporter::AddTransfers(const snapshot::Snapshot& snapshot, const metrics::Tags& tags, metrics::Samples& out) {
  const auto add = [&](const std::string& what, const std::vector<snapshot::Total>& totals, bool moves_bytes) {
    metrics::Sample profile = Profile(Family(snapshot, what + "_nanoseconds"), tags);
    for (const snapshot::Total& total : totals) {
      AddFrame(profile, PlainFrame(total.name), total);
      if (!moves_bytes) continue;
      out.push_back(
          VendorCounter(snapshot, what + "_bytes", With(tags, "kind", profile.frames.back()->name), total.bytes));
    }
    out.push_back(std::move(profile));
  };
  add("memcpy", snapshot.figures.copies, true);
  if (snapshot.vendor == snapshot::Vendor::kCuda) add("memset", snapshot.figures.memsets, true);
  add("sync", snapshot.figures.syncs, false);
}

void GpuImporter::FindLastWork(const snapshot::Snapshot& snapshot, GpuProcess& process) {
  constexpr std::size_t kMaxNames = 8;
  Work& work = work_[process.pid];
  std::vector<std::string> names;
  const auto add = [&](const snapshot::Total& total, std::int64_t& before, bool is_graph) {
    process.launches += total.count;
    if (std::exchange(before, total.count) < total.count && names.size() < kMaxNames)
      names.push_back(is_graph ? "graph " + ValidUtf8(total.name) : KernelFrame(total.name)->label);
  };
  const snapshot::Figures& figures = snapshot.figures;
  work.graphs.resize(figures.graphs.size());
  work.kernels.resize(figures.kernels.size());
  for (std::size_t i = 0; i < figures.graphs.size(); ++i) add(figures.graphs[i].total, work.graphs[i], true);
  for (std::size_t i = 0; i < figures.kernels.size(); ++i) add(figures.kernels[i], work.kernels[i], false);
  if (!names.empty()) {
    work.at_ns = snapshot.updated_ns;
    work.names = std::move(names);
  }
  process.last_work_ns = work.at_ns;
  process.last_work = work.names;
}

void GpuImporter::Import(const std::vector<snapshot::Reading>& readings, State& state, Nanos now) {
  const bool clear_caches = kernel_frames_.size() + plain_frames_.size() + graph_frames_.size() > kMaxCachedFrames;
  if (clear_caches) kernel_frames_ = plain_frames_ = graph_frames_ = {};

  metrics::Samples samples;
  std::vector<GpuProcess> processes;
  for (const snapshot::Reading& reading : readings) {
    const snapshot::Snapshot& snapshot = *reading.snapshot;
    FindLastWork(snapshot, processes.emplace_back(Summarise(reading)));
    // A process that could never collect has measured nothing, which is not the same as zero.
    if (snapshot.state == snapshot::State::kUnavailable && snapshot.figures.records == 0) continue;
    metrics::Tags tags = {{"process.pid", std::to_string(snapshot.process.pid)}};
    if (snapshot.rank >= 0) tags.emplace_back("process.rank", std::to_string(snapshot.rank));
    const std::size_t first = samples.size();
    AddKernels(snapshot, tags, samples);
    AddGraphs(snapshot, tags, samples);
    AddTransfers(snapshot, tags, samples);
    AddDevices(snapshot, tags, samples);
    AddCollectorStatus(snapshot, tags, samples);
    for (std::size_t i = first; i < samples.size(); ++i) samples[i].measured_ns = snapshot.updated_ns;
  }

  std::erase_if(work_,
                [&](const auto& entry) { return std::ranges::count(processes, entry.first, &GpuProcess::pid) == 0; });

  const std::lock_guard lock(state.mutex);
  state.store.Update(metrics::Origin::kInjected, samples, now);
  state.store.DropStale(metrics::Origin::kInjected);
  if (clear_caches) state.graphs.clear();
  state.graphs.merge(std::exchange(new_graphs_, {}));
  for (const snapshot::Vendor vendor : {snapshot::Vendor::kCuda, snapshot::Vendor::kRocm}) {
    if (auto status = StatusOf(processes, vendor)) state.sources[std::string(Name(vendor))] = std::move(*status);
  }
  state.gpu_processes = std::move(processes);
}

}  // namespace stepscope::observer
