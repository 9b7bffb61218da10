#include "analysis/triage/limit.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <vector>

#include "analysis/floors/agreement.h"
#include "analysis/triage/ledger.h"
#include "base/core/text.h"

namespace stepscope::triage {
namespace {

// Idle time or communication bounds a step if it takes this share, since a change can remove nearly all of either.
constexpr double kBoundingOverhead = 1.0 / 3;
// A smaller overhead is still mentioned if it takes this share.
constexpr double kMentionedOverhead = 0.1;
constexpr double kMostOfStep = 0.5;
// Good kernels reach 80% to 90% of a peak rate, so from this share on, better ones gain little.
constexpr double kNearPeak = 0.6;
// Starting and draining take much of the time of a shorter kernel.
constexpr Nanos kLatencyBoundKernel = 10 * kMicrosecond;
// A GEMM does about one FLOP per byte of 16-bit weights for each token, and GPUs can do from about 70 to 300.
constexpr std::int64_t kMaxMemoryBoundTokens = 32, kMinComputeBoundTokens = 512;
// Quantising something is worth naming if it is this share of the bytes that a step reads.
constexpr double kNotableBytes = 0.25;

// The parts of the sentence, before the step's name and the lesser overheads are added.
struct Clauses {
  Resource resource = Resource::kNotKnown;
  std::optional<double> share, of_peak;
  std::string how_near, help;
  bool is_inferred = false;
};

std::string_view NameInSentence(Resource resource) {
  switch (resource) {
    case Resource::kHost:
      return "the host";
    case Resource::kMemory:
      return "memory bandwidth";
    case Resource::kLaunch:
      return "launch latency";
    default:
      return EnumName(resource);
  }
}

std::string CouldHelp(std::vector<std::string> changes) {
  const std::string last = std::move(changes.back());
  changes.pop_back();
  return fmt::format("{}{}{} could help", Join(changes, ", "), changes.empty() ? "" : " or ", last);
}

steps::Budget BudgetWithoutProfiler(const RankAnalysis& rank, const steps::StageSummary& stage) {
  Ledger ledger(stage.budget, *FindStage(rank.tables.stages, stage.stage), *FindStage(rank.lateness, stage.stage));
  if (stage.unprofiled) ledger.DrawProfilerCost(stage.period - *stage.unprofiled);
  return ledger.left();
}

class LimitFinder {
 public:
  LimitFinder(const RankAnalysis& rank, const steps::StageSummary& stage)
      : rank_(rank),
        stage_(stage),
        tables_(*FindStage(rank.tables.stages, stage.stage)),
        budget_(BudgetWithoutProfiler(rank, stage)) {}

  Clauses Find() const {
    if (rank_.steps.on_host) return OnHost();
    const double opaque = ShareOf(budget_[catalog::Category::kGraph]), unrecorded = ShareOf(budget_.idle.unrecorded);
    if (std::max(idle_, communication_) >= kBoundingOverhead && std::max(idle_, communication_) >= unrecorded)
      return idle_ >= communication_ ? ByIdleTime() : ByCommunication();
    if (opaque + unrecorded >= kMostOfStep) {
      return {.how_near =
                  opaque > unrecorded
                      ? fmt::format("{} of it is graph replays without their kernels", FormatShare(opaque))
                      : fmt::format("the trace does not show what the GPU did in {} of it", FormatShare(unrecorded)),
              .help = "a capture with every kernel and its launch would tell"};
    }
    Clauses clauses = ByKernels();
    if (idle_ >= kMentionedOverhead && clauses.resource != Resource::kLaunch)
      clauses.how_near += fmt::format(", and the GPU is idle for {}", FormatShare(idle_));
    if (communication_ >= kMentionedOverhead)
      clauses.how_near += fmt::format(", and collectives take {}", FormatShare(communication_));
    return clauses;
  }

 private:
  double ShareOf(Nanos time) const { return Share(time, budget_.total()); }

