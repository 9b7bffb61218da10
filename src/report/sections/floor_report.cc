#include <fmt/core.h>

#include <map>

#include "analysis/floors/agreement.h"
#include "base/core/text.h"
#include "report/sections/explain_sections.h"

namespace stepscope::sections {
namespace {

using floors::StageFloor;

constexpr double kBarWidth = 40;

// Returns null for a figure that is not known or does not fit in an integer.
Json Rounded(std::optional<double> figure) {
  constexpr double kMaxInteger = 9e18;
  return figure && *figure < kMaxInteger ? Json(std::llround(*figure)) : Json();
}

Json BytesOf(const std::optional<floors::Bound>& bound) { return bound ? Rounded(bound->bytes) : Json(); }
Json FlopsOf(const std::optional<floors::Bound>& bound) { return bound ? Rounded(bound->flops) : Json(); }
Json TimeOf(const std::optional<floors::Bound>& bound) { return bound ? OrNull(bound->time()) : Json(); }

std::optional<double> ShareOfTime(std::optional<Nanos> time, Nanos whole) {
  return time && whole > 0 ? std::optional(Share(*time, whole)) : std::nullopt;
}

bool HasFloor(const floors::Part& part) { return part.strict && part.strict->time() > 0; }

Json GapOf(const floors::Part& part) {
  return part.strict && part.strict->time() && part.own > 0 ? Json(part.own - *part.strict->time()) : Json();
}

Json DescribeBytes(const floors::Part& part) {
  if (!part.strict) return "not known";
  return part.strict->bytes > 0 ? Json(FormatBytes(std::llround(part.strict->bytes)) + " " + part.format) : Json();
}

const Columns<floors::Part> kFloorPartColumns(
    "floor_parts",
    {
        {"role", "Role", kWord, [](auto& r) { return r.role; }},
        {"bytes", [](auto& r) { return BytesOf(r.strict); }},
        {"flops", [](auto& r) { return FlopsOf(r.strict); }},
        {"format", [](auto& r) { return OrNull(r.format); }},
        {"reads", "Reads", kDigits, [](auto& r) { return DescribeBytes(r); }, kShown},
        {"floor_ns", "Floor", kTime, [](auto& r) { return TimeOf(r.strict); }},
        {"even_routing_bytes", [](auto& r) { return BytesOf(r.even); }},
        {"even_routing_ns", "Even routing", kTime, [](auto& r) { return TimeOf(r.even); }, kEverywhere | kUnlessEmpty},
        {"own_ns", "Own time", kTime, [](auto& r) { return r.own; }},
        {"gap_ns", "Gap", kTime, [](auto& r) { return GapOf(r); }},
        {"share_of_peak", "Of peak", kShare,
         [](auto& r) { return HasFloor(r) ? ShareOfTime(r.strict->time(), r.own) : std::nullopt; }},
        {"bound", "Bound", kWord,
         [](auto& r) {
           return HasFloor(r) && r.strict->by_flops ? Json(r.strict->is_memory_bound() ? "memory" : "compute") : Json();
         },
         kEverywhere | kUnlessEmpty},
    });

const char* LadderPartTitle(std::string_view part, const StageFloor& floor) {
  static const std::map<std::string_view, const char*> kTitles = {{"floor", "the floor"},
                                                                  {"routing", "more experts, if routing is even"},
                                                                  {"above_floor", "matrix work above its floor"},
                                                                  {"other_kernels", "other kernels"},
                                                                  {"communication", "communication"},
                                                                  {"idle", "no kernel runs"}};
  // If even routing is ruled out, the experts that a batch really reads are an unknown part of the matrix work.
  const bool is_open = !floor.is_complete || (floor.even && !floors::EvenRoutingFits(floor));
  return part == "above_floor" && is_open ? "other matrix work" : kTitles.at(part);
}

// Each bar begins where the previous one ends.
std::string Bar(const steps::BudgetPart& part, const StageFloor& floor) {
  Nanos before = 0;
  for (const steps::BudgetPart* other = floor.ladder.data(); other != &part; ++other) before += other->time;
  const auto cells = [&](Nanos time) {
    return static_cast<std::size_t>(std::lround(kBarWidth * Share(time, floor.step)));
  };
  return std::string(cells(before), '.') + std::string(cells(before + part.time) - cells(before), '=');
}

const Columns<steps::BudgetPart, StageFloor> kLadderColumns(
    "", {
            {"part", [](auto& r) { return r.name; }},
            {"title", "From the floor to the step", kWord,
             [](auto& r, auto& of) { return LadderPartTitle(r.name, of); }, kShown},
            {"ns", "Time", kTime, [](auto& r) { return r.time; }},
            {"share", "Share", kShare, [](auto& r, auto& of) { return Share(r.time, of.step); }, kShown},
            {"bar", " ", kWord, [](auto& r, auto& of) { return Bar(r, of); }, kText},
        });

const Columns<StageFloor> kFloorColumns(
    "", {
            {"stage", [](auto& r) { return r.stage; }},
            {"bytes", [](auto& r) { return BytesOf(r.strict); }},
            {"flops", [](auto& r) { return FlopsOf(r.strict); }},
            {"floor_ns", [](auto& r) { return r.strict.time(); }},
            {"even_routing_bytes", [](auto& r) { return BytesOf(r.even); }},
            {"even_routing_ns", [](auto& r) { return TimeOf(r.even); }},
            {"step_ns", [](auto& r) { return r.step; }},
            {"mbu", [](auto& r) { return ShareOfTime(r.strict.by_bytes, r.step); }},
            {"even_routing_mbu", [](auto& r) { return ShareOfTime(r.even ? r.even->by_bytes : std::nullopt, r.step); }},
            {"mfu", [](auto& r) { return ShareOfTime(r.strict.by_flops, r.step); }},
            {"complete", [](auto& r) { return r.is_complete; }},
            {"batch", [](auto& r) { return Rounded(r.batch); }},
            {"tokens", [](auto& r) { return Rounded(r.tokens); }},
            {"context", [](auto& r) { return Rounded(r.context); }},
            {"size", [](auto& r) { return OrNull(r.size); }},
            {"all_reduce_bytes", [](auto& r) { return Rounded(r.sent_bytes); }},
            {"unplaced_ns", [](auto& r) { return r.unplaced; }},
            {"parts", [](auto& r, auto&, auto reader) { return kFloorPartColumns.ToJson(r.parts, {}, reader); }},
            {"ladder", [](auto& r, auto&, auto reader) { return kLadderColumns.ToJson(r.ladder, r, reader); }},
            {"notes", [](auto& r) { return r.notes; }},
        });

// A batch reads many more experts than one token does, so the strict floor would say little about such a step.
bool LeadsWithEvenRouting(const StageFloor& floor) {
  constexpr double kManyMoreBytes = 1.1;
  return floors::EvenRoutingFits(floor) && floor.even->bytes > kManyMoreBytes * floor.strict.bytes;
}

std::string DescribeFloor(const StageFloor& floor) {
  const bool even = LeadsWithEvenRouting(floor);
  const floors::Bound &strict = floor.strict, &lead = even ? *floor.even : strict;
  std::string text =
      fmt::format("Stage {}{}. {} {}{}", EnumName(floor.stage), floor.size.empty() ? "" : ": " + floor.size,
                  even ? "If tokens spread evenly over the experts, this rank must read" : "This rank must read",
                  floor.is_complete ? "" : "at least ", FormatBytes(std::llround(lead.bytes)));
  if (lead.flops) text += fmt::format(" and do {:.4g} GFLOP", *lead.flops / 1e9);
  if (!lead.time()) return text + ".";
  text += fmt::format(", {} {}. The step takes {}: MBU {}, MFU {}.", even ? "which takes" : "so the floor is",
                      FormatDuration(*lead.time()), FormatDuration(floor.step),
                      FormatShare(Share(*lead.by_bytes, floor.step)),
                      CellText(kShare, CellOf(ShareOfTime(lead.by_flops, floor.step))));
  if (even) {
    text += fmt::format(
        " Real routing usually reads less. If all tokens chose the same experts, it would read {}, so the floor is {}.",
        FormatBytes(std::llround(strict.bytes)), FormatDuration(*strict.time()));
  } else if (floor.even && floor.even->time() > strict.time()) {
    text += fmt::format(
        " That floor reads only the experts that one token needs. Even routing would read {} in {}, {}.",
        FormatBytes(std::llround(floor.even->bytes)), FormatDuration(*floor.even->time()),
        floors::EvenRoutingFits(floor) ? "and real routing usually reads less" : "which the measured times rule out");
  }
  if (floor.sent_bytes) text += fmt::format(" Its all-reduces send {}.", FormatBytes(std::llround(*floor.sent_bytes)));
  return text;
}

}  // namespace

Json FloorJson(const floors::Result& result, JsonFor reader) {
  return {{"floor", kFloorColumns.ToJson(result.stages, {}, reader)},
          {"floor_notes",
           {{"config", OrNull(result.config)},
            {"sharing", OrNull(result.sharding)},
            {"weights", OrNull(result.weights)},
            {"reason", OrNull(result.reason)}}}};
}

void Append(render::Document& document, const floors::Result& result) {
  document.emplace_back(render::Heading{3, "Floor"});
  if (!result.stages.empty()) {
    AppendParagraph(document, fmt::format("Computed from {}{}{}.", result.config, result.sharding.empty() ? "" : "; ",
                                          result.sharding));
  }
  if (!result.stages.empty() && !result.weights.empty()) AppendParagraph(document, result.weights);
  if (!result.reason.empty()) AppendParagraph(document, (result.stages.empty() ? "Not known. " : "") + result.reason);
  for (const StageFloor& floor : result.stages) {
    AppendParagraph(document, DescribeFloor(floor));
    AppendTable(document, kLadderColumns.ToTable(floor.ladder, floor));
    AppendTable(document, kFloorPartColumns.ToTable(floor.parts));
    if (!floor.notes.empty()) AppendParagraph(document, Join(floor.notes, " "));
  }
}

}  // namespace stepscope::sections
