#include "knowledge/engines/read_engine.h"

#include <filesystem>

#include "base/core/error.h"

namespace stepscope::engines {

// TableReader finds these by the type that they read, so they stand in this namespace.

void ReadTable(const TableReader& table, Advice& advice) {
  table.Read({{"metrics", advice.metrics},
              {"more_kv_cache", advice.more_kv_cache},
              {"note", advice.note},
              {"stacks", advice.stacks},
              {"shapes", advice.shapes},
              {"capture", advice.capture},
              {"graphs_off", advice.graphs_off},
              {"prefix_cache_off", advice.prefix_cache_off}});
}

void ReadTable(const TableReader& table, MarkerRule& rule) {
  table.Read({{"pattern", rule.pattern},
              {"stage", rule.stage},
              {"part", rule.part},
              {"token_per_request", rule.token_per_request},
              {"shared", rule.shared},
              {"caveat", rule.caveat}});
  table.RequiredText("pattern");
}

void ReadTable(const TableReader& table, RangeRule& rule) {
  table.Read({{"ranges", rule.ranges},
              {"least_share", rule.least_share},
              {"largest_batch", rule.largest_batch},
              {"needs_eager_launches", rule.needs_eager_launches},
              {"rules_out_graphs", rule.rules_out_graphs},
              {"title", rule.title},
              {"action", rule.action}});
  table.RequiredText("title");
  table.RequiredText("action");
}

void ReadTable(const TableReader& table, TraceTraits& trace) {
  table.Read({{"markers", trace.markers},
              {"borrows_markers_of", trace.borrows_markers_of},
              {"marks_sampling", trace.marks_sampling},
              {"package", trace.package},
              {"operators", trace.operators},
              {"kernels", trace.kernels},
              {"argument_keys", trace.argument_keys},
              {"experts_span_replicas", trace.experts_span_replicas},
              {"model_keys", trace.model_keys},
              {"state_keys", trace.state_keys},
              {"step_frames", trace.step_frames},
              {"prefill_frames", trace.prefill_frames},
              {"decode_frames", trace.decode_frames},
              {"speculative_frames", trace.speculative_frames},
              {"opens_step", trace.opens_step},
              {"encloses_step", trace.encloses_step},
              {"idles", trace.idles},
              {"holds_requests", trace.holds_requests},
              {"files", trace.files},
              {"merges_ranks", trace.merges_ranks},
              {"other_files", trace.other_files},
              {"capture_folders", trace.capture_folders},
              {"graph_size_range", trace.graph_size_range},
              {"graph_size_file", trace.graph_size_file},
              {"range_rules", trace.range_rules}});
}

void ReadTable(const TableReader& table, Flag& flag) {
  table.Read({{"since", flag.since}, {"until", flag.until}, {"formerly", flag.formerly}, {"value", flag.value}});
}

void ReadTable(const TableReader& table, FlagTraits& traits) {
  table.Read({{"checked", traits.checked}, {"flags", traits.flags}, {"variables", traits.variables}});
}

void ReadTable(const TableReader& table, Remedy::Exception& exception) {
  table.Read({{"setting", exception.setting}, {"models", exception.models}, {"text", exception.text}});
}

void ReadTable(const TableReader& table, Remedy& remedy) {
  table.Read({{"text", remedy.text},
              {"flags", remedy.change.flags},
              {"env", remedy.change.env},
              {"remove", remedy.change.remove},
              {"if_not_known", remedy.if_not_known},
              {"unless", remedy.unless}});
  table.RequiredText("text");
}

void ReadTable(const TableReader& table, SettingRule& rule) {
  table.Read({{"name", rule.name},
              {"vendor", rule.vendor},
              {"on", rule.on},
              {"off", rule.off},
              {"on_arguments", rule.on_arguments},
              {"off_arguments", rule.off_arguments}});
  table.RequiredText("name");
}

void ReadTable(const TableReader& table, SetupTraits& setup) {
  table.Read({{"settings", setup.settings}, {"remedies", setup.remedies}});
}

void ReadTable(const TableReader& table, SettingSource& source) {
  table.Read({{"keys", source.keys}, {"flags", source.flags}, {"variables", source.variables}});
}

void ReadTable(const TableReader& table, Routes& routes) {
  table.Read({{"ready", routes.ready},
              {"info", routes.info},
              {"info_marker", routes.info_marker},
              {"flush_cache", routes.flush_cache},
              {"info_port_offset", routes.info_port_offset}});
}

void ReadTable(const TableReader& table, Backend& backend) {
  table.Read({{"name", backend.name}, {"api", backend.api}});
  table.RequiredText("name");
}

void ReadTable(const TableReader& table, Generation& generation) {
  table.Read({{"apis", generation.apis},
              {"token_id_apis", generation.token_id_apis},
              {"backends", generation.backends},
              {"native_needs_model", generation.native_needs_model},
              {"beam_search", generation.beam_search},
              {"default_context", generation.default_context},
              {"cache_salt_field", generation.cache_salt_field}});
  if (generation.apis.empty()) table.Fail("apis", "is missing");
}

void ReadTable(const TableReader& table, ProfilerControl& control) {
  std::vector<std::string> fields;
  table.Read({{"fields", fields},
              {"renamed_fields", control.fields},
              {"activities", control.activities},
              {"launch_flag", control.launch_flag},
              {"launch_fields", control.launch_fields},
              {"launch_constants", control.launch_constants},
              {"must_unset", control.must_unset},
              {"admin_key_variable", control.admin_key_variable},
              {"missing_route_advice", control.missing_route_advice},
              {"one_step_short_before", control.one_step_short_before},
              {"may_be_missing", control.may_be_missing},
              {"stop_waits_for_files", control.stop_waits_for_files},
              {"always_needs_stop", control.always_needs_stop},
              {"counts_empty_steps", control.counts_empty_steps},
              {"stop_leaves_pending", control.stop_leaves_pending}});
  for (const std::string& field : fields) control.fields.emplace(field, field);
  control.exists = true;
}

void ReadTable(const TableReader& table, ToolControl& control) {
  table.Read({{"opens_window", control.opens_window},
              {"flags", control.flags},
              {"variables", control.variables},
              {"note", control.note}});
}

void ReadTable(const TableReader& table, FlagSyntax& syntax) {
  table.Read({{"dotted_flags", syntax.dotted_flags},
              {"negated_switches", syntax.negated_switches},
              {"plain_switches", syntax.plain_switches},
              {"expands_config", syntax.expands_config}});
}

void ReadTable(const TableReader& table, ServerTraits& server) {
  table.Read({{"commands", server.commands},
              {"images", server.images},
              {"default_port", server.default_port},
              {"newer_default_port", server.newer_default_port},
              {"owned_by", server.owned_by},
              {"takes_key_list", server.takes_key_list},
              {"syntax", server.syntax},
              {"settings", server.settings},
              {"routes", server.routes},
              {"generation", server.generation},
              {"profiler", server.profiler},
              {"tools", server.tools}});
}

void ReadTable(const TableReader& table, PauseRule& rule) {
  table.Read({{"begin", rule.begin}, {"end", rule.end}, {"is_sleep", rule.is_sleep}});
  table.RequiredText("begin");
  table.RequiredText("end");
}

void ReadTable(const TableReader& table, MetricsTraits& metrics) {
  table.Read({{"path", metrics.path},
              {"list_path", metrics.list_path},
              {"add_flag", metrics.add_flag},
              {"needs_key", metrics.needs_key},
              {"health", metrics.health},
              {"replica_labels", metrics.replica_labels},
              {"breakdown_label", metrics.breakdown_label},
              {"names", metrics.names},
              {"late", metrics.late},
              {"progress", metrics.progress},
              {"arrivals", metrics.arrivals},
              {"heartbeat", metrics.heartbeat},
              {"engine_label", metrics.engine_label},
              {"page_waits", metrics.page_waits},
              {"idle_sleep_flag", metrics.idle_sleep_flag},
              {"other_queues", metrics.other_queues},
              {"engine_noun", metrics.engine_noun},
              {"engine_title", metrics.engine_title},
              {"worker_label", metrics.worker_label},
              {"access_line", metrics.access_line},
              {"request_routes", metrics.request_routes},
              {"pauses", metrics.pauses},
              {"route_counters", metrics.route_counters},
              {"route_label", metrics.route_label},
              {"paused_while", metrics.paused_while},
              {"awake", metrics.awake},
              {"pause_route", metrics.pause_route},
              {"idle_lag_s", metrics.idle_lag_s}});
}

void ReadTable(const TableReader& table, ConsolePrefix& prefix) {
  table.Read({{"pattern", prefix.pattern}, {"repeats", prefix.repeats}, {"no_tracebacks", prefix.no_tracebacks}});
  table.RequiredText("pattern");
}

void ReadTable(const TableReader& table, ConsoleRule& rule) {
  table.Read({{"pattern", rule.pattern},
              {"level", rule.level},
              {"role", rule.role},
              {"class", rule.error_class},
              {"advice", rule.advice},
              {"death", rule.death},
              {"also_info", rule.also_info}});
  table.RequiredText("pattern");
}

void ReadTable(const TableReader& table, ConsoleTraits& console) {
  table.Read({{"header", console.headers}, {"tag", console.tags}, {"noise", console.noise}, {"rule", console.rules}});
}

void ReadTable(const TableReader& table, FrameRules& rules) {
  table.Read({{"hidden", rules.hidden},
              {"shared", rules.shared},
              {"enclosing_operators", rules.enclosing_operators},
              {"enclosing_modules", rules.enclosing_modules},
              {"input_waits", rules.input_waits},
              {"rank_waits", rules.rank_waits},
              {"launch_code", rules.launch_code},
              {"guard_checks", rules.guard_checks},
              {"compiled_regions", rules.compiled_regions},
              {"host_collectives", rules.host_collectives},
              {"stack_waits", rules.stack_waits}});
}

void ReadTable(const TableReader& table, Engine& engine) {
  table.Read({{"name", engine.name}, {"advice", engine.advice}});
}

namespace {

template <typename T>
void ReadInto(const TomlFile& file, T& target) {
  TableReader::Parse(file, [&](const TableReader& table) { ReadTable(table, target); });
}

}  // namespace

Engine EngineWith(const std::shared_ptr<const AllTraits>& traits) {
  return {.trace = traits->trace,
          .setup = traits->setup,
          .flags = traits->flags,
          .server = traits->server,
          .metrics = traits->metrics,
          .console = traits->console,
          .tuning = traits->tuning,
          .storage = traits};
}

Engine ReadEngine(const std::string& id, const std::vector<TomlFile>& files, const ServerTraits& usual) {
  const auto traits = std::make_shared<AllTraits>(AllTraits{.server = usual});
  Engine engine = EngineWith(traits);
  engine.id = id;
  for (const TomlFile& file : files) {
    const std::string name = std::filesystem::path(file.path).filename();
    if (name == "engine.toml") {
      ReadInto(file, engine);
    } else if (name == "trace.toml") {
      ReadInto(file, traits->trace);
      engine.writes_traces = true;
    } else if (name == "setup.toml") {
      ReadInto(file, traits->setup);
    } else if (name == "flags.toml") {
      ReadInto(file, traits->flags);
    } else if (name == "server.toml") {
      ReadInto(file, traits->server);
    } else if (name == "metrics.toml") {
      ReadInto(file, traits->metrics);
    } else if (name == "tuning.toml") {
      ReadInto(file, traits->tuning);
    } else if (name == "console.toml") {
      ReadInto(file, traits->console);
    } else {
      throw InputError(file.path +
                       ": an engine's files are engine.toml, trace.toml, setup.toml, flags.toml, server.toml, "
                       "metrics.toml, console.toml and tuning.toml");
    }
  }
  if (engine.name.empty()) throw InputError("engine " + id + " has no `name` in its engine.toml");
  return engine;
}

ConsoleTraits ReadConsole(const TomlFile& file) {
  ConsoleTraits console;
  ReadInto(file, console);
  return console;
}

SetupTraits ReadSetup(const TomlFile& file) {
  SetupTraits setup;
  ReadInto(file, setup);
  return setup;
}

std::map<std::string, ProfilerAdvice, std::less<>> ReadProfilerAdvice(const TomlFile& file) {
  std::map<std::string, ProfilerAdvice, std::less<>> all;
  TableReader::Parse(file, [&](const TableReader& top) {
    for (const std::string& name : top.Keys()) {
      ProfilerAdvice& advice = all[name];
      top.Table(name).Read({{"gpu", advice.gpu},
                            {"launches", advice.launches},
                            {"markers", advice.markers},
                            {"ranges", advice.ranges},
                            {"lost_kernels", advice.lost_kernels},
                            {"graph_nodes", advice.graph_nodes},
                            {"stacks", advice.stacks},
                            {"shapes", advice.shapes}});
    }
  });
  return all;
}

FrameRules ReadFrameRules(const TomlFile& file) {
  FrameRules rules;
  ReadInto(file, rules);
  return rules;
}

}  // namespace stepscope::engines
