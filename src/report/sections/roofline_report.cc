#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/core/text.h"
#include "report/sections/explain_sections.h"

namespace stepscope::sections {
namespace {

// Rows refer to notes by number, because many rows share one.
using RooflineNotes = std::vector<std::string>;

std::string RooflineSubject(const roofline::Entry& entry) {
  // Under torch.compile the only module is the whole model.
  const bool by_operator = entry.module.empty() || entry.module.ends_with("CausalLM");
  return by_operator ? entry.op : std::string(timeline::ModuleTail(entry.module));
}

std::string DescribeRoof(const roofline::Entry& entry, const RooflineNotes& notes) {
  std::string roof = "not known";
  if (entry.share_of_roof && entry.bound)
    roof = fmt::format("{} {}", FormatShare(*entry.share_of_roof), EnumName(*entry.bound));
  if (!entry.note.empty()) roof += fmt::format(" ({})", std::ranges::find(notes, entry.note) - notes.begin() + 1);
  return roof;
}

const Columns<roofline::Entry, RooflineNotes> kRooflineColumns(
    "roofline",
    {
        {"subject", "Module or operator", kName, [](auto& r) { return RooflineSubject(r); }, kShown},
        {"operator", [](auto& r) { return r.op; }},
        {"module", [](auto& r) { return OrNull(r.module); }},
        {"m", [](auto& r) { return r.m; }},
        {"n", [](auto& r) { return r.n; }},
        {"k", [](auto& r) { return r.k; }},
        {"launches", "Calls", kCount, [](auto& r) { return r.launches; }},
        {"total_ns", [](auto& r) { return r.total; }},
        {"tflops", "TFLOP/s", kRate, [](auto& r) { return r.tflops; }},
        {"tb_per_s", "TB/s", kRate, [](auto& r) { return r.tb_per_s; }},
        {"share_of_roof", "Share of roof", kShare, [](auto& r) { return r.share_of_roof; }, kJson | kPage},
        {"roof", "Share of roof", kWord, [](auto& r, auto& notes) { return DescribeRoof(r, notes); }, kText},
        {"stage", [](auto& r) { return r.stage; }},
        {"kind", [](auto& r) { return r.kind; }},
        {"kernel", [](auto& r) { return r.kernel; }},
        {"batch", [](auto& r) { return r.batch; }},
        {"shape", "Shape (m x n x k)", kProse, [](auto& r) { return r.shape; }, kEverywhere, "subject"},
        {"data_type", "Type", kWord, [](auto& r) { return OrNull(r.data_type); }, kEverywhere, "shape"},
        {"bound", "Bound", kWord, [](auto& r) { return r.bound; }, kJson | kPage},
        {"flops_per_byte", [](auto& r) { return r.intensity; }},
        {"step_ns", "Per step", kTime, [](auto& r) { return r.per_step; }, kEverywhere, "launches"},
        {"above_roof_step_ns", [](auto& r) { return r.above_roof; }},
        {"share", [](auto& r) { return r.share_of_stage; }},
        {"note", "Note", kProse, [](auto& r) { return OrNull(r.note); }, kJson | kPage},
    });

std::string PeakRates(const catalog::Gpu& gpu, const std::vector<roofline::Entry>& entries) {
  std::vector<std::string> rates{fmt::format("{:g} TB/s", gpu.memory_tb_per_s)};
  for (const auto& rate : gpu.tflops) {
    const auto uses = [&](const roofline::Entry& entry) { return entry.data_type.starts_with(rate.first); };
    if (std::ranges::any_of(entries, uses)) {
      rates.push_back(fmt::format("{:g} TFLOP/s in {}", rate.second, rate.first));
    }
  }
  return fmt::format("Peak rates of the {}: {}{}.", gpu.name, Join(rates, ", "),
                     gpu.source.empty() ? "" : " (" + gpu.source + ")");
}

}  // namespace

Json ToJson(const roofline::Result& result, double min_share, JsonFor reader) {
  return kRooflineColumns.ToJson(kRooflineColumns.SelectByShare(result.entries, {}, min_share), {}, reader);
}

Json NotesToJson(const roofline::Result& result) {
  Json gpu;
  if (result.gpu) {
    gpu = {{"name", result.gpu->name},
           {"tb_per_s", result.gpu->memory_tb_per_s},
           {"tflops", result.gpu->tflops},
           {"source", OrNull(result.gpu->source)}};
  }
  return {{"gpu", std::move(gpu)}, {"notes", result.notes}};
}

void Append(render::Document& document, const roofline::Result& result, double min_share) {
  document.emplace_back(render::Heading{3, "Roofline"});
  if (result.gpu && !result.entries.empty()) AppendParagraph(document, PeakRates(*result.gpu, result.entries));
  std::map<timeline::Stage, std::vector<roofline::Entry>> stages;
  for (const roofline::Entry& entry : result.entries) stages[entry.stage].push_back(entry);
  RooflineNotes notes;
  for (const auto& [stage, entries] : stages) {
    const std::vector<roofline::Entry> rows = kRooflineColumns.SelectByShare(entries, notes, min_share);
    for (const roofline::Entry& entry : rows) {
      if (!entry.note.empty() && std::ranges::count(notes, entry.note) == 0) notes.push_back(entry.note);
    }
    const std::int64_t hidden = std::ssize(entries) - std::ssize(rows);
    const std::string rest = fmt::format(" ({} under {} left out; --min-share 0 lists all)",
                                         FormatCount(hidden, "shape"), FormatShare(min_share));
    AppendParagraph(document,
                    fmt::format("Stage {}{}{}", EnumName(stage), hidden > 0 ? rest : "", rows.empty() ? "." : ":"));
    AppendTable(document, kRooflineColumns.ToTable(rows, notes));
  }
  for (std::size_t i = 0; i < notes.size(); ++i) AppendParagraph(document, fmt::format("({}) {}", i + 1, notes[i]));
  for (const std::string& note : result.notes) AppendParagraph(document, note);
}

}  // namespace stepscope::sections
