#include <fmt/core.h>

#include "base/core/text.h"
#include "serving/tune/report.h"
#include "serving/tune/suggestions.h"

namespace stepscope::tune {
namespace {

using enum render::CellKind;
using enum render::ColumnFlags;

std::string DescribeSymptoms(const engines::TuningRule& rule) {
  std::vector<std::string> texts;
  texts.reserve(rule.symptoms.size());
  for (const engines::Symptom each : rule.symptoms)
    texts.push_back(each == engines::Symptom::kAlways ? "always" : Describe(each));
  return Join(texts, ", or ");
}

const render::Columns<engines::TuningRule> kRuleColumns(
    "", {
            {"change", "Change", kProse, [](auto& rule) { return Describe(rule); }},
            {"symptoms", [](auto& rule) { return JsonArray(rule.symptoms, EnumName<engines::Symptom>); }},
            {"when", "Tried when", kProse, [](auto& rule) { return DescribeSymptoms(rule); }, kText},
        });

// Returns the rules that could suggest a change in this search.
std::vector<engines::TuningRule> ApplicableRules(const Plan& plan) {
  const server::LaunchCommand parsed(plan.command, plan.engine);
  std::vector<engines::TuningRule> rules = plan.engine->tuning.rules;
  std::erase_if(rules, [&](const engines::TuningRule& rule) {
    return !plan.trials.empty() || (rule.lossy && !plan.allow_lossy) || !rule.skip_reason.empty() ||
           (rule.remove && !parsed.Flag(server::NamesOfFlag(rule.flag, *plan.engine)));
  });
  return rules;
}

}  // namespace

Json CommonFields(const char* schema, const Plan& plan) {
  const Objective& objective = plan.objective;
  return {{"schema", schema},
          {"engine", OrNull(plan.engine->id)},
          {"objective", {{"field", objective.field()}, {"unit", objective.unit()}, {"text", objective.Describe()}}},
          {"workload", plan.load},
          {"budget_ns", plan.budget}};
}

Json ToJson(const Plan& plan) {
  const auto candidate = [](const Trial& trial) {
    return Json{{"flags", WordsOf(trial.change)}, {"command", trial.command}};
  };
  Json json = CommonFields("stepscope.tune_plan/1", plan);
  json.update({{"command", plan.command},
               {"searches_load", plan.searches_load},
               {"profiles", plan.profiles},
               {"questions", plan.questions},
               {"candidates", JsonArray(plan.trials, candidate)},
               {"moves", kRuleColumns.ToJson(ApplicableRules(plan))},
               {"warnings", stepscope::ToJson(plan.warnings)}});
  return json;
}

render::Document ToDocument(const Plan& plan) {
  const std::string accuracy = FormatCount(plan.questions, "question") + ", for the baseline and each possible winner";
  render::Document document = {render::Heading{1, "Stepscope tune: the plan"},
                               render::Facts{{{"Objective", plan.objective.Describe()},
                                              {"Workload", plan.load},
                                              {"Budget", FormatLongDuration(plan.budget)},
                                              {"Accuracy", plan.questions > 0 ? accuracy : "not checked"}}},
                               render::Heading{2, "Baseline"}, render::Code{server::ShellLine(plan.command)},
                               render::Heading{2, "Candidates"}};
  if (plan.trials.empty()) {
    document.emplace_back(render::Paragraph{
        fmt::format("The changes that the findings about the baseline's slow requests recommend are tried first.{}",
                    plan.profiles ? " The baseline is also profiled, and the changes for its steps are tried." : "")});
  }
  for (const Trial& trial : plan.trials) document.emplace_back(render::Code{server::ShellLine(trial.command)});
  if (const std::vector<engines::TuningRule> rules = ApplicableRules(plan); !rules.empty()) {
    document.emplace_back(kRuleColumns.ToTable(rules));
    document.emplace_back(
        render::Paragraph{"A search skips the changes that do not apply to your server, and keeps each scaled value "
                          "within the flag's limits."});
  }
  document.emplace_back(render::Paragraph{fmt::format(
      "Each candidate runs once. The best one is kept, and the others are tried on top of it. The winner is then "
      "confirmed against the baseline on at least {} pairs of fresh launches, or on {} if it is twice as good. Nothing "
      "was launched.",
      kMinPairs, kMinPairsForHugeGain)});
  return document;
}

}  // namespace stepscope::tune
