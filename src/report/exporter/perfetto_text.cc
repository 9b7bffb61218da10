#include "report/exporter/perfetto_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/core/json.h"
#include "base/core/json_writer.h"
#include "base/core/version.h"

namespace stepscope::exporter {
namespace {

constexpr int kPerfettoVersion = 1;

Json DistributionOf(const ExportedTrace& trace) {
  Json info = Json::object();
  if (trace.identity.rank_known) info["rank"] = trace.identity.rank;
  if (trace.identity.world_size) info["world_size"] = *trace.identity.world_size;
  for (const model::ProcessGroup& group : trace.extract.metadata.groups) {
    info["pg_config"].push_back({{"pg_name", group.name},
                                 {"pg_desc", group.description},
                                 {"pg_size", group.ranks.size()},
                                 {"ranks", group.ranks}});
  }
  return info;
}

// Returns the profiler's own keys, and extra keys for what was known only from the file's name or folder.
Json MetadataOf(const ExportedTrace& trace, Nanos origin) {
  const model::Metadata& metadata = trace.extract.metadata;
  Json json{{"baseTimeNanoseconds", std::max<Nanos>(origin, 0)}};
  json["deviceProperties"] = JsonArray(metadata.devices, [](const model::Device& device) {
    return Json{{"id", device.id},
                {"name", device.name},
                {"totalGlobalMem", device.memory_bytes},
                {"computeMajor", device.compute_major},
                {"computeMinor", device.compute_minor},
                {"numSms", device.sm_count},
                {"warpSize", device.warp_size}};
  });
  if (Json info = DistributionOf(trace); !info.empty()) json["distributedInfo"] = std::move(info);
  // Readers recognise the vendor by this key. Its value, the version, is not known.
  if (!metadata.vendor.empty())
    json[metadata.vendor == "amd" ? "hip_runtime_version" : "cuda_runtime_version"] = nullptr;
  if (!metadata.trace_id.empty()) json["trace_id"] = metadata.trace_id;
  if (!metadata.host_name.empty()) json["host_name"] = metadata.host_name;
  if (metadata.synthetic) json["stepscope_synthetic"] = 1;
  if (!metadata.profiler.empty()) json["stepscope_profiler"] = metadata.profiler;
  if (!trace.identity.engine.empty()) json["stepscope_engine"] = trace.identity.engine;
  const auto& stages = trace.extract.stages;
  if (!stages.empty() && std::ranges::count(stages, stages.front()) == std::ssize(stages))
    json["stepscope_stage"] = EnumName(stages.front());
  json["stepscope_clock_offset_ns"] = trace.clock_offset;
  return json;
}

std::string_view CategoryOf(const Description& description, std::string_view name) {
  const bool driver = description.kind == Kind::kCall && name.starts_with("cu") && !name.starts_with("cuda");
  return driver ? "cuda_driver" : EnumName(description.kind);
}

std::string HeadOf(std::string_view category, std::string_view name) {
  return fmt::format(R"({{"ph":"X","cat":"{}","name":{})", category, JsonString(name));
}

// Returns an object's members without its braces, each preceded by a comma.
std::string MembersOf(const Json& object) {
  const std::string text = DumpJson(object, -1);
  return object.empty() ? "" : "," + text.substr(1, text.size() - 2);
}

}  // namespace

std::vector<std::string> LabelsOf(const ExportedRun& run) {
  if (run.traces.size() <= 1) return std::vector<std::string>(run.traces.size());
  // Ranks are padded with zeros, because viewers sort processes by name.
  const std::size_t digits = std::to_string(run.traces.back().identity.rank).size();
  std::vector<std::string> labels;
  std::map<std::string, int> uses;
  for (const ExportedTrace& trace : run.traces) {
    const engines::Coordinates& at = trace.identity.coordinates;
    std::string label = fmt::format("rank {:0{}}", trace.identity.rank, digits);
    for (const auto& [tag, value] : {std::pair("TP", at.tensor), std::pair("DP", at.data), std::pair("PP", at.pipeline),
                                     std::pair("EP", at.expert)}) {
      if (value) label += fmt::format(" {}{}", tag, *value);
    }
    const int use = ++uses[label];
    labels.push_back(use == 1 ? label : fmt::format("{} #{}", label, use));
  }
  return labels;
}

std::string OpeningOf(const ExportedRun& run, const std::vector<std::string>& labels) {
  // IsOwnExport() relies on this key coming first.
  Json json{{"stepscope_export", kPerfettoVersion},
            {"stepscope_version", Version()},
            {"schemaVersion", 1},
            {"displayTimeUnit", "ms"}};
  json.update(run.traces.empty() ? Json{{"baseTimeNanoseconds", std::max<Nanos>(run.origin, 0)}}
                                 : MetadataOf(run.traces.front(), run.origin));
  if (run.traces.size() > 1) {
    for (std::size_t i = 0; i < labels.size(); ++i)
      json["stepscope_ranks"][labels[i]] = MetadataOf(run.traces[i], run.origin);
  }
  return "{" + MembersOf(json).substr(1) + ",\n\"traceEvents\":[";
}

DescriptionText TextOf(const Description& description, const model::NamePool& names) {
  Json arguments = Json::object();
  const auto text = [&](const char* key, NameId name) {
    if (name != NameId::kNone) arguments[key] = names[name];
  };
  std::string lists;
  const auto list = [&](const char* key, NameId name) {
    if (name == NameId::kNone) return;
    const std::string_view value = names[name];
    // In a damaged trace, the list may not be valid JSON.
    const bool valid = value.starts_with('[') && Json::accept(value);
    lists += fmt::format(",\"{}\":{}", key, valid ? std::string(value) : JsonString(value));
  };
  list("Input Dims", description.inputs.dims);
  list("Input type", description.inputs.types);
  list("Concrete Inputs", description.inputs.values);
  text("kernel", description.kernel);
  if (description.bytes != 0) arguments["bytes"] = description.bytes;
  if (const model::Collective& collective = description.collective; collective.name != NameId::kNone) {
    text("Collective name", collective.name);
    text("Process Group Name", collective.group);
    text("Process Group Description", collective.group_description);
    text("Process Group Ranks", collective.ranks);
    text("dtype", collective.type);
    arguments["In msg nelems"] = collective.elements_in;
    arguments["Out msg nelems"] = collective.elements_out;
  }
  if (IsOnGpu(description.kind)) {
    arguments["category"] = EnumName(description.category);
    text("operator", description.source_operator);
    text("module", description.module);
    text("source", description.location);
  }
  const std::string_view name = names[description.name];
  return {HeadOf(CategoryOf(description, name), name), lists + MembersOf(arguments)};
}

DescriptionText TextOf(const SelectedStep& selected) {
  const timeline::Step& step = selected.step;
  Json arguments{{"step", selected.number}, {"gpu_events", selected.events}, {"busy_ns", step.busy}};
  if (step.load.batch) arguments["batch"] = *step.load.batch;
  if (step.load.tokens) arguments["tokens"] = *step.load.tokens;
  return {HeadOf("stepscope_step", fmt::format("step {}: {}", selected.number, EnumName(step.load.stage))),
          MembersOf(arguments)};
}

}  // namespace stepscope::exporter
