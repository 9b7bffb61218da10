#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>

#include "app/api/outputs.h"
#include "app/cli/client_flags.h"
#include "app/cli/load_flags.h"
#include "base/core/error.h"
#include "base/core/text.h"
#include "serving/workload/mix.h"

namespace stepscope::cli {
namespace {

using workload::DatasetName;

void ApplyVllmDefaults(const CLI::App& app, bench::BenchOptions& options, ServerFlags& server) {
  const auto unless_given = [&](const char* flag, auto& target, auto value) {
    if (app.count(flag) == 0) target = value;
  };
  workload::DatasetOptions& dataset = options.dataset;
  unless_given("--random-range-ratio", dataset.random_range_ratio, 0);
  if (dataset.random_range_ratio >= 1)
    throw InputError("with --as-vllm, --random-range-ratio must be below 1. Use 0 for fixed lengths.");
  dataset.range_is_two_sided = options.exact_rate = true;
  unless_given("--random-output-len", dataset.random_output_len, 128);
  unless_given("--seed", dataset.seed, 0U);
  unless_given("--warmup-requests", options.warmup_requests, 0);
  unless_given("--temperature", options.client.temperature, std::optional<double>());
  unless_given("--ignore-eos", options.client.ignore_eos,
               dataset.IsRandom() || dataset.Name() == DatasetName::kTimedTrace);
  if (dataset.Name() == DatasetName::kCustom) unless_given("--custom-output-len", dataset.file_output_len, 256);
  if (dataset.Name() == DatasetName::kBurstGpt) unless_given("--self-timed", dataset.replay.timed, false);
  if (server.backend.empty()) server.backend = "openai";
  if (server.port == 0) server.port = engines::FindEngine("vllm")->server.default_port;
}

void WarnOfAmbiguousRangeRatio(const CLI::App& app, const std::string& backend, bench::BenchOptions& options) {
  const workload::DatasetOptions& dataset = options.dataset;
  const auto is_given = [&](const std::string& name) { return app.count(name) > 0; };
  const bool looks_like_vllm = backend.starts_with("vllm") || backend.starts_with("openai") ||
                               std::ranges::any_of(KnownClientFlags().vllm_only, is_given);
  if (!looks_like_vllm || !dataset.IsRandom() || dataset.random_range_ratio == 1) return;
  const double length = dataset.Lengths().front().input, ratio = dataset.random_range_ratio;
  options.warnings.push_back(
      {"vllm_meanings",
       fmt::format(
           "prompts have {:.0f} to {:.0f} tokens, which is what SGLang's and InferenceX's clients mean by "
           "--random-range-ratio {}. Only `vllm bench serve` reads it as {:.0f} to {:.0f}; if the command was written "
           "for that, pass --as-vllm.",
           std::max(1.0, length * ratio), length, ratio, length * (1 - ratio), length * (1 + ratio))});
}

// Each data set has its own flags for lengths. The other clients silently ignore those of another data set.
void WarnOfUnusedLengths(const CLI::App& app, bench::BenchOptions& options) {
  const workload::DatasetOptions& dataset = options.dataset;
  const auto check = [&](bool is_used, const char* remedy, std::initializer_list<const char*> flags) {
    std::vector<std::string> given;
    for (const char* flag : flags) {
      if (!is_used && app.count(flag) > 0) given.emplace_back(flag);
    }
    if (given.empty()) return;
    options.warnings.push_back(
        {"unused_flag", fmt::format("this workload does not use {}. {}", Join(given, ", "), remedy)});
  };
  check(dataset.IsRandom(), "Such flags apply only to --dataset-name random.",
        {"--random-input-len", "--input-len", "--random-output-len", "--random-prefix-len"});
  check(dataset.Name() == DatasetName::kSharedPrefix,
        "Such flags apply only to --dataset-name generated-shared-prefix.",
        {"--gsp-num-groups", "--gsp-prompts-per-group", "--gsp-system-prompt-len", "--gsp-question-len",
         "--gsp-output-len"});
  check(dataset.Name() == DatasetName::kPrefixRepetition, "Such flags apply only to --dataset-name prefix_repetition.",
        {"--prefix-repetition-num-prefixes", "--prefix-repetition-prefix-len", "--prefix-repetition-suffix-len",
         "--prefix-repetition-output-len"});
  check(!dataset.IsGenerated(), "Such flags apply only to a file of prompts.",
        {"--sharegpt-output-len", "--custom-output-len"});
  const workload::SharedPrefixOptions& gsp = dataset.shared_prefix;
  check(dataset.Name() != DatasetName::kSharedPrefix ||
            dataset.num_prompts == std::int64_t{gsp.groups} * gsp.prompts_per_group,
        "It sends --gsp-prompts-per-group prompts for each of --gsp-num-groups.", {"--num-prompts"});
}

void ResolveMix(const CLI::App& app, const std::string& text, workload::DatasetOptions& dataset) {
  if (app.count("--mix") == 0) return;
  dataset.mix = workload::ParseMix(text);
  if (!dataset.IsRandom() || !dataset.path.empty()) {
    throw InputError(fmt::format(
        "--mix makes random prompts, so it does not go with {}. Leave one of them out.",
        dataset.path.empty() ? fmt::format("--dataset-name {}", EnumName(dataset.Name())) : "--dataset-path"));
  }
  for (const char* flag : {"--random-input-len", "--random-output-len", "--input-len", "--output-len"}) {
    if (app.count(flag) > 0)
      throw InputError(fmt::format("--mix and {} both give the requests' lengths. Leave one of them out.", flag));
  }
  double input = 0, output = 0;
  for (const workload::MixPart& part : dataset.mix) {
    input += part.share * part.input;
    output += part.share * part.output;
  }
  dataset.random_input_len = static_cast<int>(std::lround(input));
  dataset.random_output_len = static_cast<int>(std::lround(output));
}

void ResolveArrivals(const LoadFlags& flags, bench::BenchOptions& options) {
  const bool has_rates = flags.ramp.from > 0 && flags.ramp.to > 0;
  if (flags.ramp_shape.empty() ? flags.ramp.from + flags.ramp.to > 0 : !has_rates)
    throw InputError("a ramp needs all of --ramp-up-strategy, --ramp-up-start-rps and --ramp-up-end-rps.");
  std::ranges::replace_if(
      options.rates, [](double rate) { return std::isinf(rate); }, 0);
  const bool has_rate = std::ranges::any_of(options.rates, [](double rate) { return rate > 0; });
  if (const auto shape = ParseEnum<load::RampShape>(flags.ramp_shape)) {
    if (has_rate) throw InputError("a ramp replaces --request-rate. Leave one of them out.");
    options.ramp = {*shape, flags.ramp.from, flags.ramp.to};
  }
  // Given a rate, vLLM's client sends BurstGPT's lengths at that rate and ignores the file's times.
  std::optional<bool>& timed = options.dataset.replay.timed;
  if (!timed && (has_rate || options.ramp) && options.dataset.Name() == DatasetName::kBurstGpt) timed = false;
}

}  // namespace

bench::BenchOptions ResolveLoad(const CLI::App& app, const LoadFlags& flags, ServerFlags& server) {
  bench::BenchOptions options = flags.options;
  workload::DatasetOptions& dataset = options.dataset;
  if (flags.as_vllm) ApplyVllmDefaults(app, options, server);
  if (app.count("--seed") > 0 && !dataset.token_seed) dataset.token_seed = dataset.seed;
  dataset.replay.whole_file = app.count("--num-prompts") == 0;
  if (app.count("--request-timeout") > 0) options.client.expected_silence_s = options.client.timeout_s;
  dataset.random_input_len = flags.input_len.value_or(dataset.random_input_len);
  if (flags.custom_output_len > 0) dataset.file_output_len = flags.custom_output_len;
  if (flags.output_len) {
    dataset.random_output_len = dataset.file_output_len = *flags.output_len;
    dataset.prefix_repetition.output_len = dataset.shared_prefix.output_len = *flags.output_len;
  }
  ResolveMix(app, flags.mix, dataset);
  WarnOfUnusedLengths(app, options);
  if (!flags.as_vllm) WarnOfAmbiguousRangeRatio(app, server.backend, options);
  if ((flags.group_distribution == "zipf") != dataset.shared_prefix.zipf_alpha.has_value())
    throw InputError("--gsp-group-distribution zipf and --gsp-zipf-alpha must be given together.");
  if (app.count("--gsp-num-turns") > 0 && dataset.max_turns == 0) dataset.max_turns = dataset.turns;
  if (app.count("--gsp-num-turns") == 0 && dataset.multi_turn && dataset.IsGenerated()) dataset.turns = 3;
  dataset.multi_turn |= dataset.turns > 1;
  std::erase(dataset.adapters, "");
  if (Printable(dataset.request_id_prefix) != dataset.request_id_prefix)
    throw InputError("--request-id-prefix goes into a header, so it cannot hold a control character.");
  ResolveArrivals(flags, options);
  for (const std::string& pair : flags.metadata) {
    if (pair.empty()) continue;
    if (!Contains(pair, "=")) throw InputError(fmt::format("--metadata {} is not KEY=VALUE.", pair));
    options.saved.metadata[pair.substr(0, pair.find('='))] = pair.substr(pair.find('=') + 1);
  }
  options.saved.wanted |= options.saved.append;
  if (options.saved.wanted && !options.saved.name.empty())
    api::RefuseToOverwrite({"--result-filename", std::filesystem::path(options.saved.folder) / options.saved.name},
                           {dataset.path, options.output_file});
  options.client.backend = server.backend;
  return options;
}

}  // namespace stepscope::cli
