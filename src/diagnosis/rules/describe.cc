#include "diagnosis/rules/describe.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <stdexcept>

#include "diagnosis/rules/describe_capacity.h"
#include "diagnosis/rules/limits.h"
#include "diagnosis/rules/remedies.h"
#include "diagnosis/rules/wording.h"

namespace stepscope::rules {
namespace {

using deployment::Server, engines::Need, findings::Finding, findings::Kind;

void DescribeLongPrefill(const Stretch& stretch, const Server& server, Finding& finding) {
  const Events& prefills = stretch.long_prefills;
  finding.title = "Long prompts hold up other requests";
  finding.trade_off = true;
  if (prefills.count > 0) {
    finding.evidence = fmt::format(
        "{} kept other requests from decoding or starting, for at least {} in all and {} on end.",
        Count(prefills.count, "long prefill"), FormatSeconds(prefills.seconds), FormatSeconds(prefills.longest));
    if (stretch.longest_prompt > 0)
      finding.evidence += fmt::format(" The largest had {}.", Count(stretch.longest_prompt, "token"));
  } else {
    finding.evidence = fmt::format("{:.0f} of {} took more than a second.", stretch.prefill_time.slow_count,
                                   Count(stretch.prefill_time.count, "prefill"));
    if (stretch.between_tokens.slow_count > 0)
      finding.evidence +=
          fmt::format(" Replies stopped for more than a second {}.", FormatTimes(stretch.between_tokens.slow_count));
    if (const double share = UnexplainedFirstTokenSeconds(stretch) / std::max(1e-9, stretch.first_token.seconds);
        share >= 0.1) {
      finding.evidence += fmt::format(
          " {} of all TTFT was neither queue time nor the request's own prefill, which is how a wait behind another "
          "prefill shows.",
          Percent(share));
    }
  }
  // A chunk should be well below both the present one and the prompts that did the harm.
  double tokens = server.limits.prefill_tokens > 0 ? static_cast<double>(*server.limits.prefill_tokens) : 8192;
  if (server.limits.context > 0) tokens = std::min(tokens, static_cast<double>(*server.limits.context));
  if (stretch.longest_prompt > 0) {
    tokens = std::min(tokens, stretch.longest_prompt);
  } else if (stretch.prefill_time.seconds > 0 && stretch.input_tokens > 0) {
    const double computed = *stretch.input_tokens - stretch.cached_tokens.value_or(0);
    tokens = std::min(tokens, 4 * computed / stretch.prefill_time.seconds);  // A chunk then takes at most a second.
  }
  const auto chunk = std::bit_floor(static_cast<std::uint64_t>(std::max(128.0, tokens / 4)));
  const bool needs_more_than_chunks = stretch.delays_first_tokens && server.engine != nullptr &&
                                      server.engine->remedies.options.contains(Need::kEarlierFirstTokens);
  SetRemedies({needs_more_than_chunks ? Need::kEarlierFirstTokens : Need::kShorterPrefills},
              FlagValue(static_cast<double>(chunk), server), stretch, server, finding);
  // A step must have room for a chunk, as much again, and a token for each running request.
  FillIn("{budget}", std::max(2 * static_cast<std::int64_t>(chunk), server.limits.max_running.value_or(0)), finding);
  if (!needs_more_than_chunks || !finding.change.flags.empty())
    finding.action += " Smaller chunks make the long prompts themselves slower.";
}

void DescribeSlowdown(const Stretch& stretch, const Server&, Finding& finding) {
  const StepTotals::Example& worst = stretch.steps.worst;
  finding.title = "Decode steps became slower at the same load";
  finding.evidence =
      fmt::format("At batch {}, a step took {}, where at most {} was enough earlier for that batch and context.",
                  worst.batch, FormatDuration(worst.step), FormatDuration(worst.earlier));
  finding.action =
      "The figures do not show why. Look for a throttled GPU, another job on the same GPUs or cores, or a rank that "
      "lags: `stepscope run` watches for all three, and `stepscope profile --url URL --profile-workload none` records "
      "the "
      "slow steps.";
}

void DescribeStall(const Stretch& stretch, const Server&, Finding& finding) {
  const bool is_proven = ProvesStall(stretch);
  if (is_proven) finding.severity = findings::Severity::kError;
  finding.title = is_proven ? "The server stopped making progress" : "The log fell silent while requests were running";
  finding.evidence = fmt::format(
      is_proven ? fmt::runtime("No token was produced for up to {}, with up to {} in flight.")
                : fmt::runtime("It has no load line for up to {}, with up to {} in flight. The log cannot tell a hung "
                               "engine from a blocked front end or lost lines."),
      FormatSeconds(stretch.longest_stall), Count(stretch.running.max() + stretch.waiting.max(), "request"));
  if (is_proven && stretch.running.max() == 0) finding.evidence += " None of them ran. " + DescribeNoAdmission();
  finding.action =
      "Launch the server with `stepscope run`, which tells a hang from a long step and saves every process's stack "
      "when it happens.";
}

void DescribeGraphs(const Stretch& stretch, const Server& server, Finding& finding) {
  const auto largest =
      static_cast<std::int64_t>(std::ceil(stretch.eager_batch.max() * (1 + stretch.draft_length.max())));
  const std::optional<std::int64_t>& captured = server.limits.max_graph_batch;
  const bool are_off = captured == 0 || server.settings.Setting("graphs_off") == "true";
  const bool smaller_ran = stretch.graphed_batch > 0 && stretch.graphed_batch < stretch.eager_batch.max();
  finding.title = "Decode steps run outside CUDA graphs";
  finding.evidence = fmt::format("They did so at batches of up to {:.0f}, so the CPU launches each kernel by itself.",
                                 stretch.eager_batch.max());
  if (are_off) {
    finding.evidence += " Graphs are turned off.";
  } else if (captured && largest > *captured) {
    finding.evidence += fmt::format(" The largest graph is for {}.", *captured);
  } else if (!captured && smaller_ran) {
    finding.evidence += fmt::format(" Batches of up to {:.0f} ran in graphs.", stretch.graphed_batch);
  } else if (!captured && !HasKnownSettings(server)) {
    finding.evidence += " The settings are not known, so graphs are either off or captured only for smaller batches.";
  } else if (captured) {
    finding.evidence +=
        fmt::format(" Graphs were captured for up to {}, so the batch's size is not the reason.", *captured);
    finding.action =
        "Check whether the requests use a feature that the engine cannot run in a graph. `stepscope profile` measures "
        "what it costs.";
    return;
  }
  const bool is_too_large = !are_off && (captured || smaller_ran || HasKnownSettings(server));
  SetRemedy(is_too_large ? engines::RemedyKind::kLargerDecodeGraphs : engines::RemedyKind::kDecodeGraphs, largest,
            server, finding);
}

void DescribeSpeculation(const Stretch& stretch, const Server& server, Finding& finding) {
  const double length = stretch.accept_length.mean();
  const bool is_useless = length < kMinUsefulAcceptLength;
  finding.title =
      is_useless ? "Speculative decoding accepts too little to pay for itself" : "Most drafted tokens are rejected";
  finding.trade_off = true;
  finding.evidence = fmt::format("A request gained {:.2f} tokens in each step, against 1 without speculation.", length);
  if (stretch.draft_length.known())
    finding.evidence += fmt::format(" {:.0f} were drafted.", stretch.draft_length.mean());
  SetRemedies({is_useless ? Need::kNoSpeculation : Need::kShorterDraft}, std::llround(std::ceil(length)), stretch,
              server, finding);
  finding.action += " The draft's own cost is not known, so compare the two with `stepscope bench`.";
}

void DescribeHostPause(const Stretch& stretch, const Server& server, Finding& finding) {
  const bool is_collector = stretch.collections.seconds >= stretch.compilations.seconds;
  const Events& pauses = is_collector ? stretch.collections : stretch.compilations;
  finding.title = is_collector ? "Garbage collection stops the server" : "Late compilation stops the server";
  finding.evidence = fmt::format("It did so {}, for {} in all and up to {} at a time.", FormatTimes(pauses.count),
                                 FormatSeconds(pauses.seconds), FormatSeconds(pauses.longest));
  if (is_collector) return SetRemedies({Need::kLessCollection}, 0, stretch, server, finding);
  finding.action =
      "Warm the server up with requests of every size before it takes traffic, and keep the compiler's cache between "
      "starts.";
}

}  // namespace

Finding DescribeLimit(Kind kind, const Stretch& stretch, const Server& server) {
  using Describe = void (*)(const Stretch&, const Server&, Finding&);
  constexpr std::pair<Kind, Describe> kDescriptions[] = {
      {Kind::kRequestLimit, DescribeRequestLimit}, {Kind::kKvCapacity, DescribeKvCapacity},
      {Kind::kCacheEviction, DescribeEviction},    {Kind::kOverload, DescribeOverload},
      {Kind::kQueueing, DescribeQueueing},         {Kind::kLongPrefill, DescribeLongPrefill},
      {Kind::kSlowdown, DescribeSlowdown},         {Kind::kStalled, DescribeStall},
      {Kind::kGraphsMissed, DescribeGraphs},       {Kind::kSpeculation, DescribeSpeculation},
      {Kind::kHostPause, DescribeHostPause}};
  const auto* found = std::ranges::find(kDescriptions, kind, &std::pair<Kind, Describe>::first);
  if (found == std::end(kDescriptions)) throw std::logic_error(fmt::format("{} is not a limit", EnumName(kind)));
  Finding finding{.kind = kind, .severity = findings::Severity::kWarning};
  found->second(stretch, server, finding);
  return finding;
}

}  // namespace stepscope::rules
