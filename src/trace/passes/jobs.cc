#include "trace/passes/jobs.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <tuple>

// Works out the job of an unknown or misnamed kernel from its place in the sequence.
//
// The sequence is first folded to its repeating units, which needs only the kernels' identities. The units are then
// parsed as layers: norm, projections, mixer, output projection, norm, feed-forward block. Names only propose each
// kernel's job. Where the parse fails, the one kernel whose change of job repairs it gets that job.
namespace stepscope::passes {
namespace {

// This bounds the search. It is far more than the distinct layers of any model.
constexpr std::size_t kMaxFoldedLaunches = 2000;
constexpr int kMaxInferences = 6;
// A name is overruled only for a kernel that runs this often, and if at most one fault in so many then remains.
constexpr std::int64_t kMinLaunchesToOverrule = 4, kFaultsPerRemainingFault = 4;
constexpr std::int64_t kMaxFaultsPerLaunch = 4, kMaxLaunchesPerRepair = 8;

struct Folded {
  Row kernel = 0;
  std::int64_t weight = 1;  // How many launches it stands for.
};

// Reduces each run of a repeated unit to two copies, which keeps the joint between them. They share its weight.
std::vector<Folded> FoldRepeats(const std::vector<Folded>& in, std::size_t kernels) {
  std::vector<Folded> out;
  std::vector<std::size_t> last(kernels, SIZE_MAX);
  for (std::size_t at = 0; at < in.size() && out.size() < kMaxFoldedLaunches;) {
    const std::size_t unit = last[in[at].kernel], length = unit == SIZE_MAX ? 0 : out.size() - unit;
    bool repeats = length > 0 && length <= unit && at + length <= in.size();
    for (std::size_t i = 0; repeats && i < length; ++i)
      repeats = in[at + i].kernel == out[unit + i].kernel && in[at + i].kernel == out[unit - length + i].kernel;
    if (repeats) {
      const std::size_t lighter = out[unit].weight <= out[unit - length].weight ? unit : unit - length;
      for (std::size_t i = 0; i < length; ++i) out[lighter + i].weight += in[at++].weight;
    } else {
      last[in[at].kernel] = out.size();
      out.push_back(in[at++]);
    }
  }
  return out;
}

Job JobByName(const KernelTraits& kernel) {
  if (kernel.mixer) return Job::kMixer;
  if (kernel.experts) return Job::kExperts;
  if (kernel.matmul) return kernel.completes_gemm ? Job::kCompletesGemm : Job::kGemm;
  if (kernel.norm) return Job::kNorm;
  if (kernel.feed_forward) return Job::kActivation;
  if (kernel.sampling) return Job::kSampling;
  return kernel.unknown ? Job::kUnknown : Job::kGlue;
}

// A fault is a launch that is missing or out of place. An oddity is an order that only some models have.
struct Misfit {
  std::int64_t faults = 0, oddities = 0;

