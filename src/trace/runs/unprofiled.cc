#include "trace/runs/unprofiled.h"

#include <fmt/core.h>

#include "base/core/error.h"
#include "base/core/files.h"
#include "base/core/json.h"
#include "base/core/text.h"

namespace stepscope::runs {
namespace {

// A result with every request's text can be large.
constexpr std::uintmax_t kLargestResult = 256 << 20;
// Beyond these a figure is damage.
constexpr double kLargestFigure = 1e12, kLongestSeconds = 1e6;

// The first of the keys that holds a positive number.
std::optional<double> Figure(const Json& result, std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    const auto found = result.find(key);
    if (found != result.end() && found->is_number() && *found > 0 && *found < kLargestFigure)
      return found->get<double>();
  }
  return std::nullopt;
}

std::optional<Nanos> TimeOf(std::optional<double> count, Nanos unit) {
  if (!count || *count <= 0 || *count * Share(unit, kSecond) > kLongestSeconds) return std::nullopt;
  return Scaled(unit, *count);
}

std::optional<Unprofiled> OfProfile(const Json& result) {
  const auto input = Figure(result, {"input_tokens"}), output = Figure(result, {"output_tokens"});
  if (!input || !output) return std::nullopt;
  return Unprofiled{.input_tokens = *input,
                    .output_tokens = *output,
                    .batch = 1,
                    .decode_step = TimeOf(Figure(result, {"decode_step_ns"}), 1),
                    .prefill = TimeOf(Figure(result, {"prefill_ns"}), 1),
                    .prefill_tokens = *input,
                    .least_context = Figure(result, {"decode_context"})};
}

// One batch is prefilled, then decoded.
std::optional<Unprofiled> OfOneBatch(const Json& result) {
  const auto batch = Figure(result, {"batch_size"}), input = Figure(result, {"input_len"}),
             output = Figure(result, {"output_len"});
  const auto prefill = Figure(result, {"last_ttft", "prefill_latency"}),
             all = Figure(result, {"latency", "total_latency"});
  if (!batch || !input || !output || !prefill) return std::nullopt;
  Unprofiled load{*input, *output, batch, Figure(result, {"acc_length"}).value_or(1)};
  load.prefill = TimeOf(prefill, kSecond);
  load.least_context = input;
  load.prefill_tokens = *batch * *input * (1 - std::min(Figure(result, {"cache_hit_rate"}).value_or(0), 0.99));
  load.decode_step = TimeOf(Figure(result, {"median_decode_latency"}), kSecond);
  if (all && *all >= *prefill) load.prefill_share = *prefill / *all;
  if (all && !load.decode_step && *output > 1) {
    load.decode_step = TimeOf((*all - *prefill) * load.tokens_per_step / (*output - 1), kSecond);
  }
  return load;
}

std::optional<Unprofiled> OfServing(const Json& result) {
  const auto requests = Figure(result, {"completed", "num_prompts"});
  const auto per_request = [&](const char* total, const char* asked) {
    const auto tokens = Figure(result, {total});
    return tokens && requests ? *tokens / *requests : Figure(result, {asked});
  };
  const auto input = per_request("total_input_tokens", "random_input_len"),
             output = per_request("total_output_tokens", "random_output_len");
  if (!input || !output) return std::nullopt;
  Unprofiled load{*input, *output, Figure(result, {"concurrency", "max_concurrency", "max_concurrent_requests"}),
                  Figure(result, {"accept_length", "spec_decode_acceptance_length"}).value_or(1)};
  load.least_context = input;
  // The median gap between tokens leaves out the prefills that interrupt a batch. Under speculation, clients differ in
  // what they call a gap.
  const auto per_token = load.tokens_per_step > 1
                             ? Figure(result, {"median_tpot_ms", "mean_tpot_ms"})
                             : Figure(result, {"median_itl_ms", "median_tpot_ms", "mean_itl_ms", "mean_tpot_ms"});
  if (per_token) load.decode_step = TimeOf(*per_token * load.tokens_per_step, kMillisecond);
  // With more requests at once, the first token also waits for theirs.
  if (Figure(result, {"max_concurrency"}) == 1) {
    load.prefill = TimeOf(Figure(result, {"median_ttft_ms", "mean_ttft_ms"}), kMillisecond);
    load.prefill_tokens = *input;
  }
  return load;
}

// One document, a list of results, or one on each line.
std::vector<Json> ResultsIn(const std::string& text) {
  const Json whole = ParsePythonJson(text);
  const Json& list = whole.contains("runs") ? whole["runs"] : whole;
  if (list.is_array()) return {list.begin(), list.end()};
  if (list.is_object()) return {list};
  std::vector<Json> results;
  for (const std::string_view line : Split(text, '\n')) results.push_back(ParsePythonJson(std::string(line)));
  return results;
}

}  // namespace

std::vector<Unprofiled> ReadUnprofiled(const std::filesystem::path& path) {
  std::error_code no_size;
  if (const std::uintmax_t size = std::filesystem::file_size(path, no_size); !no_size && size > kLargestResult) {
    throw InputError(
        fmt::format("{} is over {}, too large for a benchmark's result. Save one without each request's details.",
                    path.string(), FormatBytes(kLargestResult)));
  }
  std::vector<Unprofiled> loads;
  bool any_profiled = false;
  for (const Json& result : ResultsIn(ReadFile(path))) {
    if (!result.is_object()) continue;
    const bool profiled = result.contains("profiled") && result["profiled"] == true;
    any_profiled |= profiled;
    for (const auto read : {OfOneBatch, OfServing, OfProfile}) {
      const std::optional<Unprofiled> load = profiled ? std::nullopt : read(result);
      if (!load) continue;
      loads.push_back(*load);
      break;
    }
  }
  if (!loads.empty()) return loads;
  if (any_profiled) {
    throw InputError(fmt::format("{} was measured under the profiler. Run the same load without it.", path.string()));
  }
  throw InputError(fmt::format(
      "{} holds no benchmark result with the lengths of its requests. Pass the JSON or JSONL file, in UTF-8, of "
      "`stepscope bench`, of SGLang's serving or one_batch_server benchmark, or of `vllm bench serve --save-result`.",
      path.string()));
}

}  // namespace stepscope::runs
