#include "diagnosis/servers/phases.h"

#include <algorithm>
#include <iterator>
#include <span>

#include "diagnosis/rules/limits.h"

namespace stepscope::servers {
namespace {

using findings::Kind, rules::QueueCause, rules::Stretch;
using Blocks = std::span<const Stretch>;

constexpr Nanos kHalfWindow = 15 * kSecond, kMaxGap = 30 * kSecond;

// If a block has several symptoms, it takes the one that comes first here.
enum class Symptom : std::uint8_t {
  kStall,
  kMemory,
  kLimit,
  kSlowSteps,
  kOtherQueue,
  kEagerSteps,
  kLongPrefill,
  kNone
};

Stretch Joined(Blocks blocks) {
  Stretch all;
  for (const Stretch& block : blocks) all.Append(block);
  return all;
}

Symptom SymptomOf(const Stretch& block, const Stretch& window, Symptom previous, const deployment::Server& server) {
  using enum Symptom;
  if (block.busy == 0) return kNone;

  // The block must show the symptom itself, so that an episode does not spread into its neighbours.
  const bool waits = block.queue.seconds > 0 || block.preemptions > 0;
  const QueueCause cause = waits ? rules::FindQueueCause(window, server) : QueueCause::kNoQueue;
  if (cause == QueueCause::kKvCache || rules::EvictsPrefixes(block)) return kMemory;
  if (cause == QueueCause::kRequestLimit) return kLimit;
  if (block.steps.slow > 0 && window.steps.worst.batch > 0) return kSlowSteps;
  // An unbroken queue keeps its cause through readings that show none.
  if (cause == QueueCause::kNotKnown && (previous == kMemory || previous == kLimit)) return previous;
  if (cause != QueueCause::kNoQueue) return kOtherQueue;
  if (block.eager > 0 && rules::MissesGraphs(window)) return kEagerSteps;
  return block.long_prefills.seconds > 0 ? kLongPrefill : kNone;
}

std::vector<Symptom> FindSymptoms(Blocks blocks, const deployment::Server& server) {
  std::vector<Symptom> symptoms;
  std::size_t first = 0, end = 0;
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    while (blocks[first].end_ns <= blocks[i].start_ns - kHalfWindow) ++first;
    while (end < blocks.size() && blocks[end].start_ns < blocks[i].end_ns + kHalfWindow) ++end;
    symptoms.push_back(SymptomOf(blocks[i], Joined(blocks.subspan(first, end - first)),
                                 i > 0 ? symptoms.back() : Symptom::kNone, server));
  }
  // A stall is known only once it has lasted long enough, so it is marked backwards from there.
  bool in_stall = false;
  for (std::size_t i = blocks.size(); i-- > 0;) {
    const Stretch& block = blocks[i];
    in_stall = rules::HasStalled(block) || (in_stall && block.ShareOfBusy(block.stalled + block.silent) >= 0.5);
    if (in_stall) symptoms[i] = Symptom::kStall;
  }
  return symptoms;
}

// Gives a symptom to the blocks between two that have it, if those are close and nothing worse lies between them.
void CloseGaps(Blocks blocks, std::vector<Symptom>& symptoms) {
  constexpr double kMinNormalSteps = 5;
  for (const Symptom symptom : {Symptom::kStall, Symptom::kMemory, Symptom::kLimit, Symptom::kSlowSteps,
                                Symptom::kOtherQueue, Symptom::kEagerSteps, Symptom::kLongPrefill}) {
    std::optional<std::size_t> last;
    Nanos episode_start = 0;
    double normal_steps = 0;
    for (std::size_t i = 0; i < blocks.size(); ++i) {
      // Steps at their earlier speed end a slowdown, however soon the next begins.
      normal_steps = symptoms[i] == symptom ? 0 : normal_steps + blocks[i].steps.compared - blocks[i].steps.slow;
      if (symptoms[i] < symptom || (symptom == Symptom::kSlowSteps && normal_steps >= kMinNormalSteps)) last.reset();
      if (symptoms[i] != symptom) continue;
      // A long episode survives a longer gap, except that separate bursts must not add up to an overload.
      const bool stretches = symptom != Symptom::kOtherQueue && symptom != Symptom::kStall;
      const Nanos so_far = last && stretches ? blocks[*last].end_ns - episode_start : 0;
      if (last && blocks[i].start_ns - blocks[*last].end_ns <= std::clamp(so_far / 2, kMaxGap, 4 * kMaxGap)) {
        std::fill(symptoms.begin() + std::ssize(blocks.first(*last)), symptoms.begin() + std::ssize(blocks.first(i)),
                  symptom);
      } else {
        episode_start = blocks[i].start_ns;
      }
      last = i;
    }
  }
}

std::vector<Kind> LimitsOf(Symptom symptom, const Stretch& episode, double shortest, const deployment::Server& server) {
  constexpr double kShortestSlowdown = 20;
  std::vector<Kind> limits;
  const auto add_if = [&](bool holds, Kind kind) {
    if (holds) limits.push_back(kind);
  };
  if (symptom == Symptom::kNone) return limits;
  if (symptom == Symptom::kStall) return {Kind::kStalled};
  // Steps that became slower explain a queue, and so come before it.
  add_if(rules::HasSlowedDown(episode) && episode.busy >= kShortestSlowdown, Kind::kSlowdown);
  const bool is_queue = symptom == Symptom::kMemory || symptom == Symptom::kLimit || symptom == Symptom::kOtherQueue;
  if (is_queue && (episode.busy >= shortest || episode.preemptions > 0))
    std::ranges::copy(rules::FindCapacityLimits(episode, server), std::back_inserter(limits));
  // Prompts that are computed twice, or that pile up, are long because of another limit.
  add_if(symptom != Symptom::kMemory && limits.empty() && rules::HasLongPrefills(episode), Kind::kLongPrefill);
  add_if(rules::MissesGraphs(episode) && episode.busy >= shortest, Kind::kGraphsMissed);
  return limits;
}

void AddPhase(const Phase& phase, std::vector<Phase>& phases) {
  if (phases.empty() || phases.back().limits != phase.limits) return phases.push_back(phase);
  phases.back().stretch.Append(phase.stretch);
}

}  // namespace

