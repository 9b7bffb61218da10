#include "analysis/kernels/overlap_table.h"

#include <algorithm>
#include <iterator>
#include <tuple>

#include "analysis/kernels/concurrency.h"
#include "base/core/text.h"

namespace stepscope::kernels {
namespace {

using catalog::Category;
using model::Row;

constexpr double kMostlyHidden = 0.65;
// A smaller overlap, with another stream or with the kernel before it, is only the ends of kernels touching.
constexpr double kPartlyHidden = 0.1, kStartsEarly = 0.02;
// Dependent launch came with Hopper. Elsewhere it is only timestamps that overlap.
constexpr int kDependentLaunchCompute = 9;
// A longer compute kernel fills the device by itself, so nothing is gained by running another beside it.
constexpr Nanos kLongestSmallKernel = 30 * kMicrosecond;
constexpr std::size_t kNeighbours = 3;

class OverlapJudge {
 public:
  OverlapJudge(const timeline::Timeline& timeline, const catalog::Catalog& catalog, const TraceTally& trace)
      : timeline_(timeline), catalog_(catalog), by_stream_(trace.by_stream) {}

  OverlapRow Judge(const KernelTally& tally) const {
    const std::vector<Row>& launches = tally.launches;
    const timeline::Kernel& kernel = timeline_.KernelOf(launches.front());
    const Nanos total = tally.own;
    OverlapRow row{.kernel = std::string(kernel.name),
                   .label = kernel.label,
                   .category = kernel.category,
                   .exclusive = total - tally.hidden,
                   .hidden = tally.hidden,
                   .same_stream = tally.same_stream};
    const bool partly_hidden = Share(row.hidden, total) > kPartlyHidden;
    const std::vector<Row> beside =
        partly_hidden ? RunningBeside(*timeline_.trace, tally.most_hidden) : std::vector<Row>();
    if (!beside.empty()) row.beside = timeline_.KernelOf(beside.front()).label;

    const Row typical = partly_hidden ? tally.most_hidden : launches[launches.size() / 2];
    const std::vector<Row> neighbours = Neighbours(typical);
    const catalog::OverlapFamily* family = FindFamily(typical, neighbours, beside);
    const bool by_collective = std::any_of(neighbours.begin(), neighbours.end(), [&](Row other) {
      return timeline_.KernelOf(other).category == Category::kCommunication;
    });
    // Beside a collective, it is the collective that could move.
    const bool fills_device =
        IsMatrixWork(kernel.category) && (total / std::ssize(launches) > kLongestSmallKernel || by_collective);
    if (family != nullptr && (!fills_device || partly_hidden)) {
      row.family = family->id;
      row.title = family->title;
      row.providers = family->providers;
    }

    // Gaps between kernels say nothing here: a slow host spaces out kernels that need each other just as much.
    if (Share(row.hidden, total) >= kMostlyHidden) {
      row.verdict = Verdict::kHidden;
      row.risk = Risk::kLow;
    } else if (kernel.category == Category::kCommunication) {
      row.verdict = Verdict::kHeadroom;
    } else if (kernel.is_transfer && (Contains(kernel.name, "HtoD") || Contains(kernel.name, "DtoH"))) {
      row.verdict = Verdict::kHeadroom;
      row.risk = Risk::kUnclear;
    } else if (!row.family.empty() && !fills_device) {
      row.verdict = Verdict::kHeadroom;
      row.risk = partly_hidden ? Risk::kLow : Risk::kUnclear;
    } else if (partly_hidden) {
      row.risk = Risk::kUnclear;
    }
    return row;
  }

 private:
  std::vector<Row> Neighbours(Row event) const {
    const std::vector<Row>& stream = by_stream_[timeline_.trace->gpu[event].stream];
    const std::size_t at = std::ranges::lower_bound(stream, event) - stream.begin();
    std::vector<Row> rows;
    for (std::size_t distance = 1; distance <= kNeighbours; ++distance) {
      if (distance <= at) rows.push_back(stream[at - distance]);
      if (at + distance < stream.size()) rows.push_back(stream[at + distance]);
    }
    return rows;
  }

  const catalog::OverlapFamily* FindFamily(Row event, const std::vector<Row>& neighbours,
                                           const std::vector<Row>& beside) const {
    const auto facts = [&](Row row) {
      return timeline_.FactsOf(timeline_.work[row].kernel, timeline_.work[row].source);
    };
    catalog::OverlapQuery query{.kernel = facts(event), .engine = timeline_.engine_id()};
    std::transform(neighbours.begin(), neighbours.end(), std::back_inserter(query.neighbours), facts);
    std::transform(beside.begin(), beside.end(), std::back_inserter(query.concurrent), facts);
    return catalog_.FindOverlapFamily(query);
  }

  const timeline::Timeline& timeline_;
  const catalog::Catalog& catalog_;
  const std::vector<std::vector<Row>>& by_stream_;
};

// Kernels that start before their predecessor ends have a family of their own, which changes no verdict.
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
  const OverlapJudge judge(timeline, catalog, trace);
  std::vector<OverlapRow> rows;
  for (const KernelTally& kernel : stage.kernels) {
    if (kernel.launches.empty()) continue;
    NoteEarlyStart(timeline, catalog, kernel.launches.front(), rows.emplace_back(judge.Judge(kernel)));
  }
  std::sort(rows.begin(), rows.end(), [](const OverlapRow& a, const OverlapRow& b) {
    return std::tuple(a.verdict, b.exclusive + b.hidden, std::string_view(a.kernel)) <
           std::tuple(b.verdict, a.exclusive + a.hidden, std::string_view(b.kernel));
  });
  return rows;
}

}  // namespace stepscope::kernels
