#include "monitor/history/run_recorder.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/core/error.h"
#include "monitor/history/folder.h"

namespace stepscope::history {

RunRecorder::RunRecorder(std::filesystem::path folder, Run run) : folder_(std::move(folder)) {
  run.last_ns = run.start_ns;
  parts_.push_back({.run = std::move(run)});
}

void RunRecorder::FollowClock(const Update& update) {
  constexpr Nanos kMinClockStep = 2 * kSecond;
  constexpr std::size_t kMaxParts = 100;
  Part& last = parts_.back();
  if (const Nanos step = update.clock_step_ns - last.step_ns; std::abs(step) >= kMinClockStep) {
    Part next{.run = last.run, .step_ns = update.clock_step_ns, .first_incident = next_incident_};
    next.run.id = 0;
    next.run.start_ns = last.run.last_ns + step;
    last.run.exit = fmt::format("went on as another run, when the clock was set {} by {}",
                                step > 0 ? "forward" : "back", FormatLongDuration(std::abs(step)));
    parts_.push_back(std::move(next));
    if (parts_.size() > kMaxParts) parts_.erase(parts_.begin());
  }
  parts_.back().run.last_ns = update.now_ns + parts_.back().step_ns;
  parts_.back().run.exit = update.exit;
  for (const Incident& each : update.incidents) next_incident_ = std::max(next_incident_, each.number + 1);
}

void RunRecorder::Write(const Update& update) {
  FollowClock(update);
  // The first attempt may fail only because another wrapper has replaced the file. The second reopens it, so any damage
  // that it finds is real. The third uses a new file.
  for (int attempt = 1;; ++attempt) {
    const FileIdentity opened = IdentityOf(folder_ / kDatabaseName);
    try {
      return WriteParts(update);
    } catch (const sqlite::Damaged& damage) {
      writer_.reset();
      if (attempt == 3) throw;
      if (attempt == 1 || IdentityOf(folder_ / kDatabaseName) != opened) continue;
      repair_ = fmt::format("{} was damaged ({}). It is kept as {}, and the recording goes on in a new file.",
                            (folder_ / kDatabaseName).string(), damage.cause(), SetAside(folder_).string());
    } catch (const Error&) {
      writer_.reset();
      if (attempt > 1) throw;
    }
  }
}

void RunRecorder::WriteParts(const Update& update) {
  if (writer_ && !writer_->IsInPlace()) writer_.reset();
  if (!writer_) {
    writer_.emplace(folder_);
    // A file that was emptied or replaced lacks the earlier records, so they are written again.
    for (Part& part : parts_) {
      if (writer_->Contains(part.run)) continue;
      if (std::exchange(part.run.id, 0) != 0 && repair_.empty()) {
        repair_ = fmt::format("{} was removed, emptied or replaced. The recording goes on in a new file.",
                              (folder_ / kDatabaseName).string());
      }
      part = {.run = part.run, .step_ns = part.step_ns, .first_incident = part.first_incident};
    }
  }
  for (std::size_t i = 0; i < parts_.size(); ++i)
    WritePart(parts_[i], i + 1 < parts_.size() ? &parts_[i + 1] : nullptr, update);
}

void RunRecorder::WritePart(Part& part, const Part* next, const Update& update) {
  std::vector<Row> rows;
  for (Row row : update.rows) {
    row.second += part.step_ns / kSecond;
    const bool is_in_part = row.second >= part.run.start_ns / kSecond && row.second <= part.run.last_ns / kSecond;
    if (is_in_part && row.second > part.written_second) rows.push_back(row);
  }
  std::vector<Incident> incidents, changed;
  for (Incident each : update.incidents) {
    if (each.number < part.first_incident || (next != nullptr && each.number >= next->first_incident)) continue;
    each.start_ns += part.step_ns;
    if (each.end_ns != 0) each.end_ns += part.step_ns;
    if (std::ranges::count(part.written_incidents, each) == 0) changed.push_back(each);
    incidents.push_back(std::move(each));
  }
  if (rows.empty() && changed.empty() && part.written_run == part.run) return;
  writer_->Write(part.run, rows, changed);
  if (!rows.empty()) part.written_second = rows.back().second;
  part.written_run = part.run;
  part.written_incidents = std::move(incidents);
}

}  // namespace stepscope::history
