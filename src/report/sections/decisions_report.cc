#include <algorithm>
#include <iterator>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/core/text.h"
#include "report/sections/explain_sections.h"

namespace stepscope::sections {
namespace {

using timeline::Decision;

// Returns the decisions about one topic, or with an empty one, those that have no table of their own.
std::vector<Decision> DecisionsAbout(const std::vector<Decision>& decisions, std::string_view topic) {
  std::vector<Decision> chosen;
  std::ranges::copy_if(decisions, std::back_inserter(chosen), [&](const Decision& decision) {
    return topic.empty() ? decision.topic != "role" && decision.topic != "finding" : decision.topic == topic;
  });
  return chosen;
}

void AppendDecisionTable(render::Document& document, const std::vector<Decision>& decisions, std::string heading,
                         render::Column subject, std::string outcome) {
  if (decisions.empty()) return;
  render::Table table{
      {std::move(subject), {std::move(outcome), render::Column::kProse}, {"Why", render::Column::kProse}}};
  for (const Decision& decision : decisions)
    table.rows.push_back({decision.subject, decision.outcome, decision.reason});
  document.emplace_back(render::Heading{3, std::move(heading)});
  document.emplace_back(std::move(table));
}

}  // namespace

void AppendDecisions(render::Document& document, const std::vector<Decision>& decisions) {
  std::vector<Decision> structure = DecisionsAbout(decisions, "");
  for (Decision& decision : structure) {
    if (!decision.subject.empty()) decision.outcome = decision.subject + ": " + decision.outcome;
    decision.subject = Replaced(decision.topic, "_", "-");
  }
  AppendDecisionTable(document, structure, "How the structure was inferred", {"Topic"}, "Outcome");
  AppendDecisionTable(document, DecisionsAbout(decisions, "role"), "How each kernel got its role",
                      {"Kernel", render::Column::kName}, "Role");
  AppendDecisionTable(document, DecisionsAbout(decisions, "finding"), "Findings that were rejected",
                      {"Finding", render::Column::kProse}, "Outcome");
}

Json DecisionsJson(const std::vector<Decision>& decisions) {
  return JsonArray(decisions, [](const Decision& decision) {
    return Json{{"topic", decision.topic},
                {"subject", decision.subject.empty() ? Json() : Json(decision.subject)},
                {"outcome", decision.outcome},
                {"reason", decision.reason}};
  });
}

}  // namespace stepscope::sections
