#include "knowledge/engines/read_engine.h"

#include <cmath>
#include <filesystem>
#include <tuple>

#include "base/core/error.h"
#include "base/core/numbers.h"
#include "knowledge/engines/advice.h"
#include "knowledge/engines/log_traits.h"
#include "knowledge/engines/metrics_traits.h"
#include "knowledge/engines/remedy_traits.h"
#include "knowledge/engines/startup_traits.h"
#include "knowledge/engines/table_keys.h"
#include "knowledge/engines/trace_traits.h"

// TableReader finds each ReadTable by the type that it reads, so they must all be in this namespace.
namespace stepscope::engines {

void ReadTable(const TableReader& table, Advice& advice) {
  table.Read({KEYS(advice, metrics, request_timing, note, stacks, shapes, capture, graphs_off, prefix_cache_off)});
}

void ReadTable(const TableReader& table, MarkerRule& rule) {
  table.Read({KEYS(rule, pattern, stage, part, token_per_request, shared, caveat)});
  table.RequiredText("pattern");
}

void ReadTable(const TableReader& table, RangeRule& rule) {
  table.Read({KEYS(rule, ranges, min_share, max_batch, needs_eager_launches, rules_out_graphs, title, action)});
  table.RequiredText("title");
  table.RequiredText("action");
}

void ReadTable(const TableReader& table, TraceTraits& trace) {
  table.Read({KEYS(trace, markers, borrows_markers_of, marks_sampling, package, operators, kernels, argument_keys,
                   experts_span_replicas, model_keys, state_keys, step_frames, prefill_frames, decode_frames,
                   speculative_frames, opens_step, encloses_step, idles, holds_requests, files, merges_ranks,
                   other_files, capture_folders, graph_size_range, graph_size_file, range_rules)});
}

void ReadTable(const TableReader& table, Flag& flag) { table.Read({KEYS(flag, since, until, formerly, value)}); }

void ReadTable(const TableReader& table, FlagTraits& traits) { table.Read({KEYS(traits, checked, flags, variables)}); }

void ReadTable(const TableReader& table, Remedy::Exception& unless) {
  table.Read({KEYS(unless, setting, models, text)});
}

void ReadTable(const TableReader& table, Remedy& remedy) {
  table.Read({KEYS(remedy, text, if_not_known, unless) KEYS(remedy.change, flags, env, remove)});
  table.RequiredText("text");
}

void ReadTable(const TableReader& table, SettingRule& rule) {
  table.Read({KEYS(rule, name, vendor, on, off, on_arguments, off_arguments)});
  table.RequiredText("name");
}

void ReadTable(const TableReader& table, SetupTraits& setup) { table.Read({KEYS(setup, settings, remedies)}); }

void ReadTable(const TableReader& table, SettingSource& source) { table.Read({KEYS(source, keys, flags, variables)}); }

void ReadTable(const TableReader& table, Routes& routes) {
  table.Read({KEYS(routes, ready, info, info_marker, flush_cache, info_port_offset)});
}

void ReadTable(const TableReader& table, Backend& backend) {
  table.Read({KEYS(backend, name, api)});
  table.RequiredText("name");
}

void ReadTable(const TableReader& table, Generation& generation) {
  table.Read({KEYS(generation, apis, token_id_apis, backends, native_needs_model, beam_search, default_context,
                   cache_salt_field)});
  if (generation.apis.empty()) table.Fail("apis", "is missing");
}

void ReadTable(const TableReader& table, RequestTiming& timing) {
  table.Read({KEYS(timing, flags, conflicts, header)});
}

void ReadTable(const TableReader& table, ProfilerControl& control) {
  std::vector<std::string> fields;
  table.Read({{"fields", fields},
              {"renamed_fields", control.fields},
              KEYS(control, activities, launch_flag, launch_fields, launch_constants, must_unset, admin_key_variable,
                   missing_route_advice, one_step_short_before, may_be_missing, stop_waits_for_files, always_needs_stop,
                   counts_empty_steps, stop_leaves_pending)});
  for (const std::string& field : fields) control.fields.emplace(field, field);
  control.exists = true;
}

void ReadTable(const TableReader& table, ToolControl& control) {
  table.Read({KEYS(control, opens_window, flags, variables, note)});
}

void ReadTable(const TableReader& table, FlagSyntax& syntax) {
  table.Read({KEYS(syntax, dotted_flags, negated_switches, plain_switches, expands_config)});
}

void ReadTable(const TableReader& table, ServerTraits& server) {
  table.Read({KEYS(server, commands, images, default_port, newer_default_port, owned_by, takes_key_list, syntax,
                   settings, routes, generation, timing, profiler, tools)});
}

void ReadTable(const TableReader& table, PauseRule& rule) {
  table.Read({KEYS(rule, begin, end, is_sleep)});
  table.RequiredText("begin");
  table.RequiredText("end");
}

void ReadTable(const TableReader& table, MetricsTraits& metrics) {
  table.Read({KEYS(metrics, path, list_path, add_flag, needs_key, scrape_waits, idle_sleep_flag, health, replica_labels,
                   breakdown_label, names, other_queues, late, omits_first_tokens, progress, arrivals, heartbeat,
                   idle_lag_s, engine_label, engine_noun, engine_title, worker_label, access_line, request_routes,
                   pauses, route_counters, route_label, paused_while, awake, pause_route)});
}

void ReadTable(const TableReader& table, ConsolePrefix& prefix) {
  table.Read({KEYS(prefix, pattern, repeats, no_tracebacks)});
  table.RequiredText("pattern");
}

void ReadTable(const TableReader& table, ConsoleRule& rule) {
  table.Read({{"class", rule.error_class}, KEYS(rule, pattern, level, role, advice, death, also_info)});
  table.RequiredText("pattern");
}

void ReadTable(const TableReader& table, ConsoleTraits& console) {
  table.Read({{"header", console.headers}, {"tag", console.tags}, {"noise", console.noise}, {"rule", console.rules}});
}

void ReadTable(const TableReader& table, Reduction& reduction) {
  table.Read({KEYS(reduction, with_attention_dp, with_settings, above_context, factor)});
}

void ReadTable(const TableReader& table, TuningTraits& tuning) {
  table.AllowOnly({"flag", "simulated", "speculative"});
  tuning.simulated = table.Texts("simulated");
  tuning.speculative = table.Texts("speculative");
  for (const TableReader& entry : table.Tables("flag")) {
    TunableFlag flag;
    TuningRule rule;
    entry.Read({{"name", rule.flag},
                KEYS(flag, aliases, is_switch, variables, info_keys, log_pattern, default_from, default_value,
                     max_default, reduction, min, max, limits_batch, per_replica, limits_prompts, divides_context,
                     unless_flag) KEYS(rule, symptoms, factors, values, remove, lossy, skip_reason)});
    for (const std::string& factor : rule.factors) {
      const double number = ParseNumber<double>(factor).value_or(0);
      if (!std::isnormal(number) || number < 0) entry.Fail("factors", "must hold positive numbers, such as \"0.5\"");
    }
    // Only a flag's first entry may describe it.
    if (!tuning.flags.emplace(entry.RequiredText("name"), flag).second)
      entry.AllowOnly({"name", "symptoms", "factors", "values", "remove", "lossy", "skip_reason"});
    if (!rule.symptoms.empty()) tuning.rules.push_back(rule);
  }
}

void ReadTable(const TableReader& table, FrameRules& rules) {
  table.Read({KEYS(rules, hidden, shared, enclosing_operators, enclosing_modules, input_waits, rank_waits, launch_code,
                   guard_checks, compiled_regions, host_collectives, stack_waits)});
}

void ReadTable(const TableReader& table, AdviceByProfiler& all) {
  for (const std::string& name : table.Keys())
    table.Table(name).Read(
        {KEYS(all[name], gpu, launches, markers, ranges, lost_kernels, graph_nodes, stacks, shapes)});
}

struct EngineFile {
  std::string& name;
  Advice& advice;
};

void ReadTable(const TableReader& table, EngineFile& file) { table.Read({KEYS(file, name, advice)}); }

Engine ReadEngine(const std::string& id, const std::vector<TomlFile>& files, const ServerTraits& defaults) {
  using Traits = std::tuple<Advice, TraceTraits, SetupTraits, FlagTraits, ServerTraits, MetricsTraits, ConsoleTraits,
                            TuningTraits, LogTraits, StartupTraits, RemedyTraits>;
  const auto storage = std::make_shared<Traits>();
  auto& [advice, trace, setup, flags, server, metrics, console, tuning, log, startup, remedies] = *storage;
  server = defaults;
  Engine engine{id,      "",     advice, trace,   setup,    flags, server, metrics,
                console, tuning, log,    startup, remedies, false, storage};
  EngineFile engine_file{engine.name, advice};
  for (const TomlFile& file : files) {
    const std::string name = std::filesystem::path(file.path).filename();
    const auto read = [&](std::string_view wanted, auto& traits) {
      if (name == wanted) TableReader::Parse(file, [&](const TableReader& table) { ReadTable(table, traits); });
      return name == wanted;
    };
    engine.writes_traces |= name == "trace.toml";
    if (!read("engine.toml", engine_file) && !read("trace.toml", trace) && !read("setup.toml", setup) &&
        !read("flags.toml", flags) && !read("server.toml", server) && !read("metrics.toml", metrics) &&
        !read("console.toml", console) && !read("tuning.toml", tuning) && !read("log.toml", log) &&
        !read("startup.toml", startup) && !read("remedies.toml", remedies)) {
      throw InputError(file.path +
                       ": an engine's files are engine.toml, trace.toml, setup.toml, flags.toml, server.toml, "
                       "metrics.toml, console.toml, tuning.toml, log.toml, startup.toml and remedies.toml");
    }
  }
  if (engine.name.empty()) throw InputError("engine " + id + " has no `name` in its engine.toml");
  return engine;
}

}  // namespace stepscope::engines
