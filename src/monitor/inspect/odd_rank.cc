#include "monitor/inspect/processes.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <map>

#include "base/core/pattern.h"
#include "base/core/text.h"
#include "knowledge/engines/engine.h"
#include "knowledge/engines/frame_rules.h"

namespace stepscope::inspect {
namespace {

using Ranks = std::vector<const Process*>;

constexpr double kSpinningShare = 0.5, kAsleepShare = 0.1;
// The call that shows what a wait is for lies within this many frames of the top of the stack.
constexpr std::size_t kFramesOfWait = 4;
constexpr std::size_t kMaxNamed = 4;

// This matches titles such as "sglang::scheduler_DP0_TP1" and "VLLM::Worker_TP1".
const Pattern kTitle(R"(^(?P<kind>.*?)(?P<place>(?:_(?:ATTN_CP|MOE_DP|[DPTE]P|[DP]CP)\d+)+)$)");

// The rank comes from the title if that has a single number, and otherwise from the injected library.
std::string NameOf(const Process& process) {
  static const Pattern kOneNumber(R"(^_[DPT]P(?P<rank>\d+)(?:_EP\d+)?$)");
  const auto title = kTitle.Match(process.title);
  const auto number = title ? kOneNumber.Match(title->at("place")) : std::nullopt;
  const std::string rank = number                            ? number->at("rank")
                           : !title && process.gpu_rank >= 0 ? std::to_string(process.gpu_rank)
                                                             : "";
  return rank.empty() ? fmt::format("{} (pid {})", process.title, process.pid)
                      : fmt::format("Rank {} ({}, pid {})", rank, process.title, process.pid);
}

// Returns the largest group of processes that do the same job.
Ranks FindRanks(const std::vector<Process>& processes) {
  std::map<std::string, Ranks> kinds;
  for (const Process& process : processes) {
    const auto title = kTitle.Match(process.title);
    if (title || process.gpu_rank >= 0) kinds[title ? title->at("kind") : ""].push_back(&process);
  }
  // With data parallelism alone, vLLM has as many engine cores as workers. The workers sort later, so they win.
  Ranks largest;
  for (const auto& [kind, ranks] : kinds) largest = ranks.size() >= largest.size() ? ranks : largest;
  return largest;
}

std::string Innermost(const Process& process) { return process.stacks.empty() ? "" : process.stacks[0].frames[0]; }

// Returns the frame in which the process waits for other ranks, or "" if it does not.
std::string WaitFrame(const Process& process) {
  for (std::size_t i = 0; !process.stacks.empty() && i < std::min(kFramesOfWait, process.stacks[0].frames.size());
       ++i) {
    if (engines::Frames().stack_waits.FoundIn(process.stacks[0].frames[i])) return process.stacks[0].frames[i];
  }
  return "";
}

// Describes the ranks for which `differs` holds, provided that they are at most half of all ranks.
std::string DescribeMinority(const Ranks& ranks, const std::function<bool(const Process&)>& differs,
                             const std::function<std::string(const Process& odd, const Process& other)>& how) {
  Ranks odd, others;
  for (const Process* rank : ranks) (differs(*rank) ? odd : others).push_back(rank);
  std::vector<std::string> sentences;
  for (const Process* rank : odd) {
    if (odd.size() <= others.size() && sentences.size() < kMaxNamed)
      sentences.push_back(fmt::format("{} {}.", NameOf(*rank), how(*rank, *others[0])));
  }
  return Join(sentences, " ");
}

std::string CompareStacks(const Ranks& ranks) {
  if (std::ranges::any_of(ranks, [](const Process* rank) { return rank->stacks.empty(); })) return "";
  std::string named = DescribeMinority(
      ranks, [](const Process& rank) { return WaitFrame(rank).empty(); },
      [](const Process& odd, const Process& other) {
        return fmt::format("is {}in {}, while the others wait in {}", odd.cpu_share > kSpinningShare ? "spinning " : "",
                           Innermost(odd), WaitFrame(other));
      });
  std::map<std::string, std::size_t> places;
  for (const Process* rank : ranks) ++places[Innermost(*rank)];
  const auto commonest = *std::ranges::max_element(places, {}, [](const auto& entry) { return entry.second; });
  if (!named.empty() || 2 * commonest.second <= ranks.size()) return named;
  return DescribeMinority(
      ranks, [&](const Process& rank) { return Innermost(rank) != commonest.first; },
      [&](const Process& odd, const Process&) {
        return fmt::format("is in {}, while the others are in {}", Innermost(odd), commonest.first);
      });
}

std::string CompareStates(const Ranks& ranks) {
  std::string named = DescribeMinority(
      ranks, [](const Process& rank) { return rank.state == 'D'; },
      [](const Process& odd, const Process&) {
        return "is blocked in the kernel" + (odd.kernel_wait.empty() ? "" : ", in " + odd.kernel_wait);
      });
  // A rank can wait by spinning or by sleeping, so only a majority shows which is normal.
  const bool is_clear = ranks.size() > 2 && std::ranges::all_of(ranks, [](const Process* rank) {
                          return rank->cpu_share > kSpinningShare || rank->cpu_share < kAsleepShare;
                        });
  for (const bool spins : {true, false}) {
    if (!named.empty() || !is_clear) break;
    named = DescribeMinority(
        ranks, [&](const Process& rank) { return (rank.cpu_share > kSpinningShare) == spins; },
        [&](const Process&, const Process&) {
          return spins ? "is spinning, while the others sleep" : "sleeps, while the others spin";
        });
  }
  return named;
}

}  // namespace

std::string NameOddRank(const std::vector<Process>& processes) {
  const Ranks ranks = FindRanks(processes);
  std::vector<std::string> halted;
  for (const Process& process : processes) {
    const bool is_dead_rank = process.state == 'Z' && Contains(process.title, "::");
    if ((process.is_stopped() || is_dead_rank) && halted.size() < kMaxNamed)
      halted.push_back(fmt::format("{} is {}.", NameOf(process), DescribeState(process.state)));
  }
  if (!halted.empty() || ranks.size() < 2) return Join(halted, " ");
  for (const auto compare : {CompareStacks, CompareStates}) {
    if (std::string named = compare(ranks); !named.empty()) return named;
  }
  const std::string place = Innermost(*ranks[0]);
  const bool all_there =
      !place.empty() && std::ranges::all_of(ranks, [&](const Process* rank) { return Innermost(*rank) == place; });
  return all_there ? fmt::format("All {} ranks are in {}.", ranks.size(), place) : "No rank stands out.";
}

}  // namespace stepscope::inspect
