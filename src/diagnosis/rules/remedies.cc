#include "diagnosis/rules/remedies.h"

#include <cmath>
#include <string>
#include <vector>

#include "base/core/numbers.h"
#include "base/core/text.h"

namespace stepscope::rules {
namespace {

using engines::RemedyOption;

std::vector<const RemedyOption*> OptionsThatApply(const engines::Engine& engine, engines::Need need,
                                                  const Stretch& stretch, const deployment::Server& server) {
  std::vector<const RemedyOption*> options;
  const auto found = engine.remedies.options.find(need);
  if (found == engine.remedies.options.end()) return options;
  for (const RemedyOption& option : found->second) {
    if (server.on_cpu ? option.needs_gpu : option.needs_cpu) continue;
    if (option.offloads && stretch.external_hit_rate.known()) continue;
    if (server.settings.Matches(option.unless)) continue;
    if (option.only_if.empty() || server.settings.Matches(option.only_if)) options.push_back(&option);
  }
  return options;
}

}  // namespace

void FillIn(std::string_view placeholder, std::int64_t value, findings::Finding& finding) {
  finding.action = Replaced(finding.action, placeholder, std::to_string(value));
  for (std::string& word : finding.change.flags) word = Replaced(word, placeholder, std::to_string(value));
}

std::int64_t FlagValue(double each, const deployment::Server& server) {
  const bool is_shared = server.settings.Setting("dp_inside_tp") == "true" ||
                         ParseNumber<int>(server.settings.Setting("attention_dp")) > 1;
  return std::llround(each) * (is_shared ? server.limits.schedulers : 1);
}

void SetRemedies(std::initializer_list<engines::Need> needs, std::int64_t size, const Stretch& stretch,
                 const deployment::Server& server, findings::Finding& finding) {
  std::vector<std::string> sentences;
  bool may_be_set = false;
  for (const engines::Need need : needs) {
    std::vector<const RemedyOption*> options;
    if (server.engine != nullptr) options = OptionsThatApply(*server.engine, need, stretch, server);
    if (options.empty()) options = OptionsThatApply(engines::UnknownEngine(), need, stretch, server);
    if (!sentences.empty() && !options.empty()) options.resize(1);
    for (const RemedyOption* option : options) {
      if (sentences.empty()) {
        finding.change = option->change;
        finding.may_cost_accuracy = option->may_cost_accuracy;
      }
      sentences.push_back(option->text);
      may_be_set |= !option->unless.empty() && !HasKnownSettings(server);
    }
  }
  if (may_be_set)
    sentences.emplace_back("The server's settings are not known, so some of this may be in place already.");
  finding.action = Join(sentences, " ");
  FillIn("{size}", size, finding);
}

void SetRemedy(engines::RemedyKind kind, std::int64_t size, const deployment::Server& server,
               findings::Finding& finding) {
  const engines::Remedy& remedy = *engines::FindRemedy(server.engine, kind);
  finding.action = remedy.text;
  finding.change = remedy.change;
  FillIn("{size}", size, finding);
}

}  // namespace stepscope::rules
