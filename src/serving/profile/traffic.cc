#include "serving/profile/traffic.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <random>

#include "base/core/statistics.h"
#include "base/core/text.h"
#include "serving/load/random_prompts.h"
#include "serving/profile/profiled_requests.h"
#include "serving/profile/profiler_request.h"
#include "serving/profile/side_files.h"

namespace stepscope::profile {
namespace {

struct Shape {
  int input;
  int output;

  int& Longer() { return input > output ? input : output; }
};

constexpr Shape kPrefillShape{4090, 1};
// No real prompt has a single token, and some KV connectors crash on one.
constexpr Shape kDecodeShape{32, 2048};
// A recommender's output is the code of an item, which has this many tokens.
constexpr int kBeamSearchOutput = 5;
// Engines keep a few positions for themselves, and text is sized only to within a few tokens.
constexpr int kContextReserve = 16;
constexpr int kTokensPerSizingError = 50;  // A long text may be off by 2%.
constexpr int kMinRetryTokens = 16;
constexpr int kMeasuredSteps = 10;

// Returns the median of the later half, which is past the warm-up, or nothing if there are too few times.
std::optional<Nanos> WarmMedian(std::vector<Nanos> times) {
  if (times.size() < 2) return std::nullopt;
  times.erase(times.begin(), times.begin() + std::ssize(times) / 2);
  return Median(std::move(times));
}

bool MayBeTooLong(const requests::Record& failure) {
  return failure.status == 400 || failure.status == 413 || failure.status == 422;
}

std::string DescribeLength(const ProfileOptions& options, const ProfilerOptions& profiler) {
  if (profiler.num_steps > 0)
    return FormatCount(profiler.num_steps, "step") + (profiler.by_stage ? " of each stage" : "");
  return options.duration_s > 0 ? fmt::format("{} s", options.duration_s)
         : options.until_enter  ? "until Enter"
                                : "the whole run";
}

// Returns early if a request fails, or with `may_fail` if most requests do.
void WarmUp(load::Driver& driver, int steps, Progress& progress, bool may_fail = false) {
  ProgressTask task(progress, "Warming up");
  const auto gives_up = [&] { return may_fail ? driver.MostlyFails() : driver.last_failure() != nullptr; };
  while (driver.steps() < steps && !gives_up() && driver.Advance()) task.Update(Share(driver.steps(), steps), "");
}

// Sends each replica one request at a time, so that every step has a batch of one.
class StageRecorder {
 public:
  explicit StageRecorder(Recorder& recorder)
      : options_(recorder.options()),
        recorder_(recorder),
        log_(recorder.log()),
        client_(recorder.server(), WithStreaming(options_.bench.client)),
        // With a fixed seed, the prefix cache would already hold these prompts from an earlier profile.
        prompts_(client_, std::random_device()()) {}

  void Record(const std::filesystem::path& folder, ProfilerOptions profiler) {
    const bool wants_both = options_.traffic == TrafficKind::kBoth, under_tool = !options_.tool.empty();
    // Each request to a recommender has both stages, so only the engine can separate them.
    profiler.by_stage = wants_both && (profiler.by_stage || (IsRecommender() && profiler.num_steps > 0));
    if (profiler.by_stage || (wants_both && under_tool)) {
      RecordByStage(folder, profiler);
    } else {
      if (options_.traffic != TrafficKind::kDecode) RecordPrefill(under_tool ? folder : folder / "prefill", profiler);
      if (options_.traffic != TrafficKind::kPrefill) RecordDecode(under_tool ? folder : folder / "decode", profiler);
    }
    WriteUnprofiled(folder, unprofiled_);
  }

 private:
  bool IsRecommender() const { return client_.server().engine().server.generation.beam_search; }

  void RecordPrefill(const std::filesystem::path& folder, ProfilerOptions profiler) {
    const Shape shape = WarmUpPrefill(FitToContext(options_.prefill, kPrefillShape));
    profiler.one_step_per_request = shape.output == 1;
    Announce("prefill", shape, profiler);
    recorder_.Record(folder, profiler, {.driver = MakeDriver(RepeatShape(shape)), .client = &client_});
  }

