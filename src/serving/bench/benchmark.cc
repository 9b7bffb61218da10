#include "serving/bench/benchmark.h"

#include <fmt/core.h>

#include <algorithm>
#include <ctime>
#include <random>
#include <utility>

#include "base/core/files.h"
#include "base/core/numbers.h"
#include "base/core/text.h"
#include "base/os/clock.h"
#include "diagnosis/vitals/scrape_reader.h"
#include "diagnosis/vitals/server_facts.h"
#include "knowledge/engines/advice.h"
#include "serving/bench/bench_formats.h"
#include "serving/bench/outage_detector.h"
#include "serving/server/server_describer.h"

namespace stepscope::bench {
namespace {

std::string DefaultFileName(const std::string& backend, const workload::DatasetOptions& dataset) {
  const std::string load = dataset.IsRandom()
                               ? fmt::format("{}_{}", dataset.random_input_len, dataset.random_output_len)
                               : std::string(EnumName(dataset.Name()));
  return fmt::format("{}_{}_{}_{}.jsonl", backend, os::LocalTime("%m%d"), dataset.num_prompts, load);
}

// Returns the same id for every run of this process.
const std::string& InvocationId() {
  static const std::string id = [] {
    std::random_device random;
    return fmt::format("{:08x}{:08x}", random(), random());
  }();
  return id;
}

// Returns an empty text if the server has no metrics.
std::string Scrape(const server::Server& server) {
  const std::string& path = server.engine().metrics.path;
  const net::Response response = path.empty() ? net::Response() : server.Get(path);
  return response.ok() ? response.body : "";
}

void ExplainRequests(const std::vector<Record>& records, Nanos start_ns, bool streamed, BenchRun& run) {
  run.table = requests::TableOf(records, start_ns, streamed);
  requests::LoadTotals& totals = run.table.totals;
  totals.served = run.server.served;
  totals.preemptions = run.server.preemptions;
  totals.evicted_tokens = run.server.evicted_tokens;
  totals.cached_share = run.server.cached_share;
  if (run.server.queue_ms) totals.mean_queue_seconds = *run.server.queue_ms / 1000;
  totals.backlog_grew = run.pacing && run.pacing->backlog_grew;
  run.analysis = latency::Analyse(run.table, run.described);
}

}  // namespace

Benchmark::Benchmark(BenchOptions options) : options_(std::move(options)), dataset_(options_.dataset) {
  const bool has_pace = options_.ramp || std::ranges::any_of(options_.rates, [](double rate) { return rate > 0; });
  if (dataset_.is_timed() && has_pace) {
    options_.warnings.push_back({"unused_flag",
                                 "the request rate is ignored, because the file gives each request's time. Pass "
                                 "--no-self-timed to use the rate."});
    options_.rates.clear();
    options_.ramp.reset();
  }
  for (const int concurrency : options_.concurrencies.empty() ? std::vector{0} : options_.concurrencies) {
    for (const double rate : options_.rates.empty() ? std::vector{0.0} : options_.rates)
      points_.push_back({concurrency, rate});
  }
  result_.min_attainment = options_.min_attainment;
  options_.client.keep_text = options_.details;
  options_.client.prefers_chat = dataset_.needs_chat();
}

void Benchmark::Run(server::Server& server) {
  Start(server, {}, /*always_csv=*/false,
        [&server](const Warning& warning) { server.progress().Warn(warning.message); });
  // The loads alternate, so that a drift in the server's speed affects them all equally.
  for (int repeat = 0; repeat < options_.repeats; ++repeat) {
    for (const Point point : points_) {
      try {
        Prepare();
      } catch (const load::ServerFrozen&) {
        // Without a line for this run, an earlier line in the same file would be mistaken for its result.
        load::Driver nothing_sent(*client_, load::MakePromptSource({}), {});
        BenchRun run = NewRun(point);
        run.interrupted = true;
        Summarise(nothing_sent, run);
        SaveRun(std::move(run));
        throw;
      }
      Measure(point);
    }
  }
}

load::Pace Benchmark::PaceAt(Point point) const {
  return {point.concurrency,   point.rate,    options_.dataset.seed,
          options_.burstiness, options_.ramp, dataset_.options().num_prompts,
          options_.exact_rate};
}

void Benchmark::Start(server::Server& server, const std::filesystem::path& folder, bool always_csv,
                      std::function<void(const Warning&)> on_warning) {
  server_ = &server;
  on_warning_ = std::move(on_warning);
  client_.emplace(server, options_.client);
  Warnings warnings = options_.warnings;
  const std::filesystem::path lines = options_.output_file.empty()
                                          ? folder / DefaultFileName(client_->BackendName(), dataset_.options())
                                          : std::filesystem::path(options_.output_file);
  // Fail before the run if its files cannot be written.
  { const AtomicFile writable(lines); }
  if (options_.saved.wanted) const AtomicFile writable(SavedResultPath(options_.saved, NewRun({})));
  result_.files = {lines};
  has_csv_ = always_csv || points_.size() > 1;
  if (has_csv_) {
    const bool beside_lines = !always_csv && !IsWrittenInPlace(lines);
    result_.files.push_back((beside_lines ? lines.parent_path() : folder) / "bench_results.csv");
  }

  dataset_.FitTo(*client_, warnings);
  if (dataset_.needs_chat() && client_->api() != load::Api::kChat)
    warnings.push_back({"not_chat",
                        "the file holds chat requests, but this route sends only their text. Pass --backend chat to "
                        "send them whole."});
  for (Warning& warning : warnings) Warn(std::move(warning));
  common_warnings_ = next_warnings_;
  if (const std::string replay = dataset_.DescribeReplay(); !replay.empty()) server.progress().Note(replay);
}

void Benchmark::Warn(Warning warning) {
  if (std::ranges::count(next_warnings_, warning.message, &Warning::message) == 0) next_warnings_.push_back(warning);
  if (std::ranges::count(result_.warnings, warning.message, &Warning::message) > 0) return;
  on_warning_(warning);
  result_.warnings.push_back(std::move(warning));
}

CacheState Benchmark::DescribeCache() const {
  const engines::Engine& engine = server_->engine();
  const bool is_off = server_->Switch("prefix_cache_on") == false || server_->Switch("prefix_cache_off") == true;
  const bool is_file = !dataset_.options().IsGenerated() && !dataset_.options().IsReplay();
  const bool is_unsalted = is_file && !client_->TakesCacheSalt(), is_seeded = options_.dataset.token_seed.has_value();
  std::vector<std::string> remedies;
  if (is_seeded && !is_unsalted) remedies.emplace_back("leave out --seed and --token-seed");
  if (!options_.flush_cache && !engine.server.routes.flush_cache.empty()) remedies.emplace_back("pass --flush-cache");
  remedies.push_back(engine.advice.prefix_cache_off.empty()
                         ? "restart the server"
                         : "launch the server with " + engine.advice.prefix_cache_off);
  return {(is_seeded || is_unsalted) && !is_off && !options_.flush_cache, Join(remedies, ", or ")};
}

void Benchmark::Prepare(int at_once) {
  std::vector<load::Prompt> prompts(std::max(options_.warmup_requests, at_once));
  for (load::Prompt& prompt : prompts) prompt = dataset_.WarmUpPrompt();
  load::Driver driver(*client_, MakePromptSource(std::move(prompts)),
                      {at_once > 0 ? at_once : std::ranges::max(points_, {}, &Point::concurrency).concurrency});
  while (driver.Advance()) {
  }
  if (const Record* failure = driver.last_failure()) {
    // A 4xx status other than 429 would reject every request. Other failures are left for the run to count.
    if (failure->status >= 400 && failure->status < 500 && failure->status != 429) {
      client_->RequireSuccess(*failure, "the warm-up request");
    }
    Warn({"warmup_failed", fmt::format("a warm-up request failed: {}.", failure->error)});
  }

  if (options_.flush_cache) FlushCache();
}

void Benchmark::FlushCache() {
  const std::string& route = server_->engine().server.routes.flush_cache;
  if (route.empty())
    return Warn({"flush_failed", fmt::format("{} has no route that flushes its cache.", server_->engine().name)});
  const net::Response response = server_->Post(route, Json::object(), os::FromSeconds(options_.flush_timeout_s));
  server_->RejectIfUnauthorised(response.status, route);
  if (!response.ok()) {
    Warn({"flush_failed",
          fmt::format("the cache was not flushed: {} answered {}.", route, server_->Describe(response))});
  }
}

BenchRun Benchmark::NewRun(Point point) const {
  return {.tag = options_.tag,
          .invocation = InvocationId(),
          .backend = client_->BackendName(),
          .engine = &server_->engine(),
          .model = server_->redactor().WithoutKeys(server_->model()),
          .dataset = dataset_.options(),
          .request_rate = IfPositive(point.rate),
          .max_concurrency = IfPositive(point.concurrency),
          .beam_width = IfPositive(client_->options().beam_width),
          .burstiness = options_.burstiness,
          .ramp = options_.ramp,
          .timed = dataset_.is_timed(),
          .repeat = static_cast<int>(std::ranges::count(result_.runs, point, &BenchRun::point)),
          .summary_options = options_.summary_options,
          .described = description_ ? *description_ : server::ServerDescriber(*server_).Describe()};
}

const BenchRun& Benchmark::Measure(Point point, bool under_profiler) {
  BenchRun run = NewRun(point);
  run.profiled = under_profiler;
  const std::int64_t total = dataset_.requests();
  vitals::ScrapeReader scrapes;
  scrapes.Read(Scrape(*server_));
  const std::clock_t cpu_before = std::clock();
  load::Driver driver(*client_, dataset_.StartPass(), PaceAt(point));
  try {
    const std::string pace = Describe(point);
    ProgressTask task(server_->progress(), pace.empty() ? "Benchmark" : "Benchmark at " + pace);
    OutageDetector outage(*client_);
    for (int shown = -1; driver.Advance();) {
      if (std::exchange(shown, driver.ended()) == driver.ended()) continue;
      task.Update(Share(shown, total), fmt::format("{} of {}", shown, total));
      outage.DuringRun(driver);
    }
    run.client_cpu_share = Share(std::clock() - cpu_before, CLOCKS_PER_SEC) * Share(kSecond, driver.duration());
    outage.AfterRun(driver);
    run.server = StatisticsOf(scrapes.Read(Scrape(*server_)));
    vitals::AddServerFacts(scrapes.store(), run.described);
    if (server_->RefreshInfo())
      run.accept_length = IfPositive(LeadingNumber<double>(server_->Setting("accept_length").value_or("")).value_or(0));
  } catch (const Error& error) {
    // After Ctrl-C the open requests are merely unfinished. After any other error, the server has lost them.
    const bool by_user = dynamic_cast<const Cancelled*>(&error) != nullptr;
    if (by_user && driver.ended() == 0) throw;
    if (!by_user) driver.FailOpenRequests("it was still open when the run was cut short");
    run.interrupted = true;
    Summarise(driver, run);
    Warn({"interrupted", fmt::format("the run was cut short: of {} requests, {} succeeded and {} failed. The figures "
                                     "cover only the successful requests, so they leave out the slowest.",
                                     total, run.summary.completed, run.summary.failed)});
    SaveRun(std::move(run));
    throw;
  }
  const std::vector<Record> records = Summarise(driver, run);
  for (Warning& warning : CheckRun(run, records, DescribeCache())) Warn(std::move(warning));
  const bool ignores_eos = options_.client.ignore_eos && !server_->engine().server.generation.beam_search;
  for (Warning& warning : CheckLengths(dataset_.LengthsOf(records), ignores_eos)) Warn(std::move(warning));
  const BenchRun& kept = SaveRun(std::move(run));
  if (kept.summary.completed == 0) client_->RequireSuccess(records.front(), "every request");
  return kept;
}

std::vector<Record> Benchmark::Summarise(load::Driver& driver, BenchRun& run) const {
  const secrets::Redactor& redactor = server_->redactor();
  std::vector<Record> records = driver.TakeRecords();
  for (Record& record : records) {
    record.text = redactor.WithoutKeys(record.text);
    record.server_id = requests::SafeId(redactor.WithoutKeys(record.server_id));
  }
  const bool token_by_token = options_.client.stream && !server_->engine().server.generation.beam_search;
  run.summary = requests::Summarise(records, driver.duration(), token_by_token, options_.summary_options);
  run.pacing = requests::MeasurePacing(records);
  run.expected_cache = dataset_.ExpectedCache(records);
  run.client_pause = driver.longest_pause();
  run.server_info = server_->info();
  // The settings are stored with the requests, and some came from the launch command, the log or the metrics' labels.
  for (auto& [name, value] : run.described.settings.values) value = redactor.Field(name, value);
  ExplainRequests(records, driver.start_ns(), token_by_token, run);
  if (options_.details) run.requests = records;
  return records;
}

const BenchRun& Benchmark::SaveRun(BenchRun run) {
  run.warnings = std::exchange(next_warnings_, common_warnings_);
  const BenchRun& kept = result_.runs.emplace_back(std::move(run));
  AppendRun(result_.files[0], kept);
  // The CSV file has no column that marks an interrupted run.
  if (has_csv_ && !kept.interrupted) result_.files[1] = AppendRow(result_.files[1], kept);
  if (options_.saved.wanted) {
    SavedResult saved = options_.saved;
    for (auto& [key, value] : saved.metadata) value = server_->redactor().WithoutKeys(value);
    const std::filesystem::path file = SavedResultPath(saved, kept);
    const bool is_ours = std::ranges::count(result_.files, file) > 0;
    SaveAsVllm(file, saved, kept, saved.append || is_ours);
    if (!is_ours) result_.files.push_back(file);
  }
  return kept;
}

}  // namespace stepscope::bench
