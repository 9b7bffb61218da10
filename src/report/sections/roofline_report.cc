#include "report/sections/roofline_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/core/text.h"

namespace stepscope::sections {
namespace {

Json RooflineEntryJson(const roofline::Entry& entry) {
  return {{"operator", entry.op},
          {"module", OrNull(entry.module)},
          {"m", OrNull(entry.m)},
          {"n", OrNull(entry.n)},
          {"k", OrNull(entry.k)},
          {"launches", entry.launches},
          {"total_ns", entry.total},
          {"tflops", OrNull(entry.tflops)},
          {"tb_per_s", OrNull(entry.tb_per_s)},
          {"share_of_roof", OrNull(entry.share_of_roof)},
          {"stage", EnumName(entry.stage)},
          {"kind", EnumName(entry.kind)},
          {"kernel", entry.kernel},
          {"batch", entry.batch},
          {"shape", entry.shape},
          {"data_type", OrNull(entry.data_type)},
          {"bound", entry.bound ? Json(EnumName(*entry.bound)) : Json()},
          {"flops_per_byte", OrNull(entry.intensity)},
          {"step_ns", entry.per_step},
          {"above_roof_step_ns", OrNull(entry.above_roof)},
          {"share", entry.share_of_stage},
          {"note", OrNull(entry.note)}};
}

std::string RateCell(const std::optional<double>& rate) {
  return rate ? fmt::format("{:.{}f}", *rate, *rate < 10 ? 2 : *rate < 100 ? 1 : 0) : "-";
}

std::string PeakRates(const catalog::Gpu& gpu, const std::vector<roofline::Entry>& entries) {
  std::vector<std::string> rates{fmt::format("{:g} TB/s", gpu.memory_tb_per_s)};
  for (const auto& rate : gpu.tflops) {
    const auto uses = [&](const roofline::Entry& entry) { return entry.data_type.starts_with(rate.first); };
    if (std::any_of(entries.begin(), entries.end(), uses)) {
      rates.push_back(fmt::format("{:g} TFLOP/s in {}", rate.second, rate.first));
    }
  }
  return fmt::format("Peak rates of the {}: {}{}.", gpu.name, Join(rates, ", "),
                     gpu.source.empty() ? "" : " (" + gpu.source + ")");
}

// Rows refer to `notes` by number, since many share one.
std::vector<std::string> RooflineRow(const roofline::Entry& entry, std::vector<std::string>& notes) {
  std::string roof = "not known";
  if (entry.share_of_roof && entry.bound)
    roof = fmt::format("{} {}", FormatShare(*entry.share_of_roof), EnumName(*entry.bound));
  if (!entry.note.empty()) {
    const std::size_t number = std::find(notes.begin(), notes.end(), entry.note) - notes.begin();
    if (number == notes.size()) notes.push_back(entry.note);
    roof += fmt::format(" ({})", number + 1);
  }
  // Under torch.compile the only module is the whole model.
  const bool by_operator = entry.module.empty() || entry.module.ends_with("CausalLM");
  return {by_operator ? entry.op : std::string(timeline::ModuleTail(entry.module)),
          entry.shape,
          entry.data_type.empty() ? "-" : entry.data_type,
          std::to_string(entry.launches),
          FormatDuration(entry.per_step),
          RateCell(entry.tflops),
          RateCell(entry.tb_per_s),
          roof};
}

}  // namespace

Json ToJson(const roofline::Result& result, double min_share) {
  Json entries = Json::array();
  for (const roofline::Entry& entry : result.entries) {
    if (entry.share_of_stage >= min_share) entries.push_back(RooflineEntryJson(entry));
  }
  return entries;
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
  using render::Column;
  document.emplace_back(render::Heading{3, "Roofline"});
  if (result.gpu && !result.entries.empty())
    document.emplace_back(render::Paragraph{PeakRates(*result.gpu, result.entries)});
  std::set<timeline::Stage> stages;
  for (const roofline::Entry& entry : result.entries) stages.insert(entry.stage);
  std::vector<std::string> notes;
  for (const timeline::Stage stage : stages) {
    render::Table table{{{"Module or operator", Column::kName},
                         {"Shape (m x n x k)", Column::kProse},
                         {"Type"},
                         {"Calls", Column::kNumber},
                         {"Per step", Column::kNumber},
                         {"TFLOP/s", Column::kNumber},
                         {"TB/s", Column::kNumber},
                         {"Share of roof"}}};
    std::int64_t hidden = 0;
    for (const roofline::Entry& entry : result.entries) {
      if (entry.stage != stage) continue;
      if (entry.share_of_stage >= min_share) {
        table.rows.push_back(RooflineRow(entry, notes));
      } else {
        ++hidden;
      }
    }
    const std::string rest = fmt::format(" ({} under {} left out; --min-share 0 lists all)",
                                         FormatCount(hidden, "shape"), FormatShare(min_share));
    document.emplace_back(render::Paragraph{
        fmt::format("Stage {}{}{}", EnumName(stage), hidden > 0 ? rest : "", table.rows.empty() ? "." : ":")});
    if (!table.rows.empty()) document.emplace_back(std::move(table));
  }
  for (std::size_t i = 0; i < notes.size(); ++i)
    document.emplace_back(render::Paragraph{fmt::format("({}) {}", i + 1, notes[i])});
  for (const std::string& note : result.notes) document.emplace_back(render::Paragraph{note});
}

}  // namespace stepscope::sections
