#include "report/html/page.h"

#include <openssl/evp.h>

#include <algorithm>
#include <numeric>

#include "base/core/json.h"
#include "base/core/resources.h"
#include "base/core/sha256.h"
#include "base/core/text.h"
#include "base/core/version.h"
#include "knowledge/engines/engine.h"
#include "report/html/server_views.h"
#include "report/sections/budget_report.h"
#include "report/sections/findings_report.h"
#include "report/sections/head.h"

namespace stepscope::html {
namespace {

// These are in bytes. Together with the page's own source, they keep the file under 10 MB.
constexpr std::size_t kDataBudget = 9'300'000;
constexpr std::size_t kTablesBudget = 2'500'000;
constexpr std::size_t kServersBudget = 2'000'000;
constexpr std::size_t kRanksBudget = 1'000'000;
constexpr std::size_t kRequestsBesideTraces = 2'000'000;
constexpr std::size_t kMaxStringLength = 2000;
constexpr std::size_t kMinRows = 8;

void CutLists(Json& json, std::size_t limit) {
  if (json.is_string() && json.get_ref<std::string&>().size() > kMaxStringLength)
    json = Shorten(ValidUtf8(json.get_ref<std::string&>()), kMaxStringLength);
  if (!json.is_structured()) return;
  std::vector<std::pair<std::string, std::size_t>> cuts;
  for (auto item = json.begin(); item != json.end(); ++item) {
    // Its writer kept it within its room, and it cannot be read once it is cut.
    if (json.is_object() && item.key() == "request_rows") continue;
    // These lists are short, and the rest of the data refers to them, so they are never cut.
    const bool listed = json.is_object() && item.key() != "traces" && item.key() != "ranks" && item.key() != "runs" &&
                        item.key() != "budget";
    if (listed && item->is_array() && item->size() > limit) {
      cuts.emplace_back(item.key() + "_left_out", item->size() - limit);
      item->erase(item->begin() + static_cast<std::ptrdiff_t>(limit), item->end());
    }
    CutLists(*item, limit);
  }
  for (const auto& [key, count] : cuts) json[key] = json.value(key, std::size_t{0}) + count;
}

// Cuts long lists and strings until the text has at most `bytes`, or the lists are down to a few rows. If it cuts a
// list "rows", it adds the count "rows_left_out". Returns the size of the text.
std::size_t ShrinkToFit(Json& json, std::size_t bytes) {
  for (std::size_t limit = 1 << 14;; limit /= 2) {
    CutLists(json, limit);
    const std::size_t size = EmbeddedJson(json).size();
    if (size <= bytes || limit <= kMinRows) return size;
  }
}

std::vector<PageTrace> PageTraces(const triage::RunAnalysis& run, const std::vector<Detail>& details) {
  std::vector<PageTrace> traces(run.traces.size());
  for (std::size_t i = 0; i < traces.size(); ++i) {
    const runs::Identity& identity = run.traces[i].first;
    traces[i] = {
        .detail = &details[i], .server = identity.server, .rank = identity.rank, .recording = identity.recording};
    const ranks::TraceSteps* compared = run.RankStepsOf(i);
    if (compared == nullptr) continue;
    traces[i].clock_offset = compared->clock_offset;
    traces[i].clock_reference = compared->clock_reference;
    const std::optional<ranks::Straggler>& straggler = run.ServerAnalysisOf(i).ranks->straggler;
    traces[i].is_straggler = straggler && straggler->rank == identity.rank;
  }
  for (const std::size_t i : run.shown) traces[i].shown = true;
  return traces;
}

// Moves each trace's triage and explain results into its entry, while there is room. The shown ranks go first, then
// the stragglers. Returns the traces that were included.
std::vector<std::size_t> AddTables(Json& triage, Json& explain, const std::vector<PageTrace>& traces, Json& entries) {
  std::vector<std::size_t> order(traces.size());
  std::iota(order.begin(), order.end(), 0);
  const auto place = [&](std::size_t i) { return traces[i].shown ? 0 : traces[i].is_straggler ? 1 : 2; };
  std::ranges::stable_sort(order, {}, place);
  const auto shown = std::ranges::count_if(traces, &PageTrace::shown);
  std::vector<std::size_t> included;
  std::size_t used = 0;
  for (const std::size_t i : order) {
    Json& entry = entries[i] = {{"server", traces[i].server}, {"rank", traces[i].rank}, {"shown", traces[i].shown}};
    if (used > kTablesBudget) continue;
    Json tables = {{"triage", std::move(triage[i])}, {"explain", std::move(explain[i])}};
    used += ShrinkToFit(tables, kTablesBudget / std::max<std::size_t>(shown, 1));
    if (used > kTablesBudget && !included.empty()) continue;
    entry.update(tables);
    included.push_back(i);
  }
  return included;
}

std::string JoinWebFiles(std::string_view suffix) {
  std::string text;
  for (const Resource& file : FindResources("web/", suffix)) text += file.content;
  return text;
}

// Returns the hash by which the Content-Security-Policy allows exactly this script or style.
std::string PolicyHash(std::string_view text) {
  const std::string digest = Sha256(text);
  unsigned char base64[2 * EVP_MAX_MD_SIZE];
  const int length =
      EVP_EncodeBlock(base64, reinterpret_cast<const unsigned char*>(digest.data()), static_cast<int>(digest.size()));
  return "'sha256-" + std::string(base64, base64 + length) + "'";
}

}  // namespace

// Only "<" can end a script element or open a comment in it, and JSON has that character only inside strings.
std::string EmbeddedJson(const Json& json) { return Replaced(DumpJson(json, -1), "<", "\\u003c"); }

Json TriagePage(const triage::RunAnalysis& run, const sections::ServerAnalyses& analyses,
                const std::vector<Detail>& details, sections::TriageOptions triage_options,
                sections::ExplainOptions explain_options, double min_share) {
  triage_options.min_share = explain_options.min_share = 0;
  Json triage = sections::TriageJson(run, analyses, triage_options, sections::JsonFor::kPage);
  Json page = {{"schema", "stepscope.page/1"}, {"min_share", min_share}};
  for (const char* key : {"warnings", "notes", "model", "shown_rank", "missing_ranks", "findings"})
    page[key] = std::move(triage[key]);
  ShrinkToFit(triage["servers"], kServersBudget);
  page["server_views"] = ServerViews(analyses, triage["servers"]);
  page["names_servers"] = sections::HasSeveralServers(run, analyses);
  const std::size_t free_bytes = kDataBudget - std::min(EmbeddedJson(page).size(), kDataBudget);
  AddRequestViews(analyses, run.traces.empty() ? free_bytes : std::min(free_bytes, kRequestsBesideTraces),
                  page["server_views"]);
  if (run.traces.empty()) return page;

  Json explain = sections::ExplainJson(run, explain_options, sections::JsonFor::kPage);
  const std::vector<PageTrace> traces = PageTraces(run, details);
  page["workload"] = sections::DescribeWorkload(run);
  ShrinkToFit(page["servers"] = std::move(explain["servers"]), kRanksBudget);
  if (explain.contains("ranks")) ShrinkToFit(page["ranks"] = std::move(explain["ranks"]), kRanksBudget);
  const auto included = AddTables(triage["traces"], explain["traces"], traces, page["traces"]);
  const std::size_t room = kDataBudget - std::min(EmbeddedJson(page).size(), kDataBudget);
  page["detail"] = DetailJson(traces, ChooseViews(traces), included, room);
  for (const auto& [name, value] : sections::HeadFacts(run).rows) {
    page["head"][name] = Shorten(ValidUtf8(value), kMaxStringLength);
  }
  return page;
}

std::string ToHtml(Json data) {
  if (!data.contains("detail")) ShrinkToFit(data, kDataBudget);
  data["version"] = Version();
  data["columns"] = render::AnyColumns::DescribeForPage();
  data["part_titles"] = sections::kBudgetPartTitles;
  for (const engines::Engine& engine : engines::AllEngines()) data["engine_names"][engine.id] = engine.name;
  const std::string script = "'use strict';\n" + JoinWebFiles(".js");
  const std::string style = JoinWebFiles(".css");
  const std::pair<std::string_view, std::string> slots[] = {{"{{style-hash}}", PolicyHash(style)},
                                                            {"{{script-hash}}", PolicyHash(script)},
                                                            {"{{style}}", style},
                                                            {"{{data}}", EmbeddedJson(data)},
                                                            {"{{script}}", script}};
  // The slots are filled in one pass and in order, so that inserted text is never searched for a slot.
  std::string_view rest = ResourceContent("web/page.html");
  std::string html;
  for (const auto& [slot, text] : slots) {
    const std::size_t at = rest.find(slot);
    html.append(rest.substr(0, at)).append(text);
    rest = rest.substr(at).substr(slot.size());
  }
  return html.append(rest);
}

}  // namespace stepscope::html
