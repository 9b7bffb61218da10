// Makes up log lines in the engines' formats. Times are seconds after 10:00:00 on 5 January 2026.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <random>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tests/diagnosis/log_properties.h"

namespace stepscope::test {

inline std::string TimeOfDay(double seconds) {
  const int whole = 36'000 + static_cast<int>(seconds);
  return fmt::format("{:02}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

inline std::string SglangLine(double time, std::string_view message, std::string_view rank = " TP0") {
  return fmt::format("[2026-01-05 {}{}] {}\n", TimeOfDay(time), rank, message);
}

inline std::string SglangStart(double time, std::string_view settings = "") {
  return SglangLine(time, fmt::format("server_args=ServerArgs(model_path='org/m', {}tp_size=1)", settings), "") +
         SglangLine(time + 5, "Load weight begin. avail mem=78.00 GB") +
         SglangLine(time + 9, "The server is fired up and ready to roll!", "");
}

inline std::string DecodeMessage(int batch, int tokens, double rate, int waiting = 0, std::string_view more = "") {
  return fmt::format(
      "Decode batch, #running-req: {}, #token: {}, token usage: {:.2f}, {}cuda graph: True, "
      "gen throughput (token/s): {:.2f}, #queue-req: {}",
      batch, tokens, tokens / 1e5, more, rate, waiting);
}

inline std::string PrefillMessage(int requests, int tokens, int running) {
  return fmt::format(
      "Prefill batch, #new-seq: {}, #new-token: {}, #cached-token: 0, token usage: 0.05, "
      "#running-req: {}, #queue-req: 0",
      requests, tokens, running);
}

// Returns decode lines `first` to `last` of a batch of 8 that takes 25 ms a step. The first is at `time`.
inline std::string SteadyDecode(double time, int first, int last, std::string_view rank = " TP0") {
  std::string log;
  for (int i = first; i <= last; ++i) log += SglangLine(time + i - first, DecodeMessage(8, 8001 + 320 * i, 320), rank);
  return log;
}

inline std::string VllmLine(double time, std::string_view message, std::string_view level = "INFO") {
  return fmt::format("(APIServer pid=7) {} 01-05 {} [loggers.py:259] {}\n", level, TimeOfDay(time), message);
}

inline std::string VllmLoad(double time, double input, double output, int running, double usage, int engine = 0) {
  return VllmLine(time, fmt::format("Engine {:03}: Avg prompt throughput: {:.1f} tokens/s, Avg generation throughput: "
                                    "{:.1f} tokens/s, Running: {} reqs, Waiting: 0 reqs, GPU KV cache usage: {:.1f}%, "
                                    "Prefix cache hit rate: 50.0%",
                                    engine, input, output, running, usage));
}

inline std::string PythonTraceback(std::string_view exception, std::string_view package = "sglang") {
  return fmt::format(
      "Traceback (most recent call last):\n  File \"/opt/{}/runner.py\", line 10, in step\n"
      "    forward()\n{}\n",
      package, exception);
}

inline std::string SglangCrash(double time, std::string_view exception = "RuntimeError: the index is out of range") {
  std::string first = SglangLine(time, "Scheduler hit an exception: ");
  first.pop_back();
  return first + PythonTraceback(exception) + SglangLine(time, "Received sigquit from a child process.", "");
}

struct SimulatedLog {
  std::string text;
  double output_tokens = 0;
};

// Simulates SGLang's scheduler under bursts of users with idle time between them. Each decode step takes `step`
// seconds.
inline SimulatedLog SimulateSglang(unsigned seed, double step, int bursts) {
  std::mt19937 random(seed);
  SimulatedLog log{SglangStart(0)};
  double now = 10, logged = 5, generated = 0;
  std::vector<std::pair<int, int>> running;  // Each request's tokens in the cache, and those still to come.
  for (int burst = 0, steps = 0; burst < bursts; ++burst, now += 3 + random() % 9000 / 100.0) {
    const std::size_t users = 2 + random() % 30;
    for (std::size_t left = 3 * users; left > 0 || !running.empty();) {
      if (const std::size_t joining = std::min(left, users - running.size()); joining > 0) {
        log.text += SglangLine(now += 2 * step, PrefillMessage(joining, 301 * joining, running.size()));
        for (std::size_t i = 0; i < joining; ++i) running.emplace_back(301, 200 + random() % 400);
        log.output_tokens += joining;
        left -= joining;
      }
      now += step;
      const int batch = running.size();
      generated += batch;
      log.output_tokens += batch;
      for (auto& [cached, to_come] : running) ++cached, --to_come;
      std::erase_if(running, [](const auto& request) { return request.second == 0; });
      if (++steps % 40 != 0) continue;
      int tokens = 0;
      for (const auto& request : running) tokens += request.first;
      log.text += SglangLine(now, DecodeMessage(batch, tokens, std::exchange(generated, 0) / (now - logged)));
      logged = now;
    }
  }
  return log;
}

// Throws unless the log has exactly one server.
inline servers::Evidence OnlyServerIn(std::string_view log) {
  std::vector<servers::Evidence> servers = ServersInLog(log);
  if (servers.size() != 1) throw std::runtime_error(fmt::format("the log has {} servers", servers.size()));
  return std::move(servers.front());
}

inline rules::Stretch TotalOfLog(std::string_view log) { return OnlyServerIn(log).timeline.Total(); }

// Describes the decode steps, such as "8: 25.0 ms x3".
inline std::string StepsOfLog(std::string_view log) {
  std::vector<std::string> rows;
  for (const rules::StepRow& row : OnlyServerIn(log).timeline.steps().Rows())
    rows.push_back(fmt::format("{}: {:.1f} ms x{}", row.batch, Share(row.step, kMillisecond), row.samples));
  return Join(rows, ", ");
}

inline bool HasNoteWithCode(const servers::Evidence& evidence, std::string_view code) {
  return std::ranges::count(evidence.notes, code, &findings::Note::code) > 0;
}

}  // namespace stepscope::test
