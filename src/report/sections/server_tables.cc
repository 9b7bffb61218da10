#include "report/sections/server_tables.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>
#include <tuple>
#include <vector>

#include "base/core/text.h"
#include "diagnosis/rules/wording.h"
#include "report/sections/server_times.h"

namespace stepscope::sections {
namespace {

using rules::StepRow;

constexpr unsigned kIfKnown = kEverywhere | kUnlessEmpty;

Json RoundedCell(const std::optional<double>& value) { return value ? Json(std::llround(*value)) : Json(); }

double TokensPerStep(const servers::Analysis& analysis) {
  return analysis.total.accept_length.known() ? analysis.total.accept_length.mean() : 1;
}

Json DecodeRate(const StepRow& row, const servers::Analysis& analysis) {
  return row.step > 0 ? Json(Share(row.batch * kSecond, row.step) * TokensPerStep(analysis)) : Json();
}

const Columns<StepRow, servers::Analysis> kDecodeStepColumns(
    "server_decode",
    {{"batch", "Batch", kCount, [](auto& r) { return r.batch; }},
     {"step_ns", "Step", kTime, [](auto& r) { return r.step; }},
     {"p10_ns", "P10", kTime, [](auto& r) { return r.low; }},
     {"p90_ns", "P90", kTime, [](auto& r) { return r.high; }},
     {"samples", "Samples", kCount, [](auto& r) { return r.samples; }},
     {"context", "Context", kCount, [](auto& r) { return RoundedCell(r.context); }, kIfKnown},
     {"tokens_per_second", "Tokens/s", kRate, [](auto& r, auto& analysis) { return DecodeRate(r, analysis); }},
     {"bytes", [](auto& r) { return RoundedCell(r.bytes); }},
     {"floor_ns", "Floor", kTime, [](auto& r) { return r.floor; }, kIfKnown},
     {"floor_ratio", "Step/floor", kRatio, [](auto& r) { return r.floor > 0 ? Json(Share(r.step, *r.floor)) : Json(); },
      kIfKnown}});

const Columns<StretchFigures> kFigureColumns(
    "", {{"busy_ns", [](auto& r) { return r.busy; }},
         {"running", "Running", kRate, [](auto& r) { return r.running; }, kIfKnown},
         {"peak_running", [](auto& r) { return r.peak_running; }},
         {"waiting", "Waiting", kRate, [](auto& r) { return r.waiting; }, kIfKnown},
         {"peak_waiting", [](auto& r) { return r.peak_waiting; }},
         {"kv_usage", "KV cache", kShare, [](auto& r) { return r.kv_usage; }, kIfKnown},
         {"peak_kv_usage", [](auto& r) { return r.peak_kv_usage; }},
         {"hit_rate", "Hit rate", kShare, [](auto& r) { return r.hit_rate; }, kIfKnown},
         {"accept_length", [](auto& r) { return r.accept_length; }},
         {"computed_tokens", [](auto& r) { return r.computed_tokens; }},
         {"cached_tokens", [](auto& r) { return r.cached_tokens; }},
         {"output_tokens", [](auto& r) { return r.output_tokens; }},
         {"output_tokens_per_second", "Out tok/s", kRate, [](auto& r) { return r.output_rate; }, kIfKnown},
         {"preemptions", [](auto& r) { return r.preemptions; }},
         {"step_ns", "Step", kTime, [](auto& r) { return r.step; }, kIfKnown},
         {"requests", [](auto& r) { return r.requests; }},
         {"ttft_ns", "TTFT", kTime, [](auto& r) { return r.first_token; }, kIfKnown},
         {"queue_ns", [](auto& r) { return r.queue; }},
         {"prefill_ns", [](auto& r) { return r.prefill; }},
         {"itl_ns", [](auto& r) { return r.between_tokens; }}});

struct PhaseRow {
  const servers::Phase* phase = nullptr;
  std::string start;
  StretchFigures figures;

