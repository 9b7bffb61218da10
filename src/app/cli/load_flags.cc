#include "app/cli/load_flags.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <cmath>

#include "app/api/outputs.h"
#include "app/cli/foreign_flags.h"
#include "base/core/error.h"
#include "base/core/numbers.h"
#include "base/core/text.h"

namespace stepscope::cli {
namespace {

using workload::DatasetName;

constexpr double kLeastRate = 0.000001;
constexpr int kMostTurns = 10'000;

void AddRandomFlags(CLI::App& app, LoadFlags& flags) {
  workload::DatasetOptions& dataset = flags.options.dataset;
  AddCount(app, "--random-input-len,--random-input", dataset.random_input_len, 1, "Tokens in each prompt");
  AddCount(app, "--random-output-len,--random-output", dataset.random_output_len, 1, "Tokens in each reply");
  app.add_option("--random-range-ratio", dataset.random_range_ratio,
                 "Draw each length between this share of it and all of it (default 1: the stated lengths)")
      ->check(Between(0, 1))
      ->type_name("0..1");
  AddCount(app, "--random-prefix-len", dataset.random_prefix_len, 0, "Further tokens that all prompts begin with");
  app.add_option("--input-len", flags.input_len, "The same as --random-input-len")->check(Between(1, kMostCount));
  app.add_option("--output-len", flags.output_len, "Tokens out, for any data set")->check(Between(1, kMostCount));
}

void AddPrefixFlags(CLI::App& app, LoadFlags& flags) {
  workload::SharedPrefixOptions& gsp = flags.options.dataset.shared_prefix;
  AddCount(app, "--gsp-num-groups", gsp.groups, 1, "generated-shared-prefix: its prefixes");
  AddCount(app, "--gsp-prompts-per-group", gsp.prompts_per_group, 1, "Requests for each");
  AddCount(app, "--gsp-system-prompt-len", gsp.prefix_len, 0, "Tokens of a prefix");
  AddCount(app, "--gsp-question-len", gsp.question_len, 1, "Tokens after it");
  AddCount(app, "--gsp-output-len", gsp.output_len, 1, "Tokens out");
  app.add_option("--gsp-range-ratio", gsp.range_ratio, "As --random-range-ratio (default 1)")
      ->check(Between(0, 1))
      ->type_name("0..1");
  app.add_flag("--gsp-ordered", gsp.ordered, "Send group after group");
  app.add_flag("--gsp-send-routing-key", gsp.send_routing_key, "Name the group in X-SGL-Routing-Key");
  app.add_option("--gsp-group-distribution", flags.group_distribution, "How requests fall to groups")
      ->check(CLI::IsMember({"uniform", "zipf"}));
  app.add_option("--gsp-zipf-alpha", gsp.zipf_alpha, "For zipf: group i has the weight i^-alpha")
      ->check(Between(0.001, 100));
  workload::PrefixRepetitionOptions& repetition = flags.options.dataset.prefix_repetition;
  AddCount(app, "--prefix-repetition-num-prefixes", repetition.prefixes, 1, "prefix_repetition: its prefixes");
  AddCount(app, "--prefix-repetition-prefix-len", repetition.prefix_len, 0, "Tokens of a prefix");
  AddCount(app, "--prefix-repetition-suffix-len", repetition.suffix_len, 1, "Tokens after it");
  AddCount(app, "--prefix-repetition-output-len", repetition.output_len, 1, "Tokens out");
}

void AddFileFlags(CLI::App& app, LoadFlags& flags) {
  workload::DatasetOptions& dataset = flags.options.dataset;
  AddCount(app, "--sharegpt-output-len", dataset.file_output_len, 1, "Tokens out, for prompts from a file");
  app.add_option("--custom-output-len", flags.custom_output_len, "The same; -1 is the file's own")
      ->check(Between(-1, kMostCount));
  AddCount(app, "--sharegpt-context-len", dataset.file_context_len, 1, "Leave out longer prompts of a file");
  AddCount(app, "--dataset-offset", dataset.file_offset, 0, "Begin so many prompts into a file");
  app.add_flag("!--disable-shuffle", dataset.shuffle, "Keep the prompts' order");
  app.add_flag("!--no-oversample", dataset.oversample, "Send a short file's prompts once only");
  app.add_option("--prompt-suffix", dataset.prompt_suffix, "Added to each prompt of a file");
  app.add_flag("--multi-turn", dataset.multi_turn, "Send conversations, with the server's replies");
  app.add_option("--gsp-num-turns,--multi-turn-num-turns,--mooncake-num-rounds", dataset.turns,
                 "Turns of each (default 1; with --multi-turn, 3)")
      ->check(Between(1, kMostTurns));
  AddCount(app, "--agentic-max-turns", dataset.most_turns, 1, "Of a file's conversations");
  AddCount(app, "--multi-turn-delay-ms", dataset.turn_delay_ms, 0, "From a reply to the next turn");
  app.add_option("--lora-name,--lora-modules", dataset.adapters, "Each request names one of these adapters")
      ->expected(0, CLI::detail::expected_max_vector_size)
      ->type_name("NAME");
  app.add_option_function<std::string>(
         "--lora-request-distribution,--lora-assignment",
         [&dataset](const std::string& name) {
           dataset.adapter_choice = ParseEnum<workload::AdapterChoice>(name).value_or(dataset.adapter_choice);
         },
         "How it is chosen")
      ->check(CLI::IsMember(EnumNames<workload::AdapterChoice>()));
  app.add_option("--lora-zipf-alpha", dataset.adapter_skew,
                 "For skewed: each gets so many times the next one's (default 1.5)")
      ->check(Between(1, 1000));
}

void AddPaceFlags(CLI::App& app, LoadFlags& flags) {
  bench::BenchOptions& options = flags.options;
  app.option_defaults()->group(kPaceGroup);
  app.add_option("--max-concurrency,--multi-turn-concurrency", options.concurrencies,
                 "Default: no limit. A list, such as 1,8,64, is a sweep")
      ->delimiter(',')
      ->check(Between(1, kMostCount))
      ->type_name("N");
  app.add_option("--request-rate", options.rates, "Requests a second (default inf). A list is a sweep")
      ->delimiter(',')
      ->check(Between(kLeastRate, INFINITY));
  app.add_option("--burstiness", options.burstiness, "1 is Poisson (the default), less is burstier, and inf is even")
      ->check(Between(0.001, INFINITY));
  app.add_option("--ramp-up-strategy", flags.ramp_shape, "In place of one rate")
      ->check(CLI::IsMember(EnumNames<load::RampShape>()));
  app.add_option("--ramp-up-start-rps", flags.ramp.from, "The first request's rate")
      ->check(Between(kLeastRate, kMostCount));
  app.add_option("--ramp-up-end-rps", flags.ramp.to, "The last one's")->check(Between(kLeastRate, kMostCount));
  workload::ReplayOptions& replay = options.dataset.replay;
  app.add_flag_function(
      "--self-timed,--use-trace-timestamps,!--no-self-timed",
      [&replay](std::int64_t count) { replay.timed = count > 0; }, "Keep a replayed file's times (the default)");
  app.add_option("--mooncake-slowdown-factor", replay.slowdown, "2 replays at half the speed")
      ->check(Between(kLeastRate, kMostCount));
  app.add_option("--timed-trace-sec-multiplier", replay.seconds_per_unit,
                 "Seconds in a unit of its times (default: by the file)")
      ->check(Between(1e-12, kMostCount));
  app.add_option("--timed-trace-chunk-hash-size", replay.block_tokens,
                 "Tokens in one of its blocks (default: by the file)")
      ->check(Between(1, kMostCount));
  for (const auto& [name, key] : {std::pair("timestamp", &replay.time_key),
                                  {"input-length", &replay.input_key},
                                  {"output-length", &replay.output_key},
                                  {"hash-ids", &replay.blocks_key}}) {
    app.add_option(std::string("--timed-trace-label-") + name, *key,
                   fmt::format("The name of its {} field, where that is unusual", name));
  }
}

void AddRequestFlags(CLI::App& app, LoadFlags& flags) {
  load::ClientOptions& client = flags.options.client;
  app.option_defaults()->group("Benchmark requests");
  app.add_option("--endpoint", client.route, "The route's path, where it is not the back end's")->type_name("ROUTE");
  app.add_flag("--apply-chat-template", client.must_chat, "Use the chat route, so that the server applies it");
  app.add_flag("!--disable-stream", client.stream, "Ask for whole replies");
  app.add_flag("--ignore-eos,!--disable-ignore-eos", client.ignore_eos,
               "Have every reply reach its length (the default)");
  app.add_option("--temperature", client.temperature, "Default 0")->check(Between(0, 100));
  app.add_option("--top-p", client.top_p, "Default: the server's")->check(Between(0, 1));
  app.add_option_function<int>(
      "--top-k", [&client](int k) { client.sampling["top_k"] = k; }, "Likewise");
  for (const std::string name : {"min_p", "frequency_penalty", "presence_penalty", "repetition_penalty"}) {
    app.add_option_function<double>(
           "--" + Replaced(name, "_", "-"), [&client, name](double value) { client.sampling[name] = value; },
           "Likewise")
        ->check(Between(-100, 100));
  }
  app.add_option("--logprobs,--top-logprobs-num", client.logprobs, "Ask for so many for each token")
      ->check(Between(0, kMostCount));
  for (const std::string name : {"return_logprob", "return_routed_experts"}) {
    app.add_flag_callback(
        "--" + Replaced(name, "_", "-"), [&client, name] { client.native_fields[name] = true; },
        "On SGLang's own route");
  }
  app.add_option_function<int>(
      "--logprob-start-len", [&client](int at) { client.native_fields["logprob_start_len"] = at; }, "Likewise");
  app.add_option_function<std::vector<int>>(
      "--token-ids-logprob",
      [&client](const std::vector<int>& ids) { client.native_fields["token_ids_logprob"] = ids; }, "Likewise");
  AddCount(app, "--beam-width", client.beam_width, 1, "FlashRec's n");
  app.add_option("--extra-request-body,--extra-body", client.extra_body, "Merged into each request")->type_name("JSON");
  app.add_option("--chat-template-kwargs", client.template_arguments, "For the chat route")->type_name("JSON");
  app.add_option("--request-id-prefix", flags.options.dataset.request_id_prefix,
                 "Sent with each one's number as x-request-id");
  AddSeconds(app, "--request-timeout", client.timeout_s, "A slower request fails (default 6 hours)");
}

void SetLimits(const std::vector<std::string>& pairs, bench::Measures& measures) {
  for (const std::string& pair : pairs) {
    const std::size_t colon = pair.find(':');
    const auto latency = ParseEnum<bench::Latency>(pair.substr(0, colon));
    const double limit =
        colon == pair.npos ? -1 : ParseNumber<double>(std::string_view(pair).substr(colon + 1)).value_or(-1);
    if (!latency || !std::isfinite(limit) || limit < 0) {
      throw InputError(fmt::format(
          "--goodput {} is not a limit. Give ttft, tpot or e2el with milliseconds, such as --goodput ttft:500 tpot:50.",
          pair));
    }
    measures.limits_ms[*latency] = limit;
  }
}

void AddResultFlags(CLI::App& app, LoadFlags& flags) {
  bench::BenchOptions& options = flags.options;
  app.option_defaults()->group("Benchmark runs and results");
  AddCount(app, "--repeat", options.repeats, 1, "Runs of each load, so that diff knows the noise");
  AddCount(app, "--warmup-requests,--num-warmups", options.warmup_requests, 0, "Before each run");
  app.add_flag("--flush-cache", options.flush_cache, "Empty the prefix cache before each run");
  AddSeconds(app, "--flush-cache-timeout", options.flush_timeout_s, "For that")->capture_default_str();
  app.add_option_function<std::vector<std::string>>(
         "--goodput", [&options](const auto& pairs) { SetLimits(pairs, options.measures); },
         "Limits in ms that a good request meets, such as ttft:500 tpot:50 e2el:9000")
      ->delimiter(',')
      ->type_name("KEY:MS");
  app.add_option("--metric-percentiles", options.measures.percentiles, "Beside the median, 90, 95 and 99")
      ->delimiter(',')
      ->check(Between(0, 100));
  app.add_option("--steady-state-concurrency-ratio", options.measures.steady_ratio,
                 "Also measure while the concurrency is at this share of its peak")
      ->check(Between(0.001, 1))
      ->type_name("0..1");
  app.add_option("--output-file", options.output_file, "Append a JSON line for each run here")->type_name("FILE");
  app.add_flag("--output-details,--save-detailed", options.details, "Keep each request's lengths, times and text");
  app.add_option("--tag,--label", options.tag, "A label for the results");
  app.add_flag("--save-result", options.saved.wanted, "Also write a file as vLLM's client does");
  app.add_flag("--append-result", options.saved.append, "Add a line to that file");
  app.add_option("--result-dir", options.saved.folder, "Its folder")->type_name("DIR");
  app.add_option("--result-filename", options.saved.name, "Its name")->type_name("NAME");
  app.add_option("--metadata", flags.metadata, "More fields for it")
      ->expected(0, CLI::detail::expected_max_vector_size)
      ->type_name("KEY=VALUE");
  app.add_flag("--as-vllm", flags.as_vllm, "Take the meanings and defaults of `vllm bench serve`, where they differ");
}

void TakeVllmMeanings(const CLI::App& app, bench::BenchOptions& options, ServerFlags& server) {
  const auto unless_given = [&](const char* flag, auto& target, auto value) {
    if (app.count(flag) == 0) target = value;
  };
  workload::DatasetOptions& dataset = options.dataset;
  unless_given("--random-range-ratio", dataset.random_range_ratio, 0);
  if (dataset.random_range_ratio >= 1)
    throw InputError("with --as-vllm, --random-range-ratio is below 1, and 0 fixes the lengths.");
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

void WarnOfVllmMeanings(const CLI::App& app, const std::string& backend, bench::BenchOptions& options) {
  const workload::DatasetOptions& dataset = options.dataset;
  const bool of_vllm = backend.starts_with("vllm") || backend.starts_with("openai") || UsesFlagOfVllm(app);
  if (!of_vllm || !dataset.IsRandom() || dataset.random_range_ratio == 1) return;
  const double length = dataset.random_input_len, ratio = dataset.random_range_ratio;
  options.warnings.push_back(
      {"vllm_meanings",
       fmt::format(
           "prompts have {:.0f} to {:.0f} tokens, which is what SGLang's and InferenceX's clients mean by "
           "--random-range-ratio {}. Only `vllm bench serve` reads it as {:.0f} to {:.0f}; if the line was written "
           "for that, pass --as-vllm.",
           std::max(1.0, length * ratio), length, ratio, length * (1 - ratio), length * (1 + ratio))});
}

// Each data set has its own flags for lengths. The clients drop those of the others in silence.
void WarnOfUnusedLengths(const CLI::App& app, bench::BenchOptions& options) {
  const workload::DatasetOptions& dataset = options.dataset;
  const auto check = [&](bool is_used, const char* remedy, std::initializer_list<const char*> flags) {
    std::vector<std::string> given;
    for (const char* flag : flags) {
      if (!is_used && app.count(flag) > 0) given.emplace_back(flag);
    }
    if (given.empty()) return;
    options.warnings.push_back(
        {"unused_flag", fmt::format("this load does not use {}. {}", Join(given, ", "), remedy)});
  };
  check(dataset.IsRandom(), "That takes --dataset-name random.",
        {"--random-input-len", "--input-len", "--random-output-len", "--random-prefix-len"});
  check(dataset.Name() == DatasetName::kSharedPrefix, "That takes --dataset-name generated-shared-prefix.",
        {"--gsp-num-groups", "--gsp-prompts-per-group", "--gsp-system-prompt-len", "--gsp-question-len",
         "--gsp-output-len"});
  check(dataset.Name() == DatasetName::kPrefixRepetition, "That takes --dataset-name prefix_repetition.",
        {"--prefix-repetition-num-prefixes", "--prefix-repetition-prefix-len", "--prefix-repetition-suffix-len",
         "--prefix-repetition-output-len"});
  check(!dataset.IsGenerated(), "That takes a file of prompts.", {"--sharegpt-output-len", "--custom-output-len"});
  const workload::SharedPrefixOptions& gsp = dataset.shared_prefix;
  check(dataset.Name() != DatasetName::kSharedPrefix ||
            dataset.num_prompts == std::int64_t{gsp.groups} * gsp.prompts_per_group,
        "It sends --gsp-prompts-per-group prompts for each of --gsp-num-groups.", {"--num-prompts"});
}

void ResolvePace(const LoadFlags& flags, bench::BenchOptions& options) {
  const bool has_rates = flags.ramp.from > 0 && flags.ramp.to > 0;
  if (flags.ramp_shape.empty() ? flags.ramp.from + flags.ramp.to > 0 : !has_rates)
    throw InputError("a ramp takes all of --ramp-up-strategy, --ramp-up-start-rps and --ramp-up-end-rps.");
  std::ranges::replace_if(
      options.rates, [](double rate) { return std::isinf(rate); }, 0);
  const bool has_rate = std::ranges::any_of(options.rates, [](double rate) { return rate > 0; });
  if (const auto shape = ParseEnum<load::RampShape>(flags.ramp_shape)) {
    if (has_rate) throw InputError("a ramp stands in place of --request-rate. Leave one out.");
    options.ramp = {*shape, flags.ramp.from, flags.ramp.to};
  }
  // As in the clients: vLLM's sends BurstGPT's lengths at the rate that it is given.
  std::optional<bool>& timed = options.dataset.replay.timed;
  if (!timed && (has_rate || options.ramp) && options.dataset.Name() == DatasetName::kBurstGpt) timed = false;
}

}  // namespace

void AddLoadFlags(CLI::App& app, LoadFlags& flags) {
  workload::DatasetOptions& dataset = flags.options.dataset;
  app.option_defaults()->group("Benchmark prompts");
  app.add_option_function<std::string>(
         "--dataset-name", [&dataset](const std::string& name) { dataset.name = ParseEnum<DatasetName>(name); },
         "One of " + Join(EnumNames<DatasetName>(), ", ") + ". Default: random, or the file of --dataset-path")
      ->check(RefuseForeignValue())
      ->check(CLI::IsMember(EnumNames<DatasetName>()).description(""))
      ->type_name("NAME");
  app.add_option("--dataset-path", dataset.path, "Prompts or a trace of requests, as JSON, JSON lines or CSV")
      ->type_name("FILE");
  AddCount(app, "--num-prompts", dataset.num_prompts, 1,
           "Requests in a run. Without it, a replay sends its whole file");
  AddRandomFlags(app, flags);
  AddPrefixFlags(app, flags);
  AddFileFlags(app, flags);
  AddPaceFlags(app, flags);
  AddRequestFlags(app, flags);
  app.add_option("--seed", dataset.seed,
                 "For lengths, arrivals and tokens. Without it, lengths and arrivals are those of seed 42, and tokens "
                 "are new each time");
  app.add_option("--token-seed", dataset.token_seed,
                 "Send the tokens of an earlier run again, by its result's token_seed");
  AddResultFlags(app, flags);
  AddForeignFlags(app, flags.options.warnings);
  // As in the clients, so that a script can override its common flags.
  for (CLI::Option* option : app.get_options()) {
    if (option->get_items_expected_max() == 1) option->take_last();
  }
}

bench::BenchOptions ResolveLoad(const CLI::App& app, const LoadFlags& flags, ServerFlags& server) {
  bench::BenchOptions options = flags.options;
  workload::DatasetOptions& dataset = options.dataset;
  if (flags.as_vllm) TakeVllmMeanings(app, options, server);
  if (app.count("--seed") > 0 && !dataset.token_seed) dataset.token_seed = dataset.seed;
  dataset.replay.whole_file = app.count("--num-prompts") == 0;
  if (app.count("--request-timeout") > 0) options.client.expected_silence_s = options.client.timeout_s;
  dataset.random_input_len = flags.input_len.value_or(dataset.random_input_len);
  if (flags.custom_output_len > 0) dataset.file_output_len = flags.custom_output_len;
  if (flags.output_len) {
    dataset.random_output_len = dataset.file_output_len = *flags.output_len;
    dataset.prefix_repetition.output_len = dataset.shared_prefix.output_len = *flags.output_len;
  }
  WarnOfUnusedLengths(app, options);
  if (!flags.as_vllm) WarnOfVllmMeanings(app, server.backend, options);
  if ((flags.group_distribution == "zipf") != dataset.shared_prefix.zipf_alpha.has_value())
    throw InputError("--gsp-group-distribution zipf and --gsp-zipf-alpha go together.");
  if (app.count("--gsp-num-turns") > 0 && dataset.most_turns == 0) dataset.most_turns = dataset.turns;
  if (app.count("--gsp-num-turns") == 0 && dataset.multi_turn && dataset.IsGenerated()) dataset.turns = 3;
  dataset.multi_turn |= dataset.turns > 1;
  std::erase(dataset.adapters, "");
  if (Printable(dataset.request_id_prefix) != dataset.request_id_prefix)
    throw InputError("--request-id-prefix goes into a header, so it cannot hold a control character.");
  ResolvePace(flags, options);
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
