#include "serving/profile/profiler_request.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/core/version.h"

namespace stepscope::profile {
namespace {

bool SupportsActivity(const engines::Engine& engine, const std::string& activity) {
  return std::ranges::count(engine.server.profiler.activities, activity) > 0;
}

// Returns the fields under our own names, leaving out those that have every engine's default value.
Json AllFields(const engines::Engine& engine, const ProfilerOptions& options, const std::filesystem::path& folder) {
  std::vector<std::string> activities = options.activities;
  std::erase_if(activities, [&](const std::string& activity) { return !SupportsActivity(engine, activity); });
  if (activities.empty()) activities = {"CPU", "GPU"};
  Json fields = {{"output_dir", folder.string()},
                 {"activities", activities},
                 {"with_stack", options.with_stack.value_or(true)},
                 {"record_shapes", options.record_shapes.value_or(true)}};
  if (options.num_steps > 0) fields["num_steps"] = options.num_steps;
  if (options.start_step > 0) fields["start_step"] = options.start_step;
  if (options.by_stage) fields["profile_by_stage"] = true;
  if (options.merge) fields["merge_profiles"] = true;
  if (options.detailed_annotations) fields["detailed_annotations"] = true;
  if (!options.prefix.empty()) fields["profile_prefix"] = options.prefix;
  return fields;
}

Json RenameFields(const Json& fields, const std::map<std::string, std::string>& names) {
  Json renamed = Json::object();
  for (const auto& [ours, value] : fields.items()) {
    if (const auto theirs = names.find(ours); theirs != names.end()) renamed[theirs->second] = value;
  }
  return renamed;
}

}  // namespace

Json StartBody(const engines::Engine& engine, std::string_view version, const ProfilerOptions& options,
               const std::filesystem::path& server_folder) {
  ProfilerOptions asked = options;
  const bool one_short = IsOlder(version, engine.server.profiler.one_step_short_before);
  if (one_short && asked.num_steps > 0 && !asked.by_stage && asked.start_step == 0) ++asked.num_steps;
  if (asked.one_step_per_request && engine.server.profiler.counts_empty_steps) {
    asked.num_steps *= 2;
    asked.start_step *= 2;
  }
  return RenameFields(AllFields(engine, asked, server_folder), engine.server.profiler.fields);
}

Json LaunchConfig(const engines::Engine& engine, const ProfilerOptions& options,
                  const std::filesystem::path& server_folder) {
  Json config = ParseJson(engine.server.profiler.launch_constants);
  config.update(RenameFields(AllFields(engine, options, server_folder), engine.server.profiler.launch_fields));
  return config;
}

int StepsForBothStages(const ProfilerOptions& options) {
  constexpr int kStepsForEachWanted = 4, kMinSteps = 16;
  return kStepsForEachWanted * options.num_steps + kMinSteps;
}

Warnings UnusedOptions(const engines::Engine& engine, const ProfilerOptions& options, bool configured_at_launch) {
  const struct {
    bool asked;
    const char* field;
    const char* flag;
  } requested[] = {
      {options.start_step > 0, "start_step", "--start-step"},
      {options.by_stage, "profile_by_stage", "--profile-by-stage"},
      {options.merge, "merge_profiles", "--merge-profiles"},
      {options.detailed_annotations, "detailed_annotations", "--detailed-annotations"},
      {!options.prefix.empty(), "profile_prefix", "--profile-prefix"},
      {options.with_stack.has_value(), "with_stack", "--with-stack"},
      {options.record_shapes.has_value(), "record_shapes", "--record-shapes"},
  };
  const engines::ProfilerControl& control = engine.server.profiler;
  Warnings warnings;
  for (const auto& option : requested) {
    const bool at_launch = control.launch_fields.contains(option.field);
    if (!option.asked || control.fields.contains(option.field) || (at_launch && configured_at_launch)) continue;
    warnings.push_back(
        {"unused_flag", at_launch
                            ? fmt::format("{} takes {} only at launch, as {} in {}.", engine.name, option.flag,
                                          control.launch_fields.at(option.field), control.launch_flag)
                            : fmt::format("{} has no equivalent of {}, so it is not sent.", engine.name, option.flag)});
  }
  for (const std::string& activity : options.activities) {
    const bool always_on = control.activities.empty() && (activity == "CPU" || activity == "GPU");
    if (SupportsActivity(engine, activity) || always_on) continue;
    warnings.push_back(
        {"unused_flag", fmt::format("{} has no activity {}, so it is not sent.", engine.name, activity)});
  }
  return warnings;
}

}  // namespace stepscope::profile
