#include "report/sections/server_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "base/core/text.h"
#include "report/sections/head.h"
#include "report/sections/requests_report.h"
#include "report/sections/server_facts.h"
#include "report/sections/server_tables.h"

namespace stepscope::sections {
namespace {

constexpr std::size_t kSummariesListed = 12, kServersNamed = 4;

// Returns up to `limit` servers in their own order, or all of them if that is 0. Those with findings are chosen first.
std::vector<const servers::Analysis*> ChooseServers(const ServerAnalyses& analyses, std::size_t limit) {
  std::vector<const servers::Analysis*> chosen(analyses.size());
  std::ranges::transform(analyses, chosen.begin(), [](const servers::Analysis& analysis) { return &analysis; });
  if (limit == 0 || chosen.size() <= limit) return chosen;
  std::ranges::stable_sort(chosen, {}, [](const servers::Analysis* analysis) {
    const std::vector<findings::Finding>& found = analysis->findings;
    return std::pair(found.empty(), found.empty() ? findings::Severity::kNote : found.front().severity);
  });
  chosen.resize(limit);
  std::ranges::sort(chosen);
  return chosen;
}

void AppendLeftOut(render::Document& document, std::size_t count, std::string_view noun) {
  if (count > 0)
    AppendParagraph(document, "--min-share 0 shows " + FormatCount(static_cast<std::int64_t>(count), noun) + ".");
}

std::string SummaryAndVerdict(const servers::Analysis& analysis) {
  const std::string verdict = VerdictOf(analysis);
  return verdict.empty() ? analysis.summary : analysis.summary + " " + verdict;
}

std::string NameServers(const std::vector<std::string>& names) {
  if (names.size() > kServersNamed) return fmt::format("Server {} and {} others", names.front(), names.size() - 1);
  return (names.size() == 1 ? "Server " : "Servers ") + Join(names, ", ");
}

}  // namespace

bool HasSeveralServers(const triage::RunAnalysis& run, const ServerAnalyses& analyses) {
  std::set<std::string_view> names;
  for (const runs::Server& server : run.servers) names.insert(server.name);
  for (const servers::Analysis& analysis : analyses) names.insert(analysis.evidence.server.name);
  return names.size() > 1;
}

void AppendSummaries(render::Document& document, const triage::RunAnalysis& run, const ServerAnalyses& analyses,
                     bool all) {
  if (!HasSeveralServers(run, analyses)) return AppendParagraph(document, SummaryAndVerdict(analyses.front()));
  render::Facts summaries;
  for (const servers::Analysis* analysis : ChooseServers(analyses, all ? 0 : kSummariesListed))
    summaries.rows.emplace_back(analysis->evidence.server.name, SummaryAndVerdict(*analysis));
  const std::size_t left_out = analyses.size() - summaries.rows.size();
  document.emplace_back(std::move(summaries));
  AppendLeftOut(document, left_out, "more server");
}

std::string JoinSummaries(const triage::RunAnalysis& run, const ServerAnalyses& analyses) {
  const bool named = HasSeveralServers(run, analyses);
  std::vector<std::string> sentences(analyses.size());
  std::ranges::transform(analyses, sentences.begin(), [&](const servers::Analysis& analysis) {
    return (named ? analysis.evidence.server.name + ": " : "") + analysis.summary;
  });
  return Join(sentences, " ");
}

std::vector<findings::Note> ServerNotes(const triage::RunAnalysis& run, const ServerAnalyses& analyses) {
  std::vector<findings::Note> notes;
  std::vector<std::vector<std::string>> owners;  // The names of the servers that have each note.
  for (const servers::Analysis& analysis : analyses) {
    for (const findings::Note& note : analysis.notes) {
      const auto index = std::ranges::find(notes, note.text, &findings::Note::text) - notes.begin();
      if (index == std::ssize(notes)) {
        notes.push_back(note);
        owners.emplace_back();
      }
      owners[index].push_back(analysis.evidence.server.name);
    }
  }
  if (!HasSeveralServers(run, analyses)) return notes;
  for (std::size_t i = 0; i < notes.size(); ++i) notes[i].text.insert(0, NameServers(owners[i]) + ": ");
  return notes;
}

void AppendServerNotes(render::Document& document, const triage::RunAnalysis& run, const ServerAnalyses& analyses,
                       std::size_t limit) {
  std::vector<findings::Note> notes = ServerNotes(run, analyses);
  const std::size_t left_out = limit > 0 && notes.size() > limit ? notes.size() - limit : 0;
  notes.resize(notes.size() - left_out);
  AppendNotes(document, notes);
  AppendLeftOut(document, left_out, "more note");
}

void AppendServers(render::Document& document, const triage::RunAnalysis& run, const ServerAnalyses& analyses,
                   ServerDetail detail) {
  const bool named = HasSeveralServers(run, analyses);
  const std::vector<const servers::Analysis*> chosen = ChooseServers(analyses, detail.servers);
  for (const servers::Analysis* analysis : chosen) {
    const std::string& name = analysis->evidence.server.name;
    document.emplace_back(render::Heading{2, named ? "Server " + name : "Server"});
    document.emplace_back(EvidenceFacts(*analysis));
    const std::string suffix = named ? " on server " + name : "";
    AppendServerRequests(document, *analysis, suffix, detail.rows);
    AppendDecodeSteps(document, *analysis, suffix, detail.rows);
    AppendPhases(document, *analysis, suffix, detail.rows);
  }
  AppendLeftOut(document, analyses.size() - chosen.size(), "more server");
}

}  // namespace stepscope::sections