  // The profiler starts in the middle of a stream, so that the trace has no prefill.
  void RecordDecode(const std::filesystem::path& folder, const ProfilerOptions& profiler) {
    Shape shape =
        FitToContext(options_.decode, {kDecodeShape.input, IsRecommender() ? kBeamSearchOutput : kDecodeShape.output});
    MeasureDecode(shape);
    std::unique_ptr<load::Driver> driver;
    do {
      driver = MakeDriver(RepeatShape(shape));
      WarmUp(*driver, options_.warmup_steps + 1, client_.server().progress());
    } while (ShortenIfRefused(*driver, shape));
    unprofiled_.decode_context = shape.input + std::min(options_.warmup_steps, shape.output);
    Announce("decode", shape, profiler);
    recorder_.Record(folder, profiler, {.driver = std::move(driver), .client = &client_, .is_streaming = true});
  }

  // Makes one recording, in which the engine or its markers separate the stages. The engine ends the prefill file at
  // the first decode step, so the prefills are sent first.
  void RecordByStage(const std::filesystem::path& folder, ProfilerOptions profiler) {
    const Shape prefill =
        WarmUpPrefill(FitToContext(options_.prefill, {kPrefillShape.input, IsRecommender() ? kBeamSearchOutput : 1}));
    Shape decode = prefill;
    if (!IsRecommender()) {
      decode = FitToContext(options_.decode, kDecodeShape);
      decode.output = std::min(decode.output, options_.warmup_steps + StepsForBothStages(profiler));
      unprofiled_.decode_context = decode.input;
      client_.RequireSuccess(MeasureDecode(decode), "a warm-up request");
    }
    Announce("prefill and decode", prefill, profiler);
    const int steps = profiler.num_steps > 0 ? profiler.num_steps : ProfilerOptions().num_steps;
    // One window holds both stages. The decode request has a prefill too, and some engines add an empty step after each
    // request.
    if (!profiler.by_stage && profiler.num_steps > 0) profiler.num_steps = 3 * steps + 1;
    const int replicas = recorder_.ranks().replicas(), prefills = steps * replicas;
    // A timed window may open at any point of the load, so the stages then take turns.
    const auto prefills_first = [=, this, sent = 0]() mutable {
      const Shape shape = sent++ < prefills ? prefill : decode;
      if (options_.start_after_s) sent %= prefills + replicas;
      return std::optional(prompts_.Make(shape.input, shape.output));
    };
    recorder_.Record(folder, profiler, {.driver = MakeDriver(prefills_first), .client = &client_});
  }

  // Replies must be streamed, because steps are counted by their tokens.
  static load::ClientOptions WithStreaming(load::ClientOptions options) {
    options.stream = true;
    return options;
  }

  Shape FitToContext(const Lengths& asked, Shape defaults) {
    Shape shape{asked.input.value_or(defaults.input), asked.output.value_or(defaults.output)};
    const int context = client_.server().Context();
    const int room =
        std::max(context - kContextReserve - (client_.TakesTokenIds() ? 0 : context / kTokensPerSizingError), 2);
    if (context == 0 || shape.input + shape.output <= room) return shape;
    const int shorter = std::min({shape.input, shape.output, room / 2});
    (shape.input > shape.output ? shape.output : shape.input) = shorter;
    shape.Longer() = room - shorter;
    log_.Note(fmt::format("the server takes {} tokens at most, so requests have {} in and {} out", context, shape.input,
                          shape.output));
    return shape;
  }

  load::PromptSource RepeatShape(Shape shape) {
    return [this, shape] { return std::optional(prompts_.Make(shape.input, shape.output)); };
  }

  std::unique_ptr<load::Driver> MakeDriver(load::PromptSource source) {
    return std::make_unique<load::Driver>(client_, std::move(source), load::Pace{recorder_.ranks().replicas()});
  }

