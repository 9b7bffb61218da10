#include "diagnosis/server_diff/comparison.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/core/text.h"
#include "diagnosis/server_diff/pairing.h"
#include "diagnosis/server_diff/side_by_side.h"

namespace stepscope::server_diff {
namespace {

using deployment::ServerRole;
using servers::Analysis;

const deployment::Server& ServerOf(const Analysis& analysis) { return analysis.evidence.server; }

bool HasOnlyMetrics(const Analysis& analysis) {
  return std::ranges::all_of(analysis.evidence.sources, [](const servers::Source& source) {
    return source.kind == servers::Source::Kind::kMetrics;
  });
}

// Returns why the steps say nothing about the server, or an empty string if they do.
std::string ExplainNoVerdict(const Sides<const Analysis*>& pair, const DecodeChange& decode) {
  const deployment::Server &before = ServerOf(*pair[0]), &after = ServerOf(*pair[1]);
  if (after.role == ServerRole::kRouter) return "a router runs none";
  if (after.role == ServerRole::kPrefill) return "a prefill worker runs none";
  if (HasOnlyMetrics(*pair[0]) || HasOnlyMetrics(*pair[1])) return "saved metrics do not give them by batch size";
  if (HaveDifferentModels(before, after))
    return fmt::format("the model is {} before, and {} after", before.model, after.model);
  if (decode.overall) return "";
  if (std::ranges::min(decode.samples) > 0) return "no batch size occurs on both sides with a similar context";
  const char* lack = decode.samples[0] > 0   ? "the log after has no"
                     : decode.samples[1] > 0 ? "the log before has no"
                                             : "neither log has a";
  return fmt::format("{} stretch of decoding at a steady batch size", lack);
}

void MarkInconclusive(DecodeChange& decode) {
  for (std::vector<StepChange>* rows : {&decode.batches, &decode.ranges}) {
    for (StepChange& row : *rows) row.verdict = results::Verdict::kInconclusive;
  }
  if (decode.overall) decode.overall->verdict = results::Verdict::kInconclusive;
}

class ServerComparer {
 public:
  ServerComparer(const Sides<std::vector<Run>>& runs, std::optional<double> fail_above)
      : runs_(runs), fail_above_(fail_above) {}

  Comparison Build() && {
    for (const int side : {0, 1}) CollectRepeats(side);
    const std::vector<Analysis>&before = runs_[0].front().servers, &after = runs_[1].front().servers;
    const std::vector<const Analysis*> partners = PairServers(before, after);
    for (std::size_t i = 0; i < after.size(); ++i) {
      if (partners[i] != nullptr) {
        ComparePair({partners[i], &after[i]});
      } else {
        gate_input_.omissions.push_back(fmt::format("Only the run after has the server {}.", ServerOf(after[i]).name));
      }
    }
    for (const Analysis& server : before) {
      if (std::ranges::count(partners, &server) == 0) ReportLostServer(server);
    }
    CheckCrashes();
    if (std::ranges::all_of(before, HasOnlyMetrics) && std::ranges::all_of(after, HasOnlyMetrics)) {
      notes_.push_back(fmt::format(
          "Each page's counters cover all the time since its server started. To read two pages of one server as the "
          "interval between them, run `stepscope triage {} {}`.",
          ShellQuote(result_.sides[0].path), ShellQuote(result_.sides[1].path)));
    }
    if (runs_[0].size() + runs_[1].size() == 2 && has_verdict_) {
      notes_.emplace_back(
          "With one run per side, the noise does not cover the variation between launches. To measure that, add runs "
          "with --before and --after.");
    }
    for (const auto* texts : {&gate_input_.failures, &gate_input_.blockers, &gate_input_.omissions, &notes_})
      result_.caveats.insert(result_.caveats.end(), texts->begin(), texts->end());
    if (fail_above_) result_.gate = results::EvaluateGate(gate_input_, *fail_above_);
    return std::move(result_);
  }

 private:
  void CollectRepeats(int side) {
    const Run& first = runs_[side].front();
    Comparison::Side& summary = result_.sides[side] = {.path = first.path, .runs = 1};
    for (const Analysis& server : first.servers) {
      repeats_[&server] = {&server};
      summary.synthetic |= server.evidence.synthetic;
    }
    for (auto run = runs_[side].begin() + 1; run != runs_[side].end(); ++run) {
      const std::vector<const Analysis*> partners = PairServers(first.servers, run->servers);
      bool is_used = false;
      for (std::size_t i = 0; i < partners.size(); ++i) {
        const deployment::Server& server = ServerOf(run->servers[i]);
        if (partners[i] != nullptr && IsRepeat(ServerOf(*partners[i]), server)) {
          repeats_[partners[i]].push_back(&run->servers[i]);
          is_used = true;
        } else {
          gate_input_.omissions.push_back(
              fmt::format("The steps of {} in {} were ignored, because no server in {} has its version and settings.",
                          server.name, run->path, first.path));
        }
      }
      summary.runs += is_used ? 1 : 0;
    }
  }