  Clauses OnHost() const {
    if (budget_.busy() == 0) {
      return {.how_near = "the trace has neither kernels nor operators",
              .help = "a capture of the process that runs the model would tell"};
    }
    // Operators that only launch kernels are brief, so a capture without the GPU activity has little matrix work.
    const double matrix = ShareOf(steps::MatrixTime(budget_.categories));
    if (matrix < kBoundingOverhead) {
      return {.how_near = fmt::format("no GPU work was recorded, and operators on the CPU take {} of it",
                                      FormatShare(ShareOf(budget_.busy()))),
              .help = "if the model runs on a GPU, a capture with the GPU activity on would tell"};
    }
    return {Resource::kHost,
            1.0,
            std::nullopt,
            fmt::format("no GPU work was recorded, and matrix work on the CPU takes {} of it", FormatShare(matrix)),
            CouldHelp({"more cores", "quantised weights"}),
            true};
  }

  Clauses ByIdleTime() const {
    // The profiler's overhead is taken from late launches first, so only the traced budget shows the cause.
    const bool is_late = stage_.budget.idle.late() >= stage_.budget.idle.launch;
    const bool in_graph = stage_.replay == timeline::Replay::kWhole;
    const char* caveat = FindStage(rank_.lateness, stage_.stage)->may_be_warm_up ? ", which may be warm-up"
                         : stage_.unprofiled                                     ? " without the profiler"
                                                                                 : ", which the profiler inflates";
    std::vector<std::string> changes;
    if (!in_graph && rank_.vendor != "intel")
      changes.emplace_back(stage_.replay == timeline::Replay::kPieces ? "fewer graph pieces" : "graphs");
    changes.emplace_back(is_late    ? "less work on the CPU"
                         : in_graph ? "launching the graph a step ahead, fewer kernels in it"
                                    : "fewer kernels");
    changes.emplace_back("a larger batch");
    return {is_late ? Resource::kHost : Resource::kLaunch, idle_, std::nullopt,
            fmt::format("the GPU is idle for {} of it{}", FormatShare(idle_), caveat), CouldHelp(changes)};
  }

  Clauses ByCommunication() const {
    std::string how_near = fmt::format("collectives take {} of it", FormatShare(communication_));
    std::vector<std::string> changes = {"another parallel layout", "a faster link"};
    if (budget_.transfer + budget_.wait == 0) {
      how_near += ", which includes any waiting for other ranks";
    } else if (ShareOf(budget_.wait) >= kMentionedOverhead) {
      how_near += fmt::format(", with {} spent waiting for other ranks", FormatShare(ShareOf(budget_.wait)));
      changes.insert(budget_.wait > budget_.transfer ? changes.begin() : changes.end(),
                     "a more even load on the ranks");
    }
    return {Resource::kCommunication, communication_, std::nullopt, how_near, CouldHelp(changes)};
  }

  Clauses ByKernels() const {
    std::optional<Clauses> rated = ByFloor();
    if (!rated) rated = ByRoofline();
    Nanos brief = 0;
    for (const kernels::KernelRow& kernel : tables_.kernels) {
      if (kernel.category != catalog::Category::kCommunication && kernel.own < kernel.launches * kLatencyBoundKernel)
        brief += kernel.own;
    }
    const double latency = ShareOf(Scaled(stage_.budget.busy(), Share(brief, tables_.own)) + budget_.idle.launch);
    if (latency >= kMostOfStep && !(rated && rated->of_peak >= kMostOfStep)) {
      return {Resource::kLaunch, std::min(1.0, latency), std::nullopt,
              fmt::format("kernels shorter than {} and the gaps between kernels take {} of it",
                          FormatDuration(kLatencyBoundKernel), FormatShare(std::min(1.0, latency))),
              CouldHelp({"fused kernels", "a larger batch"})};
    }
    return rated ? *rated : ByStepSize();
  }

