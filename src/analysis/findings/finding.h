#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "analysis/steps/budget.h"
#include "knowledge/engines/engine.h"

namespace stepscope::findings {

enum class Kind : std::uint8_t {
  kHost,
  kSync,
  kRange,
  kGuards,
  kInput,
  kStraggler,
  kCommunication,
  kFusion,
  kLayer,
  kRoofline,
  kCopy,
  kArchitecture,
  kRate,
  kPrecision,
  kKvCache,
  kFloor,
};

constexpr auto NamesOf(Kind) {
  using enum Kind;
  return std::to_array<Named<Kind>>({{kHost, "host"},
                                     {kSync, "sync"},
                                     {kRange, "range"},
                                     {kGuards, "guards"},
                                     {kInput, "input"},
                                     {kStraggler, "straggler"},
                                     {kCommunication, "communication"},
                                     {kFusion, "fusion"},
                                     {kLayer, "layer"},
                                     {kRoofline, "roofline"},
                                     {kCopy, "copy"},
                                     {kArchitecture, "architecture"},
                                     {kRate, "rate"},
                                     {kPrecision, "precision"},
                                     {kKvCache, "kv_cache"},
                                     {kFloor, "floor"}});
}

struct Finding {
  Kind kind = Kind::kHost;
  std::string title, evidence, action;
  engines::Change change;            // What `action` comes to on the launch line; empty where it takes more.
  std::vector<std::string> kernels;  // The trace's own names of those that it is about.
  // The rows of its kind's table that show it: locations, ranges, a family, a layer, shapes, roles or a rank.
  std::vector<std::string> rows;
  // Findings of one kind with the same subject are one matter in several stages.
  std::string subject;
  bool of_host_time = false;  // The profiler inflates what it rests on.
  bool may_cost_accuracy = false;

  // Rules leave these to the stage that they offer it to.
  Nanos saving = 0;                      // Per step. No time is in two findings' savings.
  std::vector<steps::BudgetPart> drawn;  // The parts of the budget that it comes from.
  double gain = 0;                       // As a share of the workload's whole time.
  bool unconfirmed = false;              // It is of host time, and no unprofiled figure is known.
  engines::Stage stage = engines::Stage::kOther;
  std::size_t trace = 0;  // Its index in the run.
};

// What is not known or was not advised, and why. `code` is part of the JSON contract.
struct Note {
  std::string code, text;
};

}  // namespace stepscope::findings
