#include "analysis/roofline/roofline.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "analysis/roofline/calls.h"
#include "base/core/statistics.h"
#include "base/core/text.h"

namespace stepscope::roofline {
namespace {

using timeline::Stage;
using timeline::Timeline;

// One TFLOP/s or TB/s is this many FLOP or bytes per nanosecond.
constexpr double kPerNano = 1e3;

constexpr std::string_view kWindowNote =
    "These calls are shorter than in other layers, probably because of a sliding window, whose size is not recorded.";
constexpr std::string_view kShardedNote =
    "The experts may be spread over ranks, so the number of tokens that this rank computes is not known.";

struct Key {
  Stage stage = Stage::kOther;
  std::string_view op, module, shape, data_type, note;

  auto operator<=>(const Key&) const = default;
};

struct Sum {
  const Operation* operation = nullptr;
  Row longest = kNoRow;
  std::int64_t calls = 0;
  Nanos time = 0;
  Cost cost;  // The sum over all calls. Calls with the same note have the same fields set.
};

struct StageTotals {
  std::int64_t steps = 0;
  Nanos time = 0;
};

// vLLM's cache writers name the cache's type in their template arguments. Returns 0 if no kernel does.
int CacheElementBytes(const Timeline& timeline) {
  for (const timeline::Kernel& kernel : timeline.kernels) {
    if (kernel.category != catalog::Category::kKvCache) continue;
    if (Contains(kernel.name, "Fp8KVCacheDataType)0")) return 2;
    if (Contains(kernel.name, "Fp8KVCacheDataType)1") || Contains(kernel.name, "Fp8KVCacheDataType)2")) return 1;
  }
  return 0;
}

bool ReadsCache(const Shape& shape) {
  return shape.layout == Layout::kCachedAttention || shape.layout == Layout::kNewKeysAttention;
}

// Layers with the same shapes and lengths take the same time unless some see less of the context. Returns, for each
// operation, the time that separates its short calls from its long ones, or 0 if they do not differ. Using deciles
// keeps a single slow layer from counting as a group.
std::map<const Operation*, double> WindowThresholds(const std::vector<Call>& calls) {
  constexpr double kMinContrast = 1.3, kFirstDecile = 0.1, kLastDecile = 0.9;
  std::map<const Operation*, std::vector<double>> times;
  for (const Call& call : calls) {
    if (ReadsCache(call.operation->shape)) times[call.operation].push_back(static_cast<double>(call.time));
  }
  std::map<const Operation*, double> thresholds;
  for (const auto& [operation, all] : times) {
    const double low = Quantile(all, kFirstDecile), high = Quantile(all, kLastDecile);
    thresholds[operation] = high > kMinContrast * low ? std::sqrt(low * high) : 0;
  }
  return thresholds;
}

void Accumulate(std::optional<double>& sum, const std::optional<double>& part) {
  if (part) sum = sum.value_or(0) + *part;
}

void AddCalls(const Timeline& timeline, const timeline::Step& step, const std::vector<Call>& calls, int cache_bytes,
              std::map<Key, Sum>& sums) {
  std::map<const Operation*, double> thresholds = WindowThresholds(calls);
  // Comparing keys is slow, and a step has few distinct ones.
  std::map<std::tuple<const Operation*, Row, const char*>, Sum*> known;
  for (const Call& call : calls) {
    const Shape& shape = call.operation->shape;
    Cost cost = ReadsCache(shape) ? CostOfAttention(shape, step.load, cache_bytes) : shape.cost;
    if (ReadsCache(shape) && cost.flops && static_cast<double>(call.time) < thresholds[call.operation]) {
      cost = {.note = kWindowNote};
    }
    const Row source = timeline.work[call.longest].source;
    Sum*& sum = known[{call.operation, source, cost.note.data()}];
    if (sum == nullptr) {
      sum = &sums[{step.load.stage, call.operation->name, timeline.sources[source].module, shape.text, shape.data_type,
                   cost.note}];
    }
    sum->operation = call.operation;
    if (sum->longest == kNoRow || timeline.OwnTime(call.longest) > timeline.OwnTime(sum->longest))
      sum->longest = call.longest;
    ++sum->calls;
    sum->time += call.time;
    Accumulate(sum->cost.flops, cost.flops);
    Accumulate(sum->cost.bytes, cost.bytes);
    Accumulate(sum->cost.max_bytes, cost.max_bytes);
    sum->cost.note = cost.note;
  }
}

// A rank holds all experts if it is the only rank, or if a router scores all of them but at most one shared expert.
bool HasAllExperts(const Timeline& timeline, const Shape& experts, const std::map<Key, Sum>& sums) {
  if (timeline.trace->metadata.world_size == 1) return true;
  return std::any_of(sums.begin(), sums.end(), [&](const auto& entry) {
    const Shape& router = entry.second.operation->shape;
    return router.k == experts.hidden && (router.n == experts.experts || router.n == experts.experts - 1);
  });
}

// `peak` is a key of Gpu::tflops.
void SetRoof(const Cost& cost, const catalog::Gpu& gpu, const std::string& peak, std::int64_t steps, Entry& entry) {
  const std::optional<double> bytes = cost.bytes ? cost.bytes : cost.max_bytes;
  if (!cost.flops || !bytes || peak.empty()) return;
  const auto rate = gpu.tflops.find(peak);
  if (rate == gpu.tflops.end() || rate->second <= 0 || gpu.memory_tb_per_s <= 0) {
    entry.note = fmt::format("The catalogue has no {} rate for the {}; add one with --catalog.", peak, gpu.name);
    return;
  }
  const double computing = *cost.flops / (rate->second * kPerNano), moving = *bytes / (gpu.memory_tb_per_s * kPerNano);
  if (!cost.bytes && moving > computing) return;
  const double min_time = std::max(computing, moving), time = static_cast<double>(entry.total);
  if (min_time > time) {
    entry.note =
        "It ran faster than the peak rates allow, so its work is overestimated: data came from a cache, or work was "
        "skipped.";
    // A GEMM's work follows from its shape. The work of other kinds rests on assumptions that this result disproves.
    if (entry.kind != Kind::kGemm) entry.tflops = entry.tb_per_s = entry.intensity = std::nullopt;
    return;
  }
  entry.bound = computing >= moving ? Bound::kCompute : Bound::kMemory;
  entry.share_of_roof = min_time / time;
  entry.above_roof = std::llround((time - min_time) / static_cast<double>(steps));
}

Entry EntryOf(const Timeline& timeline, const Key& key, const Sum& sum, const StageTotals& stage,
              const catalog::Gpu* gpu) {
  const Shape& shape = sum.operation->shape;
  const timeline::Kernel& kernel = timeline.KernelOf(sum.longest);
  Entry entry{.stage = key.stage,
              .kind = shape.kind(),
              .op = std::string(key.op),
              .module = std::string(key.module),
              .kernel = kernel.label,
              .m = shape.m,
              .n = shape.n,
              .k = shape.k,
              .batch = shape.batch,
              .shape = shape.text,
              .data_type = shape.data_type,
              .launches = sum.calls,
              .total = sum.time,
              .per_step = sum.time / stage.steps,
              .share_of_stage = Share(sum.time, stage.time),
              .note = std::string(sum.cost.note)};
  if (sum.time <= 0) {
    entry.note = "Its kernels have no duration in the trace.";
    return entry;
  }
  // Only the kernel's name shows that float32 was multiplied on the matrix units.
  const bool tf32 = shape.peak == "fp32" && (Contains(kernel.name, "tf32") || Contains(kernel.name, "s1688gemm"));
  if (tf32) entry.data_type = "tf32";
  const Cost& cost = sum.cost;
  const double time = static_cast<double>(sum.time) * kPerNano;
  if (cost.flops) entry.tflops = *cost.flops / time;
  if (cost.bytes) entry.tb_per_s = *cost.bytes / time;
  if (cost.flops && cost.bytes) entry.intensity = *cost.flops / *cost.bytes;
  if (gpu != nullptr) SetRoof(cost, *gpu, std::string(tf32 ? "tf32" : shape.peak), stage.steps, entry);
  return entry;
}

std::string UnknownGpuNote(const model::Device* device) {
  if (device == nullptr) return "The trace does not describe its GPU, so shares of the roof are not known.";
  const std::string name = device->name.empty()
                               ? fmt::format("a GPU of compute capability {}.{} with {} units", device->compute_major,
                                             device->compute_minor, device->sm_count)
                               : device->name;
  return fmt::format(
      "The peak rates of {} are not known, so shares of the roof cannot be computed. Add a [[gpu]] entry with "
      "--catalog FILE.",
      name);
}

}  // namespace

Result Measure(const Timeline& timeline, const catalog::Catalog& catalog) {
  if (timeline.work.empty()) return {.notes = {"The trace has no GPU events. " + timeline.profiler().gpu}};
  const model::Device* device = timeline.trace->device();
  const catalog::Gpu* gpu =
      catalog.FindGpu(device == nullptr ? catalog::DeviceFacts{} : timeline::FactsOfDevice(*device));
  const int cache_bytes = CacheElementBytes(timeline);
  CallFinder finder(timeline, catalog);
  std::vector<bool> counted(timeline.work.size());
  std::map<Key, Sum> sums;
  std::map<Stage, StageTotals> stages;
  for (const timeline::Step& step : timeline.steps) {
    StageTotals& stage = stages[step.load.stage];
    ++stage.steps;
    AddCalls(timeline, step, finder.CallsOf(step, counted), cache_bytes, sums);
    for (const Row row : step.events) stage.time += timeline.OwnTime(row);
  }

  Result result{.notes = ExplainUnmeasuredTime(timeline, counted)};
  if (gpu != nullptr) result.gpu = *gpu;
  const auto reads_experts = [](const auto& entry) { return entry.second.operation->shape.layout == Layout::kExperts; };
  const bool experts_read = std::ranges::any_of(sums, reads_experts);
  for (auto& [key, sum] : sums) {
    const Shape& shape = sum.operation->shape;
    // If an inner operator gives the experts' shapes, the outer operator is left with only the routing.
    if (shape.layout == Layout::kOpaqueExperts && experts_read) continue;
    if (shape.layout == Layout::kExperts && !HasAllExperts(timeline, shape, sums)) sum.cost = {.note = kShardedNote};
    result.entries.push_back(EntryOf(timeline, key, sum, stages[key.stage], gpu));
  }
  std::ranges::stable_sort(result.entries, {}, [](const Entry& entry) { return std::pair(entry.stage, -entry.total); });
  if (gpu == nullptr && !result.entries.empty()) result.notes.push_back(UnknownGpuNote(device));
  if (result.entries.empty() && result.notes.empty())
    result.notes.emplace_back("No GEMM, attention or MoE kernel ran in a step.");
  return result;
}

}  // namespace stepscope::roofline
