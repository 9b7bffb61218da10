#include "report/sections/findings_report.h"

#include <fmt/core.h>

#include "diagnosis/findings/findings_list.h"
#include "report/sections/budget_report.h"

namespace stepscope::sections {
namespace {

constexpr std::size_t kFindingsListed = 6;

Json ChangeJson(const engines::Change& change) {
  if (change.empty()) return nullptr;
  return {{"flags", change.flags}, {"env", change.env}, {"remove", change.remove}};
}

const Columns<findings::Finding, triage::RunAnalysis> kFindingColumns(
    "", {
            {"title", [](auto& r) { return r.title; }},
            {"evidence", [](auto& r) { return r.evidence; }},
            {"action", [](auto& r) { return r.action; }},
            {"change", [](auto& r) { return ChangeJson(r.change); }},
            {"saving_ns", [](auto& r) { return r.saving; }},
            {"gain", [](auto& r) { return r.gain; }},
            {"unconfirmed", [](auto& r) { return r.unconfirmed; }},
            {"may_cost_accuracy", [](auto& r) { return r.may_cost_accuracy; }},
            {"drawn_from", [](auto& r) { return ToJson(r.drawn); }},
            {"kind", [](auto& r) { return r.kind; }},
            {"stage", [](auto& r) { return r.stage; }},
            {"server", [](auto& r, auto& run) { return run.ServerOf(r.trace).name; }},
            {"trace", [](auto& r) { return r.trace; }},
            {"kernels", [](auto& r) { return r.kernels; }},
            {"rows", [](auto& r) { return r.rows; }},
        });

}  // namespace

std::string DescribeWorkload(const triage::RunAnalysis& run) {
  using enum triage::TypicalRequestSource;
  if (run.servers.size() > 1) return "Each gain is a share of its own server's time, not of the whole deployment's.";
  if (!run.LoadOf(run.shown.front()).empty()) return "Each gain is a share of the time at its own load.";
  bool prompts = false, decodes = false;
  double covered = 0;
  for (const std::size_t trace : run.shown) {
    for (const steps::StageSummary& stage : run.traces[trace].second.steps.stages) {
      prompts |= HasPrompts(stage.stage);
      decodes |= stage.stage == timeline::Stage::kDecode;
      covered += stage.workload_share.value_or(0);
    }
  }
  constexpr double kWhole = 0.9999;
  if ((!prompts || !decodes) && covered > kWhole) {
    return prompts || decodes ? fmt::format("Gains are shares of the time in {} steps, the only stage in the trace.",
                                            prompts ? "prefill" : "decode")
                              : "Gains are shares of the recorded time.";
  }
  const auto& [source, input, output] = run.by_server[0].typical_request;
  return fmt::format("Gains are shares of the total time for requests of {} tokens in and {} out ({}).", input, output,
                     source == kDefault     ? "the default; set yours with --workload or --benchmark"
                     : source == kFlag      ? "from --workload"
                     : source == kBenchmark ? "from the benchmark"
                                            : "as the profile sent them; set others with --workload");
}

void AppendFindings(render::Document& document, const triage::RunAnalysis& run, bool all) {
  const auto has_gpu_work = [&](std::size_t trace) { return run.traces[trace].second.tables.events > 0; };
  if (run.findings.empty() && std::ranges::none_of(run.shown, has_gpu_work)) return;
  document.emplace_back(render::Heading{2, "What to fix first"});
  if (run.findings.empty())
    return AppendParagraph(
        document,
        "No finding: no idle gap, chain of kernels or imbalance that could be checked costs more than "
        "a few per cent of a step.");
  render::NumberedList list;
  for (const findings::Finding& finding : run.findings) {
    if (!all && list.items.size() == kFindingsListed) break;
    const bool stepless = !run.traces[finding.trace].second.steps.has_steps();
    const std::string gain =
        fmt::format(" (gain {}: up to {}{}{})", FormatShare(finding.gain), FormatDuration(finding.saving),
                    stepless ? "" : " per step", finding.may_cost_accuracy ? "; may cost accuracy" : "");
    list.items.push_back(findings::ListItem(finding, finding.saving > 0 ? gain : ""));
  }
  const std::size_t rest = run.findings.size() - list.items.size();
  document.emplace_back(std::move(list));
  AppendParagraph(document,
                  DescribeWorkload(run) + (rest == 0 ? "" : fmt::format(" --min-share 0 lists {} more.", rest)));
}

Json FindingsJson(const triage::RunAnalysis& run) { return kFindingColumns.ToJson(run.findings, run); }

}  // namespace stepscope::sections
