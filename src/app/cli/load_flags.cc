#include "app/cli/load_flags.h"

#include <fmt/core.h>

#include <cmath>

#include "app/cli/flags.h"
#include "base/core/error.h"
#include "base/core/numbers.h"
#include "base/core/text.h"

namespace stepscope::cli {
namespace {

constexpr double kMinRate = 0.000001;
constexpr int kMaxTurns = 10'000;

void AddGeneratedPromptFlags(CLI::App& app, LoadFlags& flags) {
  workload::DatasetOptions& dataset = flags.options.dataset;
  AddNumber(app, "--random-input-len", dataset.random_input_len, 1);
  AddNumber(app, "--random-output-len", dataset.random_output_len, 1);
  AddNumber(app, "--random-range-ratio", dataset.random_range_ratio, 0, 1)->type_name("0..1");
  AddNumber(app, "--random-prefix-len", dataset.random_prefix_len, 0);
  AddNumber(app, "--input-len", flags.input_len, 1);
  AddNumber(app, "--output-len", flags.output_len, 1);
  AddOption(app, "--mix", flags.mix)->type_name("SHARE:IN:OUT,...");

  workload::SharedPrefixOptions& gsp = dataset.shared_prefix;
  AddNumber(app, "--gsp-num-groups", gsp.groups, 1);
  AddNumber(app, "--gsp-prompts-per-group", gsp.prompts_per_group, 1);
  AddNumber(app, "--gsp-system-prompt-len", gsp.prefix_len, 0);
  AddNumber(app, "--gsp-question-len", gsp.question_len, 1);
  AddNumber(app, "--gsp-output-len", gsp.output_len, 1);
  AddNumber(app, "--gsp-range-ratio", gsp.range_ratio, 0, 1)->type_name("0..1");
  AddFlag(app, "--gsp-ordered", gsp.ordered);
  AddFlag(app, "--gsp-send-routing-key", gsp.send_routing_key);
  AddOption(app, "--gsp-group-distribution", flags.group_distribution)->check(CLI::IsMember({"uniform", "zipf"}));
  AddNumber(app, "--gsp-zipf-alpha", gsp.zipf_alpha, 0.001, 100);

  workload::PrefixRepetitionOptions& repetition = dataset.prefix_repetition;
  AddNumber(app, "--prefix-repetition-num-prefixes", repetition.prefixes, 1);
  AddNumber(app, "--prefix-repetition-prefix-len", repetition.prefix_len, 0);
  AddNumber(app, "--prefix-repetition-suffix-len", repetition.suffix_len, 1);
  AddNumber(app, "--prefix-repetition-output-len", repetition.output_len, 1);
}

void AddPromptFlags(CLI::App& app, LoadFlags& flags) {
  workload::DatasetOptions& dataset = flags.options.dataset;
  app.option_defaults()->group("Benchmark prompts");
  AddChoice<workload::DatasetName>(app, "--dataset-name", dataset.name)
      ->transform(RefuseUnsupportedValue())  // Unlike a check, a transform runs before the choices are tested.
      ->type_name("NAME");
  AddOption(app, "--dataset-path", dataset.path)->type_name("FILE");
  AddNumber(app, "--num-prompts", dataset.num_prompts, 1);
  AddGeneratedPromptFlags(app, flags);

  AddNumber(app, "--sharegpt-output-len", dataset.file_output_len, 1);
  AddNumber(app, "--custom-output-len", flags.custom_output_len, -1);
  AddNumber(app, "--sharegpt-context-len", dataset.file_context_len, 1);
  AddNumber(app, "--dataset-offset", dataset.file_offset, 0);
  AddFlag(app, "!--disable-shuffle", dataset.shuffle);
  AddFlag(app, "!--no-oversample", dataset.oversample);
  AddOption(app, "--prompt-suffix", dataset.prompt_suffix);

  AddFlag(app, "--multi-turn", dataset.multi_turn);
  AddOption(app, "--gsp-num-turns", dataset.turns)->check(Between(1, kMaxTurns));
  AddNumber(app, "--agentic-max-turns", dataset.max_turns, 1);
  AddNumber(app, "--multi-turn-delay-ms", dataset.turn_delay_ms, 0);

  AddOption(app, "--lora-name", dataset.adapters)
      ->expected(0, CLI::detail::expected_max_vector_size)
      ->type_name("NAME");
  AddChoice<workload::AdapterChoice>(app, "--lora-request-distribution", dataset.adapter_choice);
  AddNumber(app, "--lora-zipf-alpha", dataset.adapter_skew, 1, 1000);
}

void AddArrivalFlags(CLI::App& app, LoadFlags& flags) {
  bench::BenchOptions& options = flags.options;
  app.option_defaults()->group(kArrivalsGroup);
  AddOption(app, "--max-concurrency", options.concurrencies)->delimiter(',')->check(Between(1, kMaxCount));
  AddOption(app, "--request-rate", options.rates)->delimiter(',')->check(Between(kMinRate, INFINITY));
  AddNumber(app, "--burstiness", options.burstiness, 0.001, INFINITY);
  AddOption(app, "--ramp-up-strategy", flags.ramp_shape)->check(CLI::IsMember(EnumNames<load::RampShape>()));
  AddNumber(app, "--ramp-up-start-rps", flags.ramp.from, kMinRate);
  AddNumber(app, "--ramp-up-end-rps", flags.ramp.to, kMinRate);

  workload::ReplayOptions& replay = options.dataset.replay;
  AddFlag(app, "--self-timed,!--no-self-timed", replay.timed);
  AddNumber(app, "--mooncake-slowdown-factor", replay.slowdown, kMinRate);
  AddNumber(app, "--timed-trace-sec-multiplier", replay.seconds_per_unit, 1e-12);
  AddNumber(app, "--timed-trace-chunk-hash-size", replay.block_tokens, 1);
  AddOption(app, "--timed-trace-label-timestamp", replay.time_key);
  AddOption(app, "--timed-trace-label-input-length", replay.input_key);
  AddOption(app, "--timed-trace-label-output-length", replay.output_key);
  AddOption(app, "--timed-trace-label-hash-ids", replay.blocks_key);
}

std::string FlagForField(const std::string& field) { return "--" + Replaced(field, "_", "-"); }

// Adds a flag that sets one field of the request's body.
template <typename T>
CLI::Option* AddBodyField(CLI::App& app, const std::string& field, Json& body) {
  return app.add_option_function<T>(FlagForField(field), [&body, field](const T& value) { body[field] = value; });
}

void AddRequestFlags(CLI::App& app, LoadFlags& flags) {
  load::ClientOptions& client = flags.options.client;
  workload::DatasetOptions& dataset = flags.options.dataset;
  app.option_defaults()->group("Benchmark requests");
  AddOption(app, "--endpoint", client.route)->type_name("ROUTE");
  AddFlag(app, "--apply-chat-template", client.must_chat);
  AddFlag(app, "!--disable-stream", client.stream);
  AddFlag(app, "--ignore-eos,!--disable-ignore-eos", client.ignore_eos);
  AddNumber(app, "--temperature", client.temperature, 0, 100);
  AddNumber(app, "--top-p", client.top_p, 0, 1);
  AddBodyField<int>(app, "top_k", client.sampling);
  for (const char* field : {"min_p", "frequency_penalty", "presence_penalty", "repetition_penalty"})
    AddBodyField<double>(app, field, client.sampling)->check(Between(-100, 100));
  AddNumber(app, "--logprobs", client.logprobs, 0);
  for (const char* field : {"return_logprob", "return_routed_experts"})
    app.add_flag_callback(FlagForField(field), [&client, field] { client.native_fields[field] = true; });
  AddBodyField<int>(app, "logprob_start_len", client.native_fields);
  AddBodyField<std::vector<int>>(app, "token_ids_logprob", client.native_fields);
  AddNumber(app, "--beam-width", client.beam_width, 1);
  AddOption(app, "--extra-request-body", client.extra_body)->type_name("JSON");
  AddOption(app, "--chat-template-kwargs", client.template_arguments)->type_name("JSON");
  AddOption(app, "--request-id-prefix", dataset.request_id_prefix);
  AddSeconds(app, "--request-timeout", client.timeout_s);
  AddOption(app, "--seed", dataset.seed);
  AddOption(app, "--token-seed", dataset.token_seed);
}

void SetLimits(const std::vector<std::string>& pairs, requests::SummaryOptions& summary_options) {
  for (const std::string& pair : pairs) {
    const std::size_t colon = pair.find(':');
    const auto latency = ParseEnum<requests::Latency>(pair.substr(0, colon));
    const double limit =
        colon == pair.npos ? -1 : ParseNumber<double>(std::string_view(pair).substr(colon + 1)).value_or(-1);
    if (!latency || !std::isfinite(limit) || limit < 0) {
      throw InputError(fmt::format(
          "--goodput {} is not a limit. Give ttft, tpot or e2el with milliseconds, such as --goodput ttft:500 tpot:50.",
          pair));
    }
    summary_options.limits_ms[*latency] = limit;
  }
}

void AddResultFlags(CLI::App& app, LoadFlags& flags) {
  bench::BenchOptions& options = flags.options;
  app.option_defaults()->group("Benchmark runs and results");
  AddNumber(app, "--repeat", options.repeats, 1);
  AddNumber(app, "--warmup-requests", options.warmup_requests, 0);
  AddFlag(app, "--flush-cache", options.flush_cache);
  AddSeconds(app, "--flush-cache-timeout", options.flush_timeout_s);
  app.add_option_function<std::vector<std::string>>(
         "--goodput", [&options](const auto& pairs) { SetLimits(pairs, options.summary_options); })
      ->delimiter(',')
      ->type_name("KEY:MS");
  AddOption(app, "--metric-percentiles", options.summary_options.percentiles)->delimiter(',')->check(Between(0, 100));
  AddNumber(app, "--steady-state-concurrency-ratio", options.summary_options.steady_ratio, 0.001, 1)->type_name("0..1");
  AddOption(app, "--output-file", options.output_file)->type_name("FILE");
  AddFlag(app, "--output-details", options.details);
  AddOption(app, "--tag", options.tag);
  AddFlag(app, "--save-result", options.saved.wanted);
  AddFlag(app, "--append-result", options.saved.append);
  AddOption(app, "--result-dir", options.saved.folder)->type_name("DIR");
  AddOption(app, "--result-filename", options.saved.name)->type_name("NAME");
  AddOption(app, "--metadata", flags.metadata)
      ->expected(0, CLI::detail::expected_max_vector_size)
      ->type_name("KEY=VALUE");
  AddFlag(app, "--as-vllm", flags.as_vllm);
}

}  // namespace

void AddLoadFlags(CLI::App& app, LoadFlags& flags) {
  AddPromptFlags(app, flags);
  AddArrivalFlags(app, flags);
  AddRequestFlags(app, flags);
  AddResultFlags(app, flags);
  AddUnsupportedFlags(app, flags.options.warnings);
  // As in the other clients, the last of a repeated flag wins, so that a script can override its common flags.
  for (CLI::Option* option : app.get_options()) {
    if (option->get_items_expected_max() == 1) option->take_last();
  }
}

}  // namespace stepscope::cli