  std::optional<Clauses> ByFloor() const {
    const floors::StageFloor* floor = FloorOf(rank_, stage_.stage);
    if (floor == nullptr || !floor->lengths_mismatch.empty()) return std::nullopt;
    const Nanos step = Scaled(floor->step, Share(budget_.total(), stage_.period));
    const bool is_even =
        floors::EvenRoutingFits(*floor) && floor->even->time() <= step && floor->even->bytes > floor->strict.bytes;
    const floors::Bound& bound = is_even ? *floor->even : floor->strict;
    const double of_peak = Share(*bound.time(), step);
    // Without the step's size, only a step that is near the peak bandwidth is known not to be bound by compute.
    if (of_peak > 1 || (!bound.by_flops && of_peak < kMostOfStep)) return std::nullopt;
    const bool by_memory = bound.is_memory_bound();
    const bool is_partial = !floor->is_complete || !floor->is_certain ||
                            (!is_even && floor->even && floor->even->bytes > floor->strict.bytes);
    std::vector<std::string> changes = by_memory ? ChangesThatReadLess(*floor, bound) : ChangesThatComputeLess();
    if (of_peak < kNearPeak && !is_partial) changes.insert(changes.begin(), "faster kernels");
    return Clauses{by_memory ? Resource::kMemory : Resource::kCompute, ShareOf(budget_.compute()), of_peak,
                   fmt::format("it reaches {}{} of the GPU's peak{}{}", is_partial && !is_even ? "at least " : "",
                               FormatShare(of_peak), is_even ? " if routing is even" : "",
                               of_peak >= kNearPeak && !is_even ? ", which is near the limit" : ""),
                   CouldHelp(changes)};
  }

  std::vector<std::string> ChangesThatReadLess(const floors::StageFloor& floor, const floors::Bound& bound) const {
    double cache = 0, wide_cache = 0, wide_weights = 0;
    for (const floors::Part& part : floor.parts) {
      if (!part.strict) continue;
      const double bytes = part.even && &bound != &floor.strict ? part.even->bytes : part.strict->bytes;
      const double wide = part.strict->bytes > 0 ? bytes * part.bytes_in_16_bits / part.strict->bytes : 0;
      if (part.role == llm::Role::kAttention) cache += bytes;
      (part.role == llm::Role::kAttention ? wide_cache : wide_weights) += wide;
    }
    // More tokens in a step are nearly free only while the GPU has compute to spare.
    const bool has_spare_compute = 2 * bound.by_flops.value_or(0) <= bound.by_bytes;
    std::vector<std::string> changes;
    if (has_spare_compute && cache < kMostOfStep * bound.bytes) changes.emplace_back("a larger batch");
    if (has_spare_compute && CanSpeculate()) changes.emplace_back("speculative decoding");
    if (wide_weights >= kNotableBytes * bound.bytes) changes.emplace_back("quantised weights");
    if (wide_cache >= kNotableBytes * bound.bytes) changes.emplace_back("a quantised KV cache");
    changes.emplace_back(Layout());
    return changes;
  }

  std::vector<std::string> ChangesThatComputeLess() const {
    Nanos narrow = 0;
    for (const kernels::KernelRow& kernel : tables_.kernels)
      narrow += kernel.width == passes::Width::kNarrower ? kernel.own : 0;
    std::vector<std::string> changes;
    if (Share(narrow, tables_.own) < kNotableBytes) changes.emplace_back("a narrower data type");
    if (HasPrompts(stage_.stage)) changes.emplace_back("more prefix cache hits");
    changes.emplace_back(Layout());
    return changes;
  }

  // More ranks divide the work, but they add communication.
  const char* Layout() const {
    return communication_ < kMentionedOverhead ? "dividing the model among more GPUs" : "another parallel layout";
  }
  bool CanSpeculate() const { return stage_.stage == timeline::Stage::kDecode && !stage_.speculative; }