Phases FindPhases(const rules::Timeline& timeline, const deployment::Server& server, bool profiled) {
  const Blocks blocks = timeline.blocks();
  std::vector<Symptom> symptoms = FindSymptoms(blocks, server);
  CloseGaps(blocks, symptoms);
  // In a long run, a limit that lasts a few seconds is no phase. In a few pasted lines, it may be all that there is.
  Phases result{.shortest = std::min(5.0, timeline.Total().busy / 50)};
  std::vector<Phase>& phases = result.phases;

  for (std::size_t first = 0, end = 0; first < blocks.size(); first = end) {
    const auto continues = [&] { return blocks[end].start_ns - blocks[end - 1].end_ns <= 4 * kMaxGap; };
    for (++end; end < blocks.size() && symptoms[end] == symptoms[first] && continues();) ++end;
    Phase phase{Joined(blocks.subspan(first, end - first))};
    phase.limits = LimitsOf(symptoms[first], phase.stretch, result.shortest, server);
    if (profiled)
      std::erase_if(phase.limits, [](Kind kind) { return kind != Kind::kRequestLimit && kind != Kind::kKvCapacity; });
    // A queue that ends before the evidence does has drained.
    const bool awaits_prefill = rules::FindQueueCause(phase.stretch, server) == QueueCause::kPrefill;
    if (awaits_prefill && end < blocks.size()) std::erase(phase.limits, Kind::kQueueing);
    const double left = end < blocks.size() ? 0 : phase.stretch.waiting.last();
    if (symptoms[first] == Symptom::kOtherQueue && awaits_prefill && phase.limits.empty() && !profiled &&
        phase.stretch.busy >= result.shortest && left >= phase.stretch.waiting.max() / 2)
      phase.limits = {Kind::kQueueing};
    const bool leads_to_limit = end < blocks.size() && symptoms[end] < Symptom::kOtherQueue;
    if (symptoms[first] == Symptom::kOtherQueue && phase.limits.empty() && !leads_to_limit && left == 0)
      result.bursts.Add(phase.stretch.queue.seconds);
    if (!phases.empty() && phase.stretch.start_ns > phases.back().stretch.end_ns) {
      const Stretch idle{.start_ns = phases.back().stretch.end_ns, .end_ns = phase.stretch.start_ns, .samples = 1};
      if (idle.end_ns - idle.start_ns > kMaxGap || phase.limits.empty()) {
        AddPhase({idle}, phases);
      } else {
        phases.back().stretch.end_ns = idle.end_ns;
      }
    }
    AddPhase(phase, phases);
  }
  return result;
}

std::vector<Phase> WithoutShortPhases(const Phases& found) {
  std::vector<Phase> phases;
  for (Phase phase : found.phases) {
    if (!phases.empty() && phase.stretch.length() < found.shortest) phase.limits = phases.back().limits;
    AddPhase(phase, phases);
  }
  return phases;
}

}  // namespace stepscope::servers
