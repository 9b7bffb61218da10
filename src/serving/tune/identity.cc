#include "serving/tune/identity.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string>
#include <system_error>
#include <utility>

#include "base/core/error.h"
#include "base/core/files.h"
#include "base/core/text.h"
#include "base/core/units.h"
#include "serving/accuracy/sha256.h"
#include "serving/profile/folders.h"
#include "serving/tune/folder.h"

namespace stepscope::tune {
namespace {

// A larger file in a command is a model or a compiled program.
constexpr std::uintmax_t kLargestScriptBytes = 1 << 20;
// Generated text differs a little in its number of tokens.
constexpr double kMostChangeInTokens = 0.05;

void AddChecksum(const std::string& name, std::uintmax_t most_bytes, Json& files) {
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(name, error);
  if (!error)
    files[ValidUtf8(name)] =
        size > most_bytes ? FormatCount(static_cast<std::int64_t>(size), "byte") : accuracy::Sha256(ReadFile(name));
}

std::string DescribeEngine(const Launch& launch) {
  const engines::Engine* known = engines::FindEngine(launch.engine);
  const engines::Engine& engine = known == nullptr ? engines::UnknownEngine() : *known;
  return fmt::format("{} {}", engine.name,
                     launch.SettingsFor(engine).Setting("version").value_or("of no stated version"));
}

}  // namespace

Json IdentityOf(const TuneOptions& options, const Plan& plan, const secrets::Redactor& redactor) {
  constexpr std::uintmax_t kAnySize = std::numeric_limits<std::uintmax_t>::max();
  Json files = Json::object();
  AddChecksum(options.bench.dataset.path, kAnySize, files);
  if (options.evaluation) AddChecksum(options.evaluation->data_path, kAnySize, files);
  const server::LaunchLine line(options.command, plan.engine);
  if (!line.config_flags().empty())
    files["the file of options"] = accuracy::Sha256(Join(redactor.CommandLine(line.config_flags()), "\n"));
  // Only programs and scripts: other words may name files that the server writes.
  for (std::size_t i = 0; i < options.command.size(); ++i) {
    const std::string& word = options.command[i];
    if (i == 0 || (line.names_engine() && i == line.first()) || word.ends_with(".sh") || word.ends_with(".py"))
      AddChecksum(word, kLargestScriptBytes, files);
  }
  return {{"command", plan.command},
          {"objective", plan.objective.field()},
          {"load", redactor.CommandLine(options.load_flags)},
          {"files", redactor.Value(std::move(files))}};
}

void RequireSameBaseline(const Launch& stored, const Launch& fresh, const std::filesystem::path& folder) {
  const auto require = [&](bool is_same, const char* what, const auto& then, const auto& now) {
    if (is_same) return;
    throw InputError(
        fmt::format("{} holds a search with another {}: it had {}, and this one has {}. Choose another --output-dir.",
                    folder.string(), what, then, now));
  };
  require(DescribeEngine(stored) == DescribeEngine(fresh), "engine", DescribeEngine(stored), DescribeEngine(fresh));
  const results::Run &then = stored.runs.front().run, &now = fresh.runs.front().run;
  require(then.model == now.model, "model", then.model, now.model);
  require(then.requests() == now.requests(), "load", FormatCount(then.requests(), "request"), now.requests());
  const double tokens_then = then.input_tokens.value_or(0), tokens_now = now.input_tokens.value_or(0);
  require(then.failed > 0 || now.failed > 0 || std::abs(tokens_now - tokens_then) <= kMostChangeInTokens * tokens_then,
          "load", fmt::format("{:.1f} tokens in a prompt", tokens_then), fmt::format("{:.1f}", tokens_now));
}

TuneOptions WithStoredDefaults(TuneOptions options) {
  if (options.output_dir.empty() ||
      !HoldsFirstVersion(profile::PathMap(options.path_maps).OutputFolder(options.output_dir)))
    return options;
  workload::DatasetOptions& dataset = options.bench.dataset;
  if (std::ranges::count(options.load_flags, "--random-range-ratio") == 0) dataset.random_range_ratio = 0;
  dataset.replay.whole_file = false;
  return options;
}

}  // namespace stepscope::tune