  // This is for steps without a floor, where the share of the bytes that each change would remove is not known.
  Clauses WithGeneralChanges(Resource resource, std::string how_near) const {
    std::vector<std::string> changes = {"a larger batch", "fewer bits for each weight"};
    if (CanSpeculate()) changes.insert(changes.begin() + 1, "speculative decoding");
    return {resource, ShareOf(budget_.compute()), std::nullopt, std::move(how_near),
            CouldHelp(resource == Resource::kMemory ? changes : ChangesThatComputeLess())};
  }

  std::optional<Clauses> ByRoofline() const {
    for (const roofline::Bound bound : {roofline::Bound::kMemory, roofline::Bound::kCompute}) {
      Nanos total = 0, at_roof = 0;
      for (const roofline::Entry& entry : rank_.roofline.entries) {
        if (entry.stage != stage_.stage || entry.bound != bound) continue;
        total += entry.total;
        at_roof += Scaled(entry.total, *entry.share_of_roof);
      }
      if (Share(total, tables_.own) < kMostOfStep) continue;
      Clauses clauses =
          WithGeneralChanges(bound == roofline::Bound::kMemory ? Resource::kMemory : Resource::kCompute,
                             fmt::format("kernels that take {} of its GPU time reach {} of the GPU's peak",
                                         FormatShare(Share(total, tables_.own)), FormatShare(Share(at_roof, total))));
      clauses.of_peak = Share(at_roof, total);
      if (clauses.of_peak < kNearPeak) clauses.help.insert(0, "faster kernels, ");
      return clauses;
    }
    return std::nullopt;
  }

  Clauses ByStepSize() const {
    const double matrix = ShareOf(steps::MatrixTime(budget_.categories));
    const std::optional<std::int64_t> tokens =
        stage_.tokens || stage_.stage != timeline::Stage::kDecode || stage_.speculative ? stage_.tokens : stage_.batch;
    const bool is_small = tokens && *tokens <= kMaxMemoryBoundTokens;
    // Each expert sees only a part of the tokens.
    const bool is_large = tokens >= kMinComputeBoundTokens && budget_[catalog::Category::kMoe] == 0;
    const char* needs =
        rank_.floor.stages.empty() && !rank_.floor.is_mismatch ? "--model-config" : "explain --only floor";
    if (matrix < kMostOfStep || (!is_small && !is_large)) {
      return {.share = ShareOf(budget_.compute()),
              .how_near = fmt::format("kernels take {} of it", FormatShare(ShareOf(budget_.compute()))),
              .help = fmt::format("a floor would tell memory bandwidth from compute (see {}), and a narrower data type "
                                  "could help with either",
                                  needs)};
    }
    Clauses clauses = WithGeneralChanges(
        is_small ? Resource::kMemory : Resource::kCompute,
        fmt::format("matrix work on {} takes {} of it, at a share of the peak that is not known (see {})",
                    FormatCount(*tokens, "token"), FormatShare(matrix), needs));
    clauses.is_inferred = true;
    return clauses;
  }

  const RankAnalysis& rank_;
  const steps::StageSummary& stage_;
  const kernels::StageTables& tables_;
  const steps::Budget budget_;
  const double idle_ = ShareOf(budget_.idle.late() + budget_.idle.launch);
  const double communication_ = ShareOf(budget_.busy() - budget_.compute());
};

}  // namespace

Limit FindLimit(const RankAnalysis& rank, const steps::StageSummary& stage, const std::string& where) {
  const Clauses clauses = LimitFinder(rank, stage).Find();
  std::string step = DescribeStep(rank, stage.stage) + where;
  if (clauses.resource == Resource::kNotKnown) {
    step = fmt::format("What bounds {} is not known", step);
  } else {
    step[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(step[0])));
    step += fmt::format(" is {}bound by {}", clauses.is_inferred ? "probably " : "", NameInSentence(clauses.resource));
  }
  return {clauses.resource, clauses.share, clauses.of_peak,
          fmt::format("{}: {}; {}.", step, clauses.how_near, clauses.help)};
}

}  // namespace stepscope::triage
