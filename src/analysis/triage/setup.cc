#include "analysis/triage/setup.h"

#include <fmt/core.h>

#include "analysis/triage/run_analysis.h"
#include "base/core/text.h"
#include "knowledge/engines/setup_traits.h"
#include "trace/timeline/named_spans.h"

namespace stepscope::triage {
namespace {

using engines::RemedyKind;
using timeline::Replay;
using Settings = std::vector<Setting>;

constexpr std::size_t kMaxEvidenceWidth = 100;
// A fused kernel that runs less often than this per step is not part of the layers.
constexpr std::int64_t kMinFusedInStep = 2;

std::string NameOf(RemedyKind kind) { return std::string(EnumName(kind)); }

std::vector<const engines::SettingRule*> RulesFor(const engines::Engine* engine, std::string_view vendor) {
  std::vector<const engines::SettingRule*> rules;
  for (const auto* traits :
       {&(engine != nullptr ? *engine : engines::UnknownEngine()).setup, &engines::CommonSetup()}) {
    for (const engines::SettingRule& rule : traits->settings) {
      if (rule.vendor.empty() || rule.vendor == vendor) rules.push_back(&rule);
    }
  }
  return rules;
}

// Adds the fusions that the engine can turn on, and that the trace shows as fused or as not fused.
void AddFusions(const RankAnalysis& rank, bool fused, Settings& settings) {
  for (const kernels::StageTables& stage : rank.tables.stages) {
    for (const kernels::FusionRow& row : stage.fusion) {
      const std::string name = catalog::FusionSetting(row.family);
      if (row.fused != fused || row.occurrences < kMinFusedInStep * std::max<std::int64_t>(1, stage.steps)) continue;
      const auto switches = [&](const catalog::Provider& provider) {
        const bool of_engine = rank.engine == nullptr ? fused : provider.engine == rank.engine->id;
        return provider.setting == name && of_engine &&
               (provider.vendor.empty() || rank.vendor.empty() || provider.vendor == rank.vendor);
      };
      if (std::ranges::none_of(row.providers, switches)) continue;
      settings.push_back(
          {name, fused, fmt::format("{} runs {}", DescribeStep(rank, stage.stage), kernels::DescribeChain(row, 4))});
    }
  }
}

Settings ProvenByTrace(const RankAnalysis& rank) {
  Settings settings = rank.setup.settings;
  AddFusions(rank, true, settings);
  for (const steps::StageSummary& stage : rank.steps.stages) {
    if (!rank.idle.has_launches) break;
    const std::string step = DescribeStep(rank, stage.stage);
    if (FindStage(rank.lateness, stage.stage)->compiled) {
      settings.insert(settings.begin(),
                      {NameOf(RemedyKind::kCompilation), true, step + " runs in a Torch-Compiled Region"});
    }
    // Graphs are in use, but it is not known for how much of the model.
    if (stage.replay == Replay::kEager && stage.launches_graphs) continue;
    const char* how = stage.replay == Replay::kWhole    ? " is replayed as one graph"
                      : stage.replay == Replay::kPieces ? " is replayed in pieces"
                                                        : " is launched kernel by kernel";
    const std::string name =
        stage.stage == timeline::Stage::kOther
            ? "graphs"
            : NameOf(HasPrompts(stage.stage) ? RemedyKind::kPrefillGraphs : RemedyKind::kDecodeGraphs);
    settings.push_back({name, stage.replay != Replay::kEager, step + how});
  }
  return settings;
}

Settings SuggestedByTrace(const RankAnalysis& rank) {
  Settings settings;
  AddFusions(rank, false, settings);
  for (const steps::Lateness& late : rank.lateness) {
    const bool known_engine = rank.engine != nullptr;
    const bool decodes =
        late.stage == timeline::Stage::kDecode || (late.stage == timeline::Stage::kOther && known_engine);
    if (!decodes || late.launches_ahead == late.awaits_results) continue;
    settings.push_back({NameOf(RemedyKind::kOverlapScheduling), late.launches_ahead,
                        late.launches_ahead ? "each step is launched before the previous one has ended"
                                            : "the host waits for each step's end before it launches the next"});
  }
  const auto eager = [](const steps::StageSummary& stage) { return stage.replay == Replay::kEager; };
  if (rank.idle.has_stacks && rank.idle.has_launches && std::ranges::all_of(rank.steps.stages, eager)) {
    settings.push_back({NameOf(RemedyKind::kCompilation), false, "the layers run in no compiled region"});
  }
  return settings;
}

Settings StatedByServer(const RankAnalysis& rank, const runs::Server& server) {
  Settings settings;
  for (const engines::SettingRule* rule : RulesFor(rank.engine, rank.vendor)) {
    for (const bool on : {false, true}) {
      for (const auto& [key, value] : server.settings.values) {
        const std::string argument = fmt::format("{}={}", key, value);
        if ((on ? rule->on_arguments : rule->off_arguments).FoundIn(argument))
          settings.push_back({rule->name, on, fmt::format("{} has {}", server.settings_file, argument)});
      }
    }
  }
  return settings;
}

// Returns the trace and those with the same rank's other stages. Another trace of the same stage is a separate
// recording, which may have other settings.
std::vector<std::size_t> WithOtherStages(const RunAnalysis& run, std::size_t trace) {
  const auto& [identity, rank] = run.traces[trace];
  std::vector<std::size_t> traces = {trace};
  for (const std::size_t other : run.ServerAnalysisOf(trace).traces) {
    const auto& [other_identity, other_rank] = run.traces[other];
    const auto shared = [&stages = other_rank.steps.stages](const steps::StageSummary& stage) {
      return FindStage(stages, stage.stage) != nullptr;
    };
    if (other != trace && other_identity.rank == identity.rank && other_rank.engine == rank.engine &&
        std::ranges::none_of(rank.steps.stages, shared)) {
      traces.push_back(other);
    }
  }
  return traces;
}

void AdviseRows(RankAnalysis& rank, std::string_view model) {
  catalog::AdviceContext situation{rank.engine != nullptr ? std::string_view(rank.engine->id) : "", rank.vendor, model,
                                   rank.compute};
  for (const Setting& setting : rank.setup.settings) situation.settings[setting.name] = setting.on;
  for (kernels::StageTables& stage : rank.tables.stages) {
    const steps::StageSummary* summary = FindStage(rank.steps.stages, stage.stage);
    situation.tokens = summary != nullptr ? summary->tokens : std::nullopt;
    situation.large_batch = false;
    for (kernels::OverlapRow& row : stage.overlap) {
      if (!row.providers.empty()) row.advice = Advise(row.providers, situation);
    }
    for (kernels::FusionRow& row : stage.fusion) {
      situation.large_batch = row.large_batch;
      row.advice =
          row.fused ? catalog::Advice{.text = "Already fused."}
          : row.family.empty()
              ? catalog::Advice{.text = "No fused kernel is known for this chain, so one would have to be written."}
              : Advise(row.providers, situation);
    }
  }
}

}  // namespace

void Setup::Add(Setting setting) {
  if (std::ranges::count(settings, setting.name, &Setting::name) == 0) settings.push_back(std::move(setting));
}

bool Setup::Is(std::string_view name, bool on) const {
  return std::ranges::any_of(settings,
                             [&](const Setting& setting) { return setting.name == name && setting.on == on; });
}

Setup ReadSetup(const timeline::Timeline& timeline) {
  Setup setup;
  for (const bool on : {true, false}) {
    for (const engines::SettingRule* rule : RulesFor(timeline.engine, timeline.trace->metadata.vendor)) {
      const std::string_view name = timeline::FindName(*timeline.trace, on ? rule->on : rule->off);
      if (!name.empty())
        setup.Add({rule->name, on, "the trace has " + Shorten(ValidUtf8(timeline::Location(name)), kMaxEvidenceWidth)});
    }
  }
  return setup;
}

void CompleteSetups(RunAnalysis& run) {
  std::vector<Setup> setups(run.traces.size());
  std::vector<std::string> models(run.traces.size());
  for (std::size_t trace = 0; trace < run.traces.size(); ++trace) {
    const std::vector<std::size_t> sources = WithOtherStages(run, trace);
    Setup& setup = setups[trace];
    for (const std::size_t source : sources) {
      for (Setting& setting : ProvenByTrace(run.traces[source].second)) setup.Add(std::move(setting));
      if (models[trace].empty()) models[trace] = run.traces[source].second.tables.architecture;
    }
    Setup asked;
    for (Setting& setting : StatedByServer(run.traces[trace].second, run.ServerOf(trace)))
      asked.Add(std::move(setting));
    for (const Setting& setting : asked.settings) {
      setup.Add(setting);
      if (setting.on) setup.requested.insert(setting.name);
    }
    for (const std::size_t source : sources) {
      for (Setting& setting : SuggestedByTrace(run.traces[source].second)) setup.Add(std::move(setting));
    }
  }
  for (std::size_t trace = 0; trace < run.traces.size(); ++trace) {
    run.traces[trace].second.setup = std::move(setups[trace]);
    AdviseRows(run.traces[trace].second, models[trace]);
  }
}

}  // namespace stepscope::triage