  Nanos length() const { return phase->stretch.end_ns - phase->stretch.start_ns; }
};

std::string NameLimits(const servers::Phase& phase) {
  if (phase.limits.empty()) return phase.stretch.busy > 0 ? "none" : "idle";
  std::vector<std::string> names(phase.limits.size());
  std::ranges::transform(phase.limits, names.begin(), [](findings::Kind kind) { return EnumName(kind); });
  return Join(names, ", ");
}

const Columns<PhaseRow> kPhaseColumns(
    "server_phases",
    {{"start_ns", [](auto& r) { return r.phase->stretch.start_ns; }},
     {"end_ns", [](auto& r) { return r.phase->stretch.end_ns; }},
     {"limit", [](auto& r) { return r.phase->limit(); }},
     {"limits", [](auto& r) { return JsonArray(r.phase->limits, [](auto kind) { return EnumName(kind); }); }},
     {"from", "From", kWord, [](auto& r) { return r.start; }, kShown},
     {"lasted", "Lasted", kDigits, [](auto& r) { return rules::FormatSeconds(Share(r.length(), kSecond)); }, kText},
     {"length_ns", "Lasted", kTime, [](auto& r) { return r.length(); }, kPage},
     {"name", "Limit", kProse, [](auto& r) { return NameLimits(*r.phase); }, kShown},
     {"busy", "Busy", kShare, [](auto& r) { return std::min(1.0, Share(*r.figures.busy, r.length())); }, kShown},
     {kFigureColumns, [](auto& r) { return &r.figures; }}});

std::vector<PhaseRow> PhaseRows(const servers::Analysis& analysis) {
  const ServerClock clock(analysis.evidence);
  std::vector<PhaseRow> rows(analysis.phases.size());
  std::ranges::transform(analysis.phases, rows.begin(), [&](const servers::Phase& phase) {
    return PhaseRow{&phase, clock.Format(phase.stretch.start_ns), FiguresOf(phase.stretch, true)};
  });
  return rows;
}

// Returns up to `limit` rows in their own order, or all of them if that is 0. The rows that weigh a twentieth of the
// whole are chosen first, then the heaviest of each group, so that rare kinds of row are seen too, and then the rest.
template <typename Row, typename Group, typename Weight>
std::vector<Row> ChooseRows(const std::vector<Row>& rows, std::size_t limit, Group group_of, Weight weight_of) {
  if (limit == 0 || rows.size() <= limit) return rows;
  std::map<std::int64_t, const Row*> heaviest;
  std::int64_t total = 0;
  for (const Row& row : rows) {
    total += weight_of(row);
    const Row*& best = heaviest[group_of(row)];
    if (best == nullptr || weight_of(row) > weight_of(*best)) best = &row;
  }
  std::vector<std::size_t> order(rows.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t i) {
    const Row& row = rows[i];
    return std::tuple(weight_of(row) >= total / 20, heaviest[group_of(row)] == &row, weight_of(row));
  });
  order.resize(limit);
  std::ranges::sort(order);
  std::vector<Row> chosen(limit);
  std::ranges::transform(order, chosen.begin(), [&](std::size_t i) { return rows[i]; });
  return chosen;
}

std::string DescribeChoice(std::size_t shown, std::size_t all, std::string_view rows) {
  return shown == all ? "" : fmt::format(" These are {} of {} {}; --min-share 0 lists all.", shown, all, rows);
}

}  // namespace

std::string DescribeDecodeSteps(const servers::Analysis& analysis) {
  std::string text = "Step is the median over the times with no prefill.";
  if (analysis.total.accept_length.known())
    text += fmt::format(" Tokens/s counts the mean of {:.2f} tokens that speculation gives a request in each step.",
                        TokensPerStep(analysis));
  if (const int ranks = analysis.evidence.server.limits.schedulers; ranks > 1)
    text += fmt::format(" Batch and tokens/s are for one of {} data-parallel ranks.", ranks);
  return text;
}

std::string DescribePhases(const servers::Analysis& analysis) {
  const bool is_moving_average = analysis.total.hit_rate.known() && !analysis.total.cached_tokens;
  return std::string("The figures are means over the busy time, in which there were requests.") +
         (is_moving_average ? " The hit rate is the engine's moving average at the phase's end." : "");
}

void AppendDecodeSteps(render::Document& document, const servers::Analysis& analysis, const std::string& suffix,
                       std::size_t limit) {
  if (analysis.decode.empty()) return;
  const auto doubling = [](const StepRow& row) { return std::bit_width(static_cast<std::uint64_t>(row.batch - 1)); };
  const auto rows = ChooseRows(analysis.decode, limit, doubling, [](const StepRow& row) { return row.samples; });
  document.emplace_back(render::Heading{2, "Decode steps" + suffix});
  document.emplace_back(kDecodeStepColumns.ToTable(rows, analysis));
  AppendParagraph(document,
                  DescribeDecodeSteps(analysis) + DescribeChoice(rows.size(), analysis.decode.size(), "batch sizes"));
}

void AppendPhases(render::Document& document, const servers::Analysis& analysis, const std::string& suffix,
                  std::size_t limit) {
  if (analysis.phases.empty() || analysis.total.busy == 0) return;
  const auto main_limit = [](const PhaseRow& row) {
    return row.phase->limit() ? static_cast<int>(*row.phase->limit()) : -1;
  };
  // A short phase with a limit says more than a longer one without.
  const auto weight = [](const PhaseRow& row) { return *row.figures.busy / (row.phase->limit() ? 1 : 10); };
  const auto rows = ChooseRows(PhaseRows(analysis), limit, main_limit, weight);
  document.emplace_back(render::Heading{2, "Phases" + suffix});
  document.emplace_back(kPhaseColumns.ToTable(rows));
  AppendParagraph(document, DescribePhases(analysis) + DescribeChoice(rows.size(), analysis.phases.size(), "phases"));
}

Json DecodeStepsJson(const servers::Analysis& analysis, JsonFor reader) {
  return kDecodeStepColumns.ToJson(analysis.decode, analysis, reader);
}

Json PhasesJson(const servers::Analysis& analysis, JsonFor reader) {
  return kPhaseColumns.ToJson(PhaseRows(analysis), {}, reader);
}

Json FiguresJson(const StretchFigures& figures) { return kFigureColumns.ToJson(figures); }

}  // namespace stepscope::sections