  auto operator<=>(const Misfit&) const = default;
};

// The part of a layer that the latest launch belongs to.
enum Place : std::uint8_t {
  kStart,
  kInputNorm,
  kInput,
  kMixing,
  kGated,
  kOutput,
  kBlockNorm,
  kUp,
  kActivated,
  kDown,
  kMoe,
  kPlaces
};

struct Move {
  Job job;
  Place from, to;
  bool odd = false;
};

constexpr Move kMoves[] = {
    {Job::kNorm, kStart, kInputNorm},
    {Job::kNorm, kInputNorm, kInputNorm},
    {Job::kNorm, kInput, kInput},   // Norms of queries and keys, or the next pass after an LM head.
    {Job::kNorm, kMixing, kGated},  // A recurrence's own norm.
    {Job::kNorm, kGated, kGated},
    {Job::kNorm, kOutput, kBlockNorm},
    {Job::kNorm, kOutput, kInputNorm, true},  // A layer without a feed-forward block.
    {Job::kNorm, kBlockNorm, kBlockNorm},
    {Job::kNorm, kDown, kInputNorm},
    {Job::kNorm, kMoe, kInputNorm},
    {Job::kGemm, kStart, kStart, true},  // It computes the angles for RoPE.
    {Job::kGemm, kInputNorm, kInput},
    {Job::kGemm, kInput, kInput},
    {Job::kGemm, kMixing, kOutput},
    {Job::kGemm, kGated, kOutput},
    {Job::kGemm, kOutput, kOutput},
    {Job::kGemm, kBlockNorm, kUp},
    {Job::kGemm, kUp, kUp},
    {Job::kGemm, kUp, kDown, true},  // The activation is fused into a GEMM.
    {Job::kGemm, kActivated, kDown},
    {Job::kGemm, kDown, kDown},
    {Job::kGemm, kMoe, kMoe},
    {Job::kMixer, kInput, kMixing},
    {Job::kMixer, kMixing, kMixing},
    {Job::kMixer, kGated, kMixing, true},
    {Job::kMixer, kOutput, kMixing, true},  // Sparse attention after its indexer.
    {Job::kMixer, kStart, kStart},          // It plans the attention of the pass that follows.
    {Job::kActivation, kMixing, kGated},    // A recurrence's gate.
    {Job::kActivation, kGated, kGated},
    {Job::kActivation, kUp, kActivated},
    {Job::kActivation, kActivated, kActivated},
    {Job::kActivation, kDown, kActivated, true},  // Experts that run one by one.
    {Job::kActivation, kMoe, kMoe},
    {Job::kExperts, kBlockNorm, kMoe},
    {Job::kExperts, kUp, kMoe},
    {Job::kExperts, kActivated, kMoe},
    {Job::kExperts, kDown, kMoe},
    {Job::kExperts, kMoe, kMoe},
};

// Returns the misfit of the best reading of the launches as layers (the Viterbi algorithm).
Misfit MisfitOf(const std::vector<Folded>& launches, const std::vector<Job>& jobs) {
  constexpr Misfit kUnreached{INT64_MAX / 2};
  std::array<Misfit, kPlaces> best;
  best.fill(kUnreached);
  best[kStart] = {};
  Job previous = Job::kGlue;
  bool after_gemm = false, after_unknown = false;
  for (const auto& [kernel, weight] : launches) {
    const Job job = jobs[kernel];
    // A split-K reduction directly follows its GEMM, and sampling cannot directly follow a norm.
    if (job == Job::kCompletesGemm && previous != Job::kGemm && previous != Job::kGlue && previous != job) {
      for (Misfit& misfit : best) misfit.faults += weight;
    }
    if (job == Job::kSampling) {
      best[kInputNorm].faults += weight;
      best[kStart] = std::min(best[kStart], best[kInput]);
    }
    previous = job;
    after_unknown |= job == Job::kUnknown;
    if (job == Job::kGlue || job == Job::kUnknown || job == Job::kSampling || job == Job::kCompletesGemm) continue;
    // At the price of a fault, the reading can resume at any place, or skip this launch.
    Misfit resumed = std::ranges::min(best);
    resumed.faults += weight;
    std::array<Misfit, kPlaces> next = best;
    for (Misfit& misfit : next) misfit.faults += weight;
    for (const Move& move : kMoves) {
      if (move.job != job) continue;
      Misfit misfit = std::min(best[move.from], resumed);
      // An unknown kernel between two GEMMs of a block is more likely its activation than not.
      const bool in_block = move.from == move.to && (move.to == kUp || move.to == kMoe);
      if (move.odd || (job == Job::kGemm && after_gemm && after_unknown && in_block)) misfit.oddities += weight;
      next[move.to] = std::min(next[move.to], misfit);
    }
    best = next;
    after_gemm = job == Job::kGemm;
    after_unknown = false;
  }
  return std::ranges::min(best);
}

class JobFinder {
 public:
  JobFinder(const std::vector<Row>& launches, const std::vector<KernelTraits>& traits)
      : traits_(traits), jobs_(traits.size(), Job::kGlue) {
    folded_.reserve(launches.size());
    for (const Row kernel : launches) folded_.push_back({kernel});
    // The first round folds layers, and the second folds the passes or groups of layers that are then alike.
    folded_ = FoldRepeats(FoldRepeats(folded_, traits.size()), traits.size());
    for (std::size_t at = 0; at < folded_.size(); ++at) {
      const auto [kernel, weight] = folded_[at];
      jobs_[kernel] = JobByName(traits[kernel]);
      uses_.try_emplace(kernel, Use{at}).first->second.launches += weight;
    }
    misfit_ = MisfitOf(folded_, jobs_);
  }

  std::vector<InferredJob> Infer() {
    const bool has_named_mixer = LaunchesOf(Job::kMixer) > 0;
    std::vector<InferredJob> inferred;
    while (std::ssize(inferred) < kMaxInferences && misfit_ != Misfit{}) {
      std::optional<InferredJob> repair = BestRepair(true);
      if (!repair) repair = BestRepair(false);
      if (!repair) break;
      inferred.push_back(*repair);
      jobs_[repair->kernel] = repair->job;
      uses_[repair->kernel].settled = true;
      misfit_ = MisfitOf(folded_, jobs_);
    }
    // If no name shows a mixer, this may not be a language model at all, so nearly every layer must be complete.
    const bool complete = misfit_.faults * 2 < LaunchesOf(Job::kMixer) && misfit_.oddities <= LaunchesOf(Job::kMixer) &&
                          LaunchesOf(Job::kActivation) + LaunchesOf(Job::kExperts) > 0;
    if (!has_named_mixer && !complete) inferred.clear();
    return inferred;
  }

