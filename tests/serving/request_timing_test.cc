// Getting each engine's own timing of a request: the flags that turn it on, and the replies that hold it.
#include <gtest/gtest.h>

#include <tuple>

#include "serving/load/reply_reader.h"
#include "serving/server/launch_plan.h"

namespace stepscope {
namespace {

// Describes the times from `received` to `finished`, in milliseconds after the first that is known.
std::string StagesOf(const requests::EngineTiming& t) {
  std::optional<Nanos> origin;
  std::string text;
  for (const auto& time : {t.received, t.dispatched, t.queued, t.scheduled, t.prefilled, t.answered, t.finished}) {
    if (!origin) origin = time;
    text += time ? std::to_string((*time - *origin + kMillisecond / 2) / kMillisecond) + ' ' : "- ";
  }
  return text;
}

std::string StagesInReply(load::Api api, const std::vector<std::string>& events) {
  requests::Record record;
  load::ReplyReader reader(api, 2, /*keep_text=*/false, record);
  for (const std::string& event : events) reader.Feed("data: " + event + "\n\n", 1);
  reader.Finish({.status = 200}, 2);
  return record.error + StagesOf(record.engine);
}

TEST(EngineTiming, IsReadFromTheEndOfEachEnginesReply) {
  EXPECT_EQ(StagesInReply(load::Api::kNative,
                          {R"({"text":"a","meta_info":{"completion_tokens":1,"finish_reason":null}})",
                           R"({"text":"ab","meta_info":{"completion_tokens":2,"finish_reason":{"type":"length"},)"
                           R"("request_received_ts":1767607200,"api_server_dispatch_finish_ts":1767607200.002,)"
                           R"("before_queue":0.7,"forward_entry_time":1767607200.8,"first_token_latency":0.91,)"
                           R"("prefill_finished_time":1767607200.9,"request_finished_ts":1767607201}})"}),
            "0 2 700 800 900 910 1000 ");
  const std::string last = R"({"choices":[{"text":"a","finish_reason":"length"}])";
  EXPECT_EQ(StagesInReply(load::Api::kCompletions,
                          {last + "}", R"({"choices":[],"usage":{"completion_tokens":1},"metrics":{"queue_time_ms":5,)"
                                       R"("time_to_first_token_ms":20,"generation_time_ms":100}})"}),
            "- - 0 5 25 - 125 ");
  EXPECT_EQ(StagesInReply(load::Api::kCompletions, {last + R"(,"timings":{"prompt_ms":20,"predicted_ms":100}})"}),
            "- - - 0 20 - 120 ");
  EXPECT_EQ(StagesInReply(load::Api::kCompletions, {last + R"(,"timings":{"prompt_ms":-1},"metrics":7})"}),
            "- - - - - - - ");
}

TEST(EngineTiming, FollowsTheEndOfTensorRtLlmsStream) {
  const std::string stream = "data: {\"choices\":[{\"text\":\"a\",\"finish_reason\":\"length\"}]}\n\ndata: [DONE]\n\n";
  const std::string event =
      "event: trtllm.perf_metrics\ndata: {\"Server-Timing\":\"server_queue;dur=2.000000, server_ttft;dur=8.000000, "
      "server_e2e;dur=24.000000\"}\n\n";
  const auto read = [&](const std::string& after, std::size_t piece, const net::Response& response) {
    requests::Record record;
    load::ReplyReader reader(load::Api::kCompletions, 1, /*keep_text=*/false, record);
    reader.ReadPastDone();
    reader.Feed(stream, 1);
    EXPECT_FALSE(reader.is_done());
    for (std::size_t at = 0; at < after.size(); at += piece) reader.Feed(after.substr(at, piece), 2);
    reader.Finish(response, 3);
    EXPECT_EQ(std::tie(record.error, record.latency), std::tuple("", 1));
    return StagesOf(record.engine);
  };
  for (std::size_t piece = 1; piece < 40; ++piece) EXPECT_EQ(read(event, piece, {.status = 200}), "- 0 - 2 8 - 24 ");
  for (const std::string& after : {std::string(), std::string("data: junk\n\n"), event.substr(0, 60)})
    EXPECT_EQ(read(after, 9, {.failure = net::Failure::kBroken}), "- - - - - - - ");
}

TEST(TimingFlags, AreAddedOnlyWhereNothingSpeaksAgainstThem) {
  const auto added = [](const char* line, const char* id = "vllm", bool metrics = false) {
    const engines::Engine& engine = *engines::FindEngine(id);
    const server::LaunchCommand parsed(server::ShellWords(line), &engine);
    const server::Words words =
        server::PlanLaunch(parsed, engine, {.metrics = metrics, .request_timing = true}).command.words;
    return server::ShellLine({words.begin() + std::ssize(parsed.typed()), words.end()});
  };
  EXPECT_EQ(added("vllm serve m"), "--enable-per-request-metrics --enable-prompt-tokens-details");
  EXPECT_EQ(added("vllm serve m --disable-log-stats"), "--enable-prompt-tokens-details");
  EXPECT_EQ(added("vllm serve m --no-enable-per-request-metrics --enable-prompt-tokens-details"), "");
  EXPECT_EQ(added("sglang serve", "sglang", /*metrics=*/true), "--enable-metrics --enable-cache-report");
  for (const char* line : {"./start.sh", "sh -c 'vllm serve m'", "docker run --name a vllm/vllm-openai m"})
    EXPECT_EQ(added(line), "") << line;
  EXPECT_EQ(added("llama-server -m m", "llama"), "");
}

}  // namespace
}  // namespace stepscope
