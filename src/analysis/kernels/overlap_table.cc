#include <algorithm>
#include <iterator>
#include <tuple>

#include "analysis/kernels/tally.h"
#include "base/core/text.h"

namespace stepscope::kernels {
namespace {

using catalog::Category;
using model::Row;

constexpr double kMostlyHidden = 0.65;
// Below these shares, an overlap with another stream or with the previous kernel is only the ends of kernels touching.
constexpr double kPartlyHidden = 0.1, kStartsEarly = 0.02;
// Dependent launch came with Hopper. On other GPUs, only the timestamps overlap.
constexpr int kDependentLaunchCompute = 9;
// A longer compute kernel fills the device by itself, so nothing is gained by running another beside it.
constexpr Nanos kMaxSmallKernel = 30 * kMicrosecond;
constexpr std::size_t kNeighbours = 3;

// Returns a few events that run beside the given one on other streams of its device, longest overlap first.
std::vector<Row> FindConcurrent(const model::Trace& trace, Row event) {
  constexpr Row kSearchRadius = 2000;
  constexpr std::size_t kMaxConcurrent = 8;
  const model::GpuEvent& own = trace.gpu[event];
  const auto shared = [&](Row row) {
    return model::Overlap(own.start, own.end(), trace.gpu[row].start, trace.gpu[row].end());
  };
  std::vector<Row> rows;
  for (Row row = event - std::min(event, kSearchRadius); row < trace.gpu.size() && row < event + kSearchRadius; ++row) {
    const Row stream = trace.gpu[row].stream;
    const bool same_device = trace.streams[stream].device == trace.streams[own.stream].device;
    if (stream != own.stream && same_device && shared(row) > 0) rows.push_back(row);
  }
  std::ranges::stable_sort(rows, std::greater(), shared);
  rows.resize(std::min(rows.size(), kMaxConcurrent));
  return rows;
}

// Returns the events just before and after the given one on its stream, nearest first.
std::vector<Row> FindNeighbours(const std::vector<Row>& stream, Row event) {
  const std::size_t at = std::ranges::lower_bound(stream, event) - stream.begin();
  std::vector<Row> rows;
  for (std::size_t distance = 1; distance <= kNeighbours; ++distance) {
    if (distance <= at) rows.push_back(stream[at - distance]);
    if (at + distance < stream.size()) rows.push_back(stream[at + distance]);
  }
  return rows;
}

// Decides whether a kernel could run beside other work, from its hidden time and the surroundings of one launch. Gaps
// between kernels are no evidence here, because a slow host also spaces out kernels that depend on each other.
OverlapRow ClassifyOverlap(const timeline::Timeline& timeline, const catalog::Catalog& catalog, const TraceTally& trace,
                           const KernelTally& tally) {
  const std::vector<Row>& launches = tally.launches;
  const timeline::Kernel& kernel = timeline.KernelOf(launches.front());
  OverlapRow row{.kernel = std::string(kernel.name),
                 .label = kernel.label,
                 .category = kernel.category,
                 .exclusive = tally.own - tally.hidden,
                 .hidden = tally.hidden,
                 .same_stream = tally.same_stream};
  const bool partly_hidden = Share(row.hidden, tally.own) > kPartlyHidden;
  const Row launch = partly_hidden ? tally.most_hidden : launches[launches.size() / 2];
  const std::vector<Row> beside = partly_hidden ? FindConcurrent(*timeline.trace, launch) : std::vector<Row>();
  if (!beside.empty()) row.beside = timeline.KernelOf(beside.front()).label;
  const std::vector<Row> neighbours = FindNeighbours(trace.by_stream[timeline.trace->gpu[launch].stream], launch);

  const auto facts = [&](Row at) { return timeline.FactsOf(timeline.work[at].kernel, timeline.work[at].source); };
  catalog::OverlapQuery query{.kernel = facts(launch), .engine = timeline.engine_id()};
  std::ranges::transform(neighbours, std::back_inserter(query.neighbours), facts);
  std::ranges::transform(beside, std::back_inserter(query.concurrent), facts);
  const catalog::OverlapFamily* family = catalog.FindOverlapFamily(query);
  // If a matrix kernel is next to a collective, it is the collective that could move to another stream.
  const bool by_collective = std::ranges::any_of(
      neighbours, [&](Row other) { return timeline.KernelOf(other).category == Category::kCommunication; });
  const bool fills_device =
      IsMatrixWork(kernel.category) && (tally.own / std::ssize(launches) > kMaxSmallKernel || by_collective);
  if (family != nullptr && (!fills_device || partly_hidden)) {
    row.family = family->id;
    row.title = family->title;
    row.providers = family->providers;
  }

  if (Share(row.hidden, tally.own) >= kMostlyHidden) {
    row.status = OverlapStatus::kHidden;
    row.risk = Risk::kLow;
  } else if (kernel.category == Category::kCommunication) {
    row.status = OverlapStatus::kHeadroom;
  } else if (kernel.is_transfer && (Contains(kernel.name, "HtoD") || Contains(kernel.name, "DtoH"))) {
    row.status = OverlapStatus::kHeadroom;
    row.risk = Risk::kUnclear;
  } else if (!row.family.empty() && !fills_device) {
    row.status = OverlapStatus::kHeadroom;
    row.risk = partly_hidden ? Risk::kLow : Risk::kUnclear;
  } else if (partly_hidden) {
    row.risk = Risk::kUnclear;
  }
  return row;
}

// Kernels that start before their predecessor ends have a family of their own. It is shown, but changes nothing else in
// the row.
void NoteEarlyStart(const timeline::Timeline& timeline, const catalog::Catalog& catalog, Row event, OverlapRow& row) {
  if (!row.family.empty() || Share(row.same_stream, row.same_stream + row.exclusive + row.hidden) <= kStartsEarly)
    return;
  const model::Device* device = timeline.trace->device();
  if (timeline.trace->metadata.vendor == "amd" || device == nullptr || device->compute_major < kDependentLaunchCompute)
    return;
  const timeline::Work& work = timeline.work[event];
  const catalog::OverlapFamily* family =
      catalog.FindOverlapFamily({.kernel = timeline.FactsOf(work.kernel, work.source),
                                 .overlaps_predecessor_on_stream = true,
                                 .engine = timeline.engine_id()});
  if (family == nullptr) return;
  row.family = family->id;
  row.title = family->title;
}

}  // namespace

std::vector<OverlapRow> OverlapTable(const timeline::Timeline& timeline, const catalog::Catalog& catalog,
                                     const TraceTally& trace, const StageTally& stage) {
  std::vector<OverlapRow> rows;
  for (const KernelTally& kernel : stage.kernels) {
    if (kernel.launches.empty()) continue;
    OverlapRow& row = rows.emplace_back(ClassifyOverlap(timeline, catalog, trace, kernel));
    NoteEarlyStart(timeline, catalog, kernel.launches.front(), row);
  }
  std::ranges::sort(rows, {}, [](const OverlapRow& row) {
    return std::tuple(row.status, -(row.exclusive + row.hidden), std::string_view(row.kernel));
  });
  return rows;
}

}  // namespace stepscope::kernels
