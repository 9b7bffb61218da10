#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "analysis/floors/evidence.h"

namespace stepscope::floors {
namespace {

using timeline::Stage;

// Only a GEMM with this share of its stage gives the token count. The LM head's GEMM can have a different number of
// rows, but it is then smaller than this.
constexpr double kMinLayerGemmShare = 0.05;
// A step that is shorter than this share of the time to the first token is a chunk of the prompt.
constexpr double kWholePromptShare = 0.7;

std::optional<double> AsFigure(std::optional<std::int64_t> count) {
  return count > 0 ? std::optional(static_cast<double>(*count)) : std::nullopt;
}

llm::Requests FromSums(double count, const engines::LengthSums& sums) {
  const auto q = static_cast<double>(sums.q), qq = static_cast<double>(sums.qq);
  if (q == 0) return {};
  return {std::max(1.0, count), q, static_cast<double>(sums.k), static_cast<double>(sums.qk) - qq + (qq + q) / 2};
}

std::optional<double> TokensOfShapes(const steps::StageSummary& stage, const roofline::Result& roofline) {
  std::set<std::int64_t> rows;
  for (const roofline::Entry& entry : roofline.entries) {
    const bool of_layers = entry.launches > stage.steps && entry.share_of_stage >= kMinLayerGemmShare;
    if (entry.stage == stage.stage && entry.kind == roofline::Kind::kGemm && entry.m && of_layers)
      rows.insert(*entry.m);
  }
  return rows.size() == 1 ? AsFigure(*rows.begin()) : std::nullopt;
}

std::string Counted(double count, const char* noun) { return FormatCount(std::llround(count), noun); }

SizedStep SizeFromMarker(const engines::Load& load) {
  SizedStep step{{AsFigure(load.batch), AsFigure(load.tokens)}, true, load.stage == Stage::kDecode};
  llm::StepSize& size = step.size;
  const engines::LengthSums decodes = load.decode_lengths.value_or(engines::LengthSums{});
  size.decodes = FromSums(step.is_decode && size.batch ? *size.batch : static_cast<double>(decodes.q), decodes);
  size.prompts =
      FromSums(size.batch.value_or(0) - size.decodes.count, load.prefill_lengths.value_or(engines::LengthSums{}));
  const double requests = size.prompts.count + size.decodes.count;
  size.batch = std::max(1.0, requests);
  size.tokens = size.prompts.tokens + size.decodes.tokens;
  step.text =
      fmt::format("{}, {}, a mean context of {:.0f} (from the step markers)", Counted(requests, "request"),
                  Counted(*size.tokens, "new token"), (size.prompts.lengths + size.decodes.lengths) / *size.batch);
  return step;
}

SizedStep SizeOfDecode(const steps::StageSummary& stage, const Evidence& evidence) {
  const engines::Load& load = stage.representative.load;
  const runs::Unprofiled* unprofiled = stage.unprofiled ? evidence.load : nullptr;
  SizedStep step{{AsFigure(load.batch ? load.batch : evidence.given.batch), AsFigure(load.tokens)}, false, true};
  llm::StepSize& size = step.size;
  // A client counts the requests of all replicas, so its batch applies only if there is one replica.
  const bool one_replica = !evidence.identity.coordinates.data || unprofiled == nullptr;
  if (!size.batch && unprofiled != nullptr && one_replica && unprofiled->batch >= 1)
    size.batch = std::floor(*unprofiled->batch);
  if (!size.batch) return step;
  size.tokens = size.tokens.value_or(*size.batch);
  step.text = Counted(*size.batch, "request");

  std::optional<double> context = AsFigure(evidence.given.context);
  step.has_exact_lengths = context.has_value();
  step.is_from_flags = context || (!load.batch && evidence.given.batch);
  if (!context && unprofiled != nullptr) context = unprofiled->min_context;
  if (!context) context = AsFigure(evidence.given.prompt);
  if (!context) return step;
  size.decodes = llm::Requests::Uniform(*size.batch, *size.tokens / *size.batch, *context);
  step.text += step.has_exact_lengths
                   ? fmt::format(", a context of {:.0f} (from --context)", *context)
                   : fmt::format(", a context of at least {:.0f} (from the load's lengths)", *context);
  return step;
}

SizedStep SizeOfPrompts(const steps::StageSummary& stage, const Evidence& evidence) {
  SizedStep step{{AsFigure(stage.representative.load.batch), AsFigure(stage.representative.load.tokens)}};
  llm::StepSize& size = step.size;
  if (!size.tokens) size.tokens = TokensOfShapes(stage, evidence.roofline);
  const runs::Unprofiled* load = evidence.load;
  if (!size.tokens && load != nullptr && load->batch == 1 && load->prefill &&
      stage.period >= Scaled(*load->prefill, kWholePromptShare)) {
    size = {1, load->prefill_tokens};
  }
  // The flags describe decode, unless this is the trace's only stage.
  if (evidence.steps.stages.size() == 1) {
    if (!size.batch) size.batch = AsFigure(evidence.given.batch);
    step.is_from_flags = !size.tokens && size.batch && evidence.given.context;
    if (step.is_from_flags) size.tokens = *size.batch * *AsFigure(evidence.given.context);
  }
  if (size.tokens) step.text = Counted(*size.tokens, "token");
  if (!size.tokens || !size.batch) return step;
  // Equal prompts with nothing cached need the least attention work, so the floor stays a lower bound.
  size.prompts = llm::Requests::Uniform(*size.batch, *size.tokens / *size.batch, 0);
  step.text += fmt::format(" of {}, assumed equal in length and not cached", Counted(*size.batch, "request"));
  return step;
}

}  // namespace

SizedStep FindStepSize(const steps::StageSummary& stage, const Evidence& evidence) {
  const engines::Load& load = stage.representative.load;
  if (load.decode_lengths || load.prefill_lengths) return SizeFromMarker(load);
  const bool prompts = HasPrompts(stage.stage) ||
                       (stage.stage == Stage::kOther &&
                        TokensOfShapes(stage, evidence.roofline) > AsFigure(evidence.given.batch).value_or(1));
  return prompts ? SizeOfPrompts(stage, evidence) : SizeOfDecode(stage, evidence);
}

}  // namespace stepscope::floors