  // Not every server reports its context length. A refusal is then the only sign that a request is too long.
  bool ShortenIfRefused(const load::Driver& driver, Shape& shape) {
    const requests::Record* failure = driver.last_failure();
    if (failure == nullptr) return false;
    if (!MayBeTooLong(*failure) || shape.Longer() < 2 * kMinRetryTokens)
      client_.RequireSuccess(*failure, "a warm-up request");
    shape.Longer() /= 2;
    log_.Record("refused: " + failure->error);
    log_.Note(fmt::format("the server refused that length; trying {} in and {} out", shape.input, shape.output));
    return true;
  }

  // Warms up and measures prefill, and leaves the server idle. Returns the shape, which may have been shortened.
  Shape WarmUpPrefill(Shape shape) {
    std::unique_ptr<load::Driver> driver;
    do {
      std::vector<load::Prompt> prompts(static_cast<std::size_t>(options_.warmup_steps) * recorder_.ranks().replicas());
      for (load::Prompt& prompt : prompts) prompt = prompts_.Make(shape.input, shape.output);
      const auto count = std::ssize(prompts);
      driver = MakeDriver(load::MakePromptSource(std::move(prompts)));
      ProgressTask task(client_.server().progress(), "Warming up");
      while (driver->last_failure() == nullptr && driver->Advance()) task.Update(Share(driver->ended(), count), "");
    } while (ShortenIfRefused(*driver, shape));
    std::vector<Nanos> first_tokens;
    for (const requests::Record& record : driver->TakeRecords()) first_tokens.push_back(record.ttft);
    unprofiled_.prefill = WarmMedian(std::move(first_tokens));
    unprofiled_.input_tokens = shape.input;
    unprofiled_.output_tokens = shape.output;
    return shape;
  }

  // Measures decode with a short request of its own, because the recorded request is cut off. It leaves the server
  // idle.
  requests::Record MeasureDecode(Shape shape) {
    const int tokens = options_.warmup_steps + (options_.warmup_steps > 0 ? kMeasuredSteps : 1);
    requests::Record record = load::SendOne(client_, prompts_.Make(shape.input, std::min(shape.output, tokens)));
    if (record.ok()) unprofiled_.decode_step = WarmMedian(record.itls);
    unprofiled_.input_tokens = std::max(unprofiled_.input_tokens, shape.input);
    unprofiled_.output_tokens = shape.output;
    return record;
  }

  void Announce(std::string_view stage, Shape shape, const ProfilerOptions& profiler) {
    log_.Note(fmt::format("capturing {}: {}, with {} in and {}{} out", stage, DescribeLength(options_, profiler),
                          FormatCount(shape.input, "token"), shape.output > 1 ? "up to " : "", shape.output));
  }