 private:
  struct Use {
    std::size_t first = 0;
    std::int64_t launches = 0;
    bool settled = false;
  };

  std::int64_t LaunchesOf(Job job) const {
    std::int64_t launches = 0;
    for (const auto& [kernel, use] : uses_) launches += jobs_[kernel] == job ? use.launches : 0;
    return launches;
  }

  // An unknown kernel needs only to fill a gap in most of its places. A name gives way only if it causes most faults.
  bool Accepts(Row kernel, Job job, const Misfit& after) const {
    const std::int64_t launches = uses_.at(kernel).launches, repaired = misfit_.faults - after.faults;
    if (!traits_[kernel].unknown)
      return repaired >= kMinLaunchesToOverrule && repaired * kMaxFaultsPerLaunch >= launches &&
             after.faults * kFaultsPerRemainingFault <= misfit_.faults;
    if (job == Job::kGlue || (job == Job::kMixer && launches < 2)) return false;
    if (job != Job::kMixer && repaired > 0 && after.faults == 0 && after.oddities <= misfit_.oddities) return true;
    // A lone kernel after the block's only GEMM may be all of the experts rather than a second GEMM.
    if (job == Job::kGemm && (after.oddities - misfit_.oddities) * 2 > launches) return false;
    // A wrong GEMM or mixer would get a wrong floor, so an oddity is no reason for one, unless most GEMMs are missing.
    const bool cheap =
        job == Job::kActivation || job == Job::kNorm || (job == Job::kGemm && launches > LaunchesOf(job));
    const std::int64_t gain = repaired + (cheap ? std::max<std::int64_t>(0, misfit_.oddities - after.oddities) : 0);
    return repaired >= 0 && gain > 0 && gain * kMaxLaunchesPerRepair >= launches;
  }

  bool MayBeOverruled(const Use& use) const {
    return use.launches >= kMinLaunchesToOverrule && use.launches <= kMaxFaultsPerLaunch * misfit_.faults &&
           use.launches * kMaxFaultsPerLaunch >= misfit_.faults;
  }

  // Tries each job for each unknown kernel, or else for each named one.
  std::optional<InferredJob> BestRepair(bool among_unknown) {
    std::optional<InferredJob> best;
    std::tuple<Misfit, bool, std::size_t> best_rank;
    for (const auto& [kernel, use] : uses_) {
      if (use.settled || traits_[kernel].unknown != among_unknown || (!among_unknown && !MayBeOverruled(use))) continue;
      const Job named = jobs_[kernel];
      for (const Job job : {Job::kGlue, Job::kActivation, Job::kNorm, Job::kMixer, Job::kGemm}) {
        // Only the catalogue can say that a collective includes a norm.
        if (job == named || (job == Job::kNorm && traits_[kernel].collective)) continue;
        jobs_[kernel] = job;
        const Misfit after = MisfitOf(folded_, jobs_);
        jobs_[kernel] = named;
        if (!Accepts(kernel, job, after)) continue;
        // On a tie, the kernel whose name is at odds with its place wins over glue, and then the later kernel wins.
        const std::tuple rank(after, named == Job::kGlue, folded_.size() - use.first);
        const bool tied = best && after == std::get<Misfit>(best_rank);
        if (!best || rank < best_rank) {
          best = {kernel, job};
          best_rank = rank;
        }
        if (tied) best->ambiguous = true;
      }
    }
    return best;
  }

  const std::vector<KernelTraits>& traits_;
  std::vector<Job> jobs_;
  std::vector<Folded> folded_;
  std::map<Row, Use> uses_;
  Misfit misfit_;
};

}  // namespace

std::vector<InferredJob> InferJobs(const std::vector<Row>& launches, const std::vector<KernelTraits>& traits) {
  return JobFinder(launches, traits).Infer();
}

KernelTraits WithJob(const KernelTraits& named, Job job) {
  using enum catalog::Category;
  KernelTraits traits{.width = named.width};
  traits.mixer = job == Job::kMixer;
  traits.matmul = job == Job::kGemm;
  traits.norm = job == Job::kNorm;
  traits.feed_forward = job == Job::kActivation;
  traits.category = traits.mixer ? kAttention : traits.matmul ? kGemm : named.unknown ? kOther : kElementwise;
  return traits;
}

std::vector<KernelTraits> WithJobs(std::vector<KernelTraits> traits, const std::vector<InferredJob>& jobs) {
  for (const InferredJob& inferred : jobs) traits[inferred.kernel] = WithJob(traits[inferred.kernel], inferred.job);
  return traits;
}

}  // namespace stepscope::passes