  // A log that was cut may lack its version and settings.
  static bool IsRepeat(const deployment::Server& a, const deployment::Server& b) {
    if (!a.version.empty() && !b.version.empty() && a.version != b.version) return false;
    return !HaveDifferentModels(a, b) && (a.settings.values.empty() || b.settings.values.empty() ||
                                          results::CompareLaunches(a.settings.values, b.settings.values).empty());
  }

  void ComparePair(const Sides<const Analysis*>& pair) {
    ServerChange& change = result_.servers.emplace_back(ListSideBySide(*pair[0], *pair[1]));
    const deployment::Server& server = change.servers[1];
    const std::string where = runs_[1].front().servers.size() > 1 ? " on " + server.name : "";
    const bool decodes = server.role != ServerRole::kRouter && server.role != ServerRole::kPrefill;
    if (decodes) change.decode = CompareDecode({repeats_.at(pair[0]), repeats_.at(pair[1])});
    change.why_not = ExplainNoVerdict(pair, change.decode);
    if (change.why_not.empty()) {
      has_verdict_ = true;
      AddDecodeChecks(change.decode, where, fail_above_, gate_input_);
    } else {
      MarkInconclusive(change.decode);
      // Among several servers, one that was idle on both sides is no reason to doubt the others.
      const bool is_required = where.empty() || std::ranges::max(change.decode.samples) > 0;
      (is_required ? gate_input_.blockers : gate_input_.omissions)
          .push_back(fmt::format("Decode steps{} were not compared: {}.", where, change.why_not));
    }
    std::vector<std::string> appeared;
    for (const auto& [status, finding] : change.findings) {
      if (status == FindingStatus::kAppeared && finding.kind != findings::Kind::kCrash)
        appeared.emplace_back(EnumName(finding.kind));
    }
    if (fail_above_ && !appeared.empty()) {
      gate_input_.omissions.push_back(
          fmt::format("The gate does not check the findings that appeared{}: {}.", where, Join(appeared, ", ")));
    }
  }

  // Fewer replicas are no loss, but a worker whose role has vanished is.
  void ReportLostServer(const Analysis& lost) {
    const bool is_replaced = std::ranges::any_of(result_.servers, [&](const ServerChange& change) {
      return !HaveDifferentModels(change.servers[0], ServerOf(lost)) && change.decode.overall;
    });
    (lost.decode.empty() || is_replaced ? gate_input_.omissions : gate_input_.blockers)
        .push_back(fmt::format("Only the run before has the server {}.", ServerOf(lost).name));
  }

  // A crash fails the gate unless the change cannot be its cause, because the runs before had as many with that error.
  void CheckCrashes() {
    std::map<std::string, Sides<int>> counts;  // By the error's message.
    for (const int side : {0, 1}) {
      for (const Run& run : runs_[side]) {
        for (const Analysis& server : run.servers) {
          for (const servers::Crash& crash : server.evidence.crashes) ++counts[crash.cause.message][side];
        }
      }
    }
    for (const Run& run : runs_[1]) {
      for (const Analysis& server : run.servers) {
        const std::vector<servers::Crash>& crashes = server.evidence.crashes;
        if (crashes.empty()) continue;
        result_.crashed.push_back(ServerOf(server).name);
        const auto fresh = std::ranges::find_if(crashes, [&](const servers::Crash& crash) {
          return counts[crash.cause.message][1] > counts[crash.cause.message][0];
        });
        const bool is_new = fresh != crashes.end();
        (is_new ? gate_input_.failures : gate_input_.omissions)
            .push_back(fmt::format("The server {} crashed {}, with \"{}\".", ServerOf(server).name,
                                   is_new ? "in the run after" : "in both runs",
                                   Shorten((is_new ? *fresh : crashes.back()).cause.message, kMaxErrorWidth)));
      }
    }
  }

  static constexpr std::size_t kMaxErrorWidth = 160;

  const Sides<std::vector<Run>>& runs_;
  std::optional<double> fail_above_;
  std::map<const Analysis*, Repeats> repeats_;  // For each server of the two first runs.
  Comparison result_;
  results::GateInput gate_input_;
  std::vector<std::string> notes_;  // These appear in the report but do not affect the gate.
  bool has_verdict_ = false;
};

}  // namespace

Comparison Compare(const Sides<std::vector<Run>>& runs, std::optional<double> fail_above) {
  return ServerComparer(runs, fail_above).Build();
}

}  // namespace stepscope::server_diff
