#include "serving/accuracy/evaluation_report.h"

#include <fmt/core.h>

#include "base/core/units.h"

namespace stepscope::accuracy {
namespace {

std::string QuestionCount(const EvaluationResult& result) {
  return FormatCount(std::ssize(result.answers),
                     result.dataset == ProblemSet::kGsm8k ? "GSM8K question" : "generated question");
}

}  // namespace

Json ToJson(const EvaluationResult& result) {
  const auto answer_json = [](const EvaluationResult::Answer& answer) {
    return Json{{"question", answer.question},
                {"expected", answer.expected},
                {"given", OrNull(answer.given)},
                {"correct", answer.IsCorrect()},
                {"reply", answer.reply}};
  };
  return {{"schema", "stepscope.accuracy/1"},
          {"warnings", stepscope::ToJson(result.warnings)},
          {"dataset", EnumName(result.dataset)},
          {"accuracy", result.Accuracy()},
          {"invalid", result.InvalidShare()},
          {"questions", result.answers.size()},
          {"shots", result.shots},
          {"min_accuracy", OrNull(result.min_accuracy)},
          {"passed", result.Passed()},
          {"latency_ns", static_cast<Nanos>(result.latency_s * 1e9)},
          {"output_throughput", OrNull(result.output_throughput)},
          {"answers", JsonArray(result.answers, answer_json)}};
}

render::Document ToDocument(const EvaluationResult& result) {
  // The last four lines match the output of SGLang's script, for tools that parse it.
  render::Document document = {
      render::Heading{1, fmt::format("{}, {}{}", QuestionCount(result), FormatCount(result.shots, "shot"),
                                     result.dataset == ProblemSet::kGsm8k ? "" : " (not GSM8K)")},
      render::Paragraph{fmt::format("Accuracy: {:.3f}", result.Accuracy())},
      render::Paragraph{fmt::format("Invalid: {:.3f}", result.InvalidShare())},
      render::Paragraph{fmt::format("Latency: {:.3f} s", result.latency_s)}};
  if (result.output_throughput) {
    document.emplace_back(
        render::Paragraph{fmt::format("Output throughput: {:.3f} token/s", *result.output_throughput)});
  }
  return document;
}

std::string Describe(const EvaluationResult& result) {
  return fmt::format("accuracy {:.3f} on {}", result.Accuracy(), QuestionCount(result));
}

}  // namespace stepscope::accuracy
