// A scheduler that runs prefills before decode steps, as SGLang's does, and gives the requests that a client would
// time.
#pragma once

#include <algorithm>
#include <list>
#include <utility>
#include <vector>

#include "diagnosis/requests/pauses.h"
#include "diagnosis/requests/table.h"

namespace stepscope::latency {

struct Arrival {
  Nanos time = 0;
  int input_tokens = 50, output_tokens = 20;
};

struct SimulatedScheduler {
  Nanos step = 10 * kMillisecond, per_prompt_token = 500 * kMicrosecond;
  int max_running = 256, kv_tokens = 1'000'000;
  bool gives_timing = true;
  int chunk = 0;  // If it is set, a longer prompt is computed in chunks with a decode step after each, as in vLLM.

  // The arrivals must be in the order of their times. Request n of the table is arrival n.
  requests::Table Serve(const std::vector<Arrival>& arrivals) const {
    struct Running {
      std::size_t index;
      Nanos last_token;
      std::vector<requests::Pause> gaps;
    };
    std::vector<requests::Record> records(arrivals.size());
    const auto tokens_of = [&](std::size_t i) { return arrivals[i].input_tokens + arrivals[i].output_tokens; };
    std::vector<Nanos> starts(arrivals.size());
    std::list<Running> running;
    std::size_t next = 0;
    int used = 0;
    Nanos now = 0;
    const auto decode = [&] {
      now += step;
      running.remove_if([&](Running& each) {
        const Arrival& arrival = arrivals[each.index];
        each.gaps.push_back({each.last_token - arrival.time, now - each.last_token});
        each.last_token = now;
        if (std::ssize(each.gaps) + 1 < arrival.output_tokens) return false;
        records[each.index].ended = true;
        records[each.index].latency = now - arrival.time;
        requests::KeepPauses(each.gaps, records[each.index]);
        used -= tokens_of(each.index);
        return true;
      });
    };
    while (next < arrivals.size() || !running.empty()) {
      if (running.empty()) now = std::max(now, arrivals[next].time);
      if (next < arrivals.size() && arrivals[next].time <= now && std::ssize(running) < max_running &&
          (running.empty() || used + tokens_of(next) <= kv_tokens)) {
        const Arrival& arrival = arrivals[next];
        const Nanos start = now;
        int left = arrival.input_tokens;
        for (; chunk > 0 && left > chunk; left -= chunk) {
          now += per_prompt_token * chunk;
          decode();
        }
        now += step + per_prompt_token * left;
        records[next] = {.start = arrival.time, .ttft = now - arrival.time};
        records[next].input_tokens = arrival.input_tokens;
        records[next].output_tokens = arrival.output_tokens;
        starts[next] = start;
        used += tokens_of(next);
        running.push_back({next++, now});
        continue;
      }
      decode();
    }
    requests::Table table = requests::TableOf(records, 0, /*streamed=*/true);
    for (std::size_t i = 0; gives_timing && i < table.requests.size(); ++i) {
      requests::Request& request = table.requests[i];
      request.received = request.dispatched = request.sent;
      request.scheduled = starts[i];
      request.prefilled = request.first_token;
    }
    return table;
  }
};

}  // namespace stepscope::latency
