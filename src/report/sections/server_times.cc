#include "report/sections/server_times.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <ctime>
#include <vector>

namespace stepscope::sections {

using servers::Clock;

ServerClock::ServerClock(const servers::Evidence& evidence) : clock_(evidence.clock) {
  constexpr Nanos kDay = 86'400 * kSecond;
  std::vector<Nanos> times = evidence.starts;
  for (const servers::Crash& crash : evidence.crashes) times.push_back(crash.time_ns);
  if (!evidence.timeline.empty())
    times.insert(times.end(), {evidence.timeline.blocks().front().start_ns, evidence.timeline.blocks().back().end_ns});
  const auto add_requests = [&](const requests::Table& table) {
    if (clock_ != Clock::kAbsolute || table.empty() || table.start_ns == 0) return;
    times.insert(times.end(), {table.start_ns, table.start_ns + table.requests.back().end});
  };
  add_requests(evidence.requests);
  for (const servers::RequestRun& run : evidence.runs) add_requests(run.table);
  std::erase(times, 0);
  if (times.empty()) return;
  first_ = std::ranges::min(times);
  last_ = std::ranges::max(times);
  covers_days_ = first_ / kDay != last_ / kDay;
}

std::optional<Nanos> ServerClock::Known(Nanos time) const {
  return clock_ == Clock::kNone || time == 0 ? std::nullopt : std::optional(time);
}

std::string ServerClock::FormatRange() const {
  if (!first()) return "";
  if (first_ / kSecond == last_ / kSecond) return Format(first_, true);
  return Format(first_, true) + " to " + Format(last_);
}

std::string ServerClock::Format(Nanos time, bool with_date) const {
  if (clock_ == Clock::kElapsed) {
    const std::int64_t seconds = std::max<Nanos>(0, time - first_) / kSecond;
    return fmt::format("+{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
  }
  const std::tm parts = fmt::gmtime(time / kSecond);
  const std::string date = !with_date                 ? ""
                           : clock_ == Clock::kNoYear ? fmt::format("{:%m-%d} ", parts)
                                                      : fmt::format("{:%F} ", parts);
  return fmt::format("{}{:%T}{}", date, parts, clock_ == Clock::kAbsolute ? " UTC" : "");
}

}  // namespace stepscope::sections
