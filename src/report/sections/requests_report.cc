#include "report/sections/requests_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "diagnosis/latency/report.h"

namespace stepscope::sections {
namespace {

struct RequestRunRow {
  std::string name;
  const latency::Analysis* run = nullptr;
};

const Columns<RequestRunRow> kRequestRunColumns(
    "", {
            {"name", "Run", kName, [](auto& r) { return r.name; }},
            {"count", "Requests", kCount, [](auto& r) { return r.run->count; }},
            {"p99_ttft_ns", "p99 TTFT", kTime, [](auto& r) { return r.run->tail.ttft; }},
            {"p99_longest_gap_ns", "p99 worst gap", kTime, [](auto& r) { return r.run->tail.longest_gap; }},
            {"limit", "Limit", kWord,
             [](auto& r) { return r.run->findings.empty() ? Json() : Json(EnumName(r.run->findings[0].kind)); }},
            {"verdict", [](auto& r) { return OrNull(r.run->verdict); }},
        });

std::vector<RequestRunRow> RequestRunRows(const servers::Analysis& analysis) {
  std::vector<RequestRunRow> rows(analysis.runs.size());
  for (std::size_t i = 0; i < rows.size(); ++i) rows[i] = {analysis.evidence.runs[i].name, &analysis.runs[i]};
  return rows;
}

std::string ShownRunName(const servers::Evidence& evidence) {
  return evidence.runs.empty() ? "" : evidence.runs[evidence.shown_run].name;
}

}  // namespace

std::string VerdictOf(const servers::Analysis& analysis) {
  const std::string &verdict = analysis.requests.verdict, run = ShownRunName(analysis.evidence);
  return verdict.empty() || run.empty() ? verdict : fmt::format("In {}: {}", run, verdict);
}

void AppendServerRequests(render::Document& document, const servers::Analysis& analysis, const std::string& suffix,
                          std::size_t rows) {
  const std::string run = ShownRunName(analysis.evidence);
  if (!analysis.runs.empty()) {
    document.emplace_back(render::Heading{2, "Runs" + suffix});
    document.emplace_back(kRequestRunColumns.ToTable(RequestRunRows(analysis)));
  }
  latency::AppendRequests(document, analysis.requests, rows == 0 ? analysis.requests.slowest.size() : rows,
                          (run.empty() ? "" : " of " + run) + suffix);
}

Json ServerRequestsJson(const servers::Analysis& analysis, JsonFor reader) {
  if (analysis.requests.count == 0) return nullptr;
  Json json = latency::RequestsJson(analysis.requests, reader);
  json.update({{"server", analysis.evidence.server.name},
               {"run", OrNull(ShownRunName(analysis.evidence))},
               {"runs", kRequestRunColumns.ToJson(RequestRunRows(analysis))}});
  return json;
}

Json MainRequestsJson(const ServerAnalyses& analyses, JsonFor reader) {
  const auto main = std::ranges::max_element(analyses, {}, [](const servers::Analysis& analysis) {
    return std::pair(analysis.requests.count > 0,
                     analysis.findings.empty() ? std::nullopt : analysis.findings[0].requests);
  });
  return main == analyses.end() ? Json() : ServerRequestsJson(*main, reader);
}

}  // namespace stepscope::sections
