#include "serving/load/benchmark.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include <utility>
#include "base/core/files.h"
#include "base/core/numbers.h"
#include "base/os/clock.h"
#include "serving/load/bench_formats.h"
#include "serving/load/summary.h"

namespace stepscope::load {
namespace {

// A template or a first token that prompts share is a few per cent at most.
constexpr double kNotableCachedShare = 0.05;

std::string UsualFileName(const std::string& backend, const DatasetOptions& dataset) {
  const std::string load = dataset.IsRandom()
                               ? fmt::format("{}_{}", dataset.random_input_len, dataset.random_output_len)
                               : std::string(EnumName(dataset.Name()));
  return fmt::format("{}_{}_{}_{}.jsonl", backend, os::LocalTime("%m%d"), dataset.num_prompts, load);
}

template <typename T>
std::optional<T> IfPositive(T value) {
  return value > 0 ? std::optional(value) : std::nullopt;
}

}  // namespace

Benchmark::Benchmark(BenchOptions options) : options_(std::move(options)), dataset_(options_.dataset) {
  if (options_.concurrencies.empty()) options_.concurrencies = {0};
  options_.client.keep_text = options_.details;
}

void Benchmark::Run(server::Server& server) {
  Start(server, {}, /*always_csv=*/false,
        [&server](const Warning& warning) { server.progress().Warn(warning.message); });
  for (const int concurrency : concurrencies()) {
    Prepare();
    Measure(concurrency);
  }
}

void Benchmark::Start(server::Server& server, const std::filesystem::path& folder, bool always_csv,
                      std::function<void(const Warning&)> on_warning) {
  server_ = &server;
  on_warning_ = std::move(on_warning);
  client_.emplace(server, options_.client);
  const std::filesystem::path lines = options_.output_file.empty()
                                          ? folder / UsualFileName(client_->BackendName(), options_.dataset)
                                          : std::filesystem::path(options_.output_file);
  { const AtomicFile writable(lines); }  // Better to learn it now than after the run.
  result_.files = {lines};
  if (always_csv || options_.concurrencies.size() > 1) {
    const bool beside_lines = !always_csv && !IsWrittenInPlace(lines);
    result_.files.push_back((beside_lines ? lines.parent_path() : folder) / "bench_results.csv");
  }

  Warnings warnings;
  dataset_.FitTo(*client_, warnings);
  for (Warning& warning : warnings) Warn(std::move(warning));
  WarnOfPrefixCache();
}

void Benchmark::Warn(Warning warning) {
  const auto same = [&](const Warning& other) { return other.message == warning.message; };
  if (std::any_of(result_.warnings.begin(), result_.warnings.end(), same)) return;
  on_warning_(warning);
  result_.warnings.push_back(std::move(warning));
}

void Benchmark::WarnOfPrefixCache() {
  const std::string& advice = server_->engine().advice.prefix_cache_off;
  std::optional<bool> on = server_->Switch("prefix_cache_on");
  if (const auto off = server_->Switch("prefix_cache_off"); off && !on) on = !*off;
  if (advice.empty() || on == false || options_.flush_cache) return;
  Warn({"prefix_cache",
        fmt::format("prefix caching {}, so prompts that the server has seen, as in an earlier run with this seed, skip "
                    "their prefill. Launch it with {}, or pass {}another --seed.",
                    on ? "is on" : "is on by default", advice,
                    server_->engine().server.routes.flush_cache.empty() ? "" : "--flush-cache or ")});
}

void Benchmark::Prepare() {
  std::vector<Prompt> prompts(options_.warmup_requests);
  for (Prompt& prompt : prompts) prompt = dataset_.WarmUpPrompt();
  Driver driver(*client_, EachOf(std::move(prompts)),
                PaceAt(*std::max_element(concurrencies().begin(), concurrencies().end())));
  while (driver.Advance()) {
  }
  if (const Record* failure = driver.last_failure()) {
    // A refusal would meet every request. Any other fault is for the run to count.
    if (failure->status >= 400 && failure->status < 500 && failure->status != 429) {
      client_->RequireSuccess(*failure, "the warm-up request");
    }
    Warn({"warmup_failed", fmt::format("a warm-up request failed: {}.", failure->error)});
  }

  if (!options_.flush_cache) return;
  const std::string& route = server_->engine().server.routes.flush_cache;
  if (route.empty())
    return Warn({"flush_failed", fmt::format("{} has no route that empties its cache.", server_->engine().name)});
  const net::Response response = server_->Post(route, Json::object(), std::chrono::minutes(1));
  server_->RejectIfUnauthorised(response.status, route);
  if (!response.ok()) {
    Warn({"flush_failed",
          fmt::format("the cache was not emptied: {} answered {}.", route, server_->Describe(response))});
  }
}

void Benchmark::Measure(int concurrency, bool under_profiler) {
  const int total = options_.dataset.num_prompts;
  Driver driver(*client_, dataset_.Pass(), PaceAt(concurrency));
  try {
    ProgressTask task(server_->progress(),
                      concurrency > 0 ? fmt::format("Benchmark at concurrency {}", concurrency) : "Benchmark");
    for (int shown = -1; driver.Advance();) {
      if (std::exchange(shown, driver.ended()) != driver.ended())
        task.Update(Share(shown, total), fmt::format("{} of {}", shown, total));
    }
    server_->RefreshInfo();
  } catch (const Error&) {
    if (driver.ended() == 0) throw;
    Keep(driver, {.max_concurrency = IfPositive(concurrency), .profiled = under_profiler, .interrupted = true});
    Warn({"interrupted", fmt::format("the run was cut short. Its figures are of the {} of {} requests that had ended, "
                                     "which leaves out the slowest.",
                                     driver.ended(), total)});
    throw;
  }
  const std::vector<Record> records =
      Keep(driver, {.max_concurrency = IfPositive(concurrency), .profiled = under_profiler});
  const BenchRun& run = result_.runs.back();
  if (run.summary.completed == 0) client_->RequireSuccess(records.front(), "every request");
  WarnOfRun(records, run);
}

std::vector<Record> Benchmark::Keep(Driver& driver, const BenchRun& how) {
  std::vector<Record> records = driver.TakeRecords();
  for (Record& record : records) record.text = server_->redactor().Text(record.text);
  const bool token_by_token = options_.client.stream && !server_->engine().server.generation.beam_search;
  const BenchRun& run = result_.runs.emplace_back(BenchRun{
      .tag = options_.tag,
      .backend = client_->BackendName(),
      .engine = &server_->engine(),
      .model = server_->redactor().Text(server_->model()),
      .dataset = options_.dataset,
      .request_rate = IfPositive(options_.request_rate),
      .max_concurrency = how.max_concurrency,
      .beam_width = IfPositive(client_->options().beam_width),
      .profiled = how.profiled,
      .interrupted = how.interrupted,
      .summary = Summarise(records, driver.duration(), token_by_token),
      .accept_length = IfPositive(LeadingNumber<double>(server_->Setting("accept_length").value_or("")).value_or(0)),
      .server_info = server_->info(),
      .requests = options_.details ? records : std::vector<Record>()});
  AppendRun(result_.files[0], run);
  // The table has no column to tell a part of a run from a whole one.
  if (result_.files.size() > 1 && !run.interrupted) result_.files[1] = AppendRow(result_.files[1], run);
  return records;
}

void Benchmark::WarnOfRun(const std::vector<Record>& records, const BenchRun& run) {
  const Summary& summary = run.summary;
  std::map<std::string, int> errors;
  for (const Record& record : records) {
    if (!record.ok()) ++errors[record.error];
  }
  if (!errors.empty()) {
    const auto rarer = [](const auto& a, const auto& b) { return a.second < b.second; };
    Warn({"failed_requests",
          fmt::format("{} of {} requests failed and are left out of the figures. The commonest cause: {}.",
                      summary.failed, records.size(), std::max_element(errors.begin(), errors.end(), rarer)->first),
          summary.failed});
  }
  const double cached_share = Share(summary.cached_tokens.value_or(0), summary.input_tokens.value_or(0));
  if (!summary.total_throughput) {
    Warn({"no_token_counts", "the server gave no token counts, so the figures that need them are not known."});
  } else if (cached_share > kNotableCachedShare) {
    Warn({"cached_prompts",
          fmt::format("{} of the input tokens came from the prefix cache, which flatters TTFT and throughput.",
                      FormatShare(cached_share))});
  }
  if (run.profiled) {
    Warn({"profiled", "the profiler ran during the benchmark and slowed it. With --profile-steps it runs afterwards."});
  }
}

}  // namespace stepscope::load