  const ProfileOptions& options_;
  Recorder& recorder_;
  ClientLog& log_;
  const load::Client client_;
  load::RandomPrompts prompts_;
  UnprofiledStages unprofiled_;
};

void RecordBenchmark(Recorder& recorder, const ProfilerOptions& profiler, const std::filesystem::path& folder,
                     bench::Benchmark& benchmark) {
  const ProfileOptions& options = recorder.options();
  const bool whole_run = profiler.num_steps == 0 && !options.IsTimed();
  for (const bench::Point point : benchmark.points()) {
    const std::string name = Replaced(Replaced(Describe(point), ", ", "-"), " ", "-");
    const std::filesystem::path place =
        benchmark.points().size() == 1 ? folder : folder / (name.empty() ? "rate-inf" : name);
    benchmark.Prepare();
    Traffic traffic{.client = &benchmark.client(), .is_streaming = true, .may_fail = true};
    latency::ProfiledLoad profiled;
    if (whole_run) {
      traffic.whole_run = [&] {
        benchmark.Measure(point, /*under_profiler=*/true);
        WriteLengths(place, benchmark.result().runs.back());
        profiled.table = benchmark.result().runs.back().table;
      };
    } else {
      // An engine that stops its profiler by itself writes its traces in the middle of the load. So the load runs
      // twice: once to be measured, and once to be recorded.
      recorder.log().Note("measuring the load without the profiler");
      for (int repeat = 0; repeat < options.bench.repeats; ++repeat) {
        if (repeat > 0) benchmark.Prepare();
        benchmark.Measure(point);
      }
      WriteUnprofiled(place, benchmark.result().runs.back());
      traffic.driver = std::make_unique<load::Driver>(
          benchmark.client(), benchmark.dataset().StartPass(/*endless=*/true),
          benchmark.PaceAt(
              {point.concurrency > 0 ? point.concurrency : benchmark.dataset().options().num_prompts, point.rate}));
      traffic.before_stop = [&](load::Driver& driver) {
        TakeProfiledRequests(driver, options.bench.client.stream, profiled);
      };
      // A recording by stage must begin on an idle server.
      if (!profiler.by_stage)
        WarmUp(*traffic.driver, options.warmup_steps, recorder.server().progress(), /*may_fail=*/true);
    }
    recorder.log().Note("capturing the benchmark's load: " + DescribeLength(options, profiler));
    profiled.armed_ns = std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
    recorder.Record(place, profiler, std::move(traffic));
    profiled.server = benchmark.result().runs.back().described;
    profiled.same_host = recorder.server().address().IsLoopback();
    profiled.replicas = recorder.ranks().replicas();
    WriteProfiledRequests(place, profiled);
  }
}

void RecordProbes(Recorder& recorder, const ProfilerOptions& profiler, const std::filesystem::path& folder) {
  const ProfileOptions& options = recorder.options();
  const load::Client client(recorder.server(), options.bench.client);
  const load::Prompt probe{.text = options.probe.prompt, .max_tokens = options.probe.max_new_tokens};
  if (options.warmup_steps > 0) {
    const load::Prompt other{.text = "Count to one hundred.", .max_tokens = options.warmup_steps};
    client.RequireSuccess(load::SendOne(client, other), "a warm-up request");
  }
  recorder.log().Note(fmt::format("capturing {}: {}", FormatCount(options.probe.requests, "probe request"),
                                  DescribeLength(options, profiler)));
  // The probe's text is fixed, so only a cache salt keeps it from hitting the prefix cache.
  std::vector probes(options.probe.requests, probe);
  std::random_device random;
  for (load::Prompt& each : probes) each.cache_salt = fmt::format("stepscope-{}-{}", random(), random());
  auto driver = std::make_unique<load::Driver>(client, load::MakePromptSource(std::move(probes)), load::Pace{1});
  recorder.Record(folder, profiler, {.driver = std::move(driver), .client = &client, .delay_s = options.probe.delay_s});
  // A probe is usually cut off before the server reports its length, so that is estimated.
  WriteUnprofiled(folder, {.input_tokens = std::max(1, static_cast<int>(probe.text.size() / load::kBytesPerToken)),
                           .output_tokens = probe.max_tokens});
}

}  // namespace

void RecordTraffic(Recorder& recorder, ProfilerOptions profiler, const std::filesystem::path& folder,
                   bench::Benchmark* benchmark) {
  const ProfileOptions& options = recorder.options();
  profiler.by_stage &= recorder.server().engine().server.profiler.fields.contains("profile_by_stage");
  if (options.traffic == TrafficKind::kBench) return RecordBenchmark(recorder, profiler, folder, *benchmark);
  if (options.traffic == TrafficKind::kProbe) return RecordProbes(recorder, profiler, folder);
  if (options.traffic != TrafficKind::kNone) return StageRecorder(recorder).Record(folder, profiler);
  recorder.log().Note("capturing the server's own traffic: " + DescribeLength(options, profiler));
  recorder.Record(folder, profiler, {});
}

}  // namespace stepscope::profile
