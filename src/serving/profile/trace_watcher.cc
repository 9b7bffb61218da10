#include "serving/profile/trace_watcher.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/core/text.h"
#include "knowledge/engines/file_name.h"
#include "knowledge/engines/stage.h"

namespace stepscope::profile {

TraceWatcher::TraceWatcher(std::filesystem::path folder, const TraceFormats& formats, const RankLayout& ranks,
                           bool by_stage)
    : folder_(std::move(folder)), formats_(formats), ranks_(ranks), stages_(by_stage ? 2 : 1) {
  Scan();
  files_.swap(old_files_);
}

void TraceWatcher::Scan() {
  std::map<std::string, File> before = std::exchange(files_, {}), old_before = std::exchange(old_files_, {});
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder_, error), end; !error && entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    std::error_code not_a_file;
    File now{.size = entry->file_size(not_a_file)};
    // Our own logs grow beside the traces.
    if (not_a_file || name.ends_with(".log")) continue;
    now.written = entry->last_write_time(not_a_file);
    const auto keep_if_unchanged = [&](std::map<std::string, File>& from, std::map<std::string, File>& to) {
      auto node = from.extract(name);
      if (!node || node.mapped().size != now.size || node.mapped().written != now.written) return false;
      node.mapped().is_changing = false;
      return to.insert(std::move(node)).inserted;
    };
    if (keep_if_unchanged(before, files_) || keep_if_unchanged(old_before, old_files_)) continue;
    now.is_trace = formats_.is_trace(entry->path());
    if (now.is_trace) now.rank = ranks_.RankOf(name);
    now.stage = stages_ > 1 && engines::ParseFileName(name).stage == engines::Stage::kDecode ? 1 : 0;
    files_.emplace(name, now);
    quiet_ = {};
  }
}

void TraceWatcher::Verify() {
  for (auto& [name, file] : files_) {
    if (!file.is_trace || file.check || file.is_changing) continue;
    file.check = formats_.check(folder_ / name);
    quiet_ = {};  // The time that reading took was not spent watching.
  }
}

std::vector<int> TraceWatcher::RanksOf(std::size_t stage) const {
  std::vector<int> found;
  for (const auto& [name, file] : files_) {
    if (file.rank && file.stage == stage) found.push_back(*file.rank);
  }
  return found;
}

std::int64_t TraceWatcher::ExpectedRanks() const {
  std::int64_t expected = ranks_.count();
  if (expected > 0) return expected;
  for (const auto& [name, file] : files_) {
    if (!file.rank) continue;
    if (file.check) expected = std::max<std::int64_t>(expected, file.check->world_size);
    if (*file.rank > 0) expected = std::max<std::int64_t>(expected, *file.rank + 1);
  }
  return expected;
}

bool TraceWatcher::AllHaveBegun() const { return HasBegun() && std::ssize(RanksOf(stages_ - 1)) >= ExpectedRanks(); }

bool TraceWatcher::IsComplete() const { return DescribeMissing().empty(); }

std::int64_t TraceWatcher::CompleteTraces() const {
  return std::ranges::count_if(files_, [](const auto& each) { return each.second.rank && each.second.IsComplete(); });
}

std::string TraceWatcher::DescribeMissing() const {
  constexpr std::size_t kMaxRanksNamed = 16;
  std::vector<std::string> parts;
  const std::int64_t expected = std::max<std::int64_t>(ExpectedRanks(), 1);
  for (std::size_t stage = 0; stage < stages_; ++stage) {
    const std::vector<int> arrived = RanksOf(stage);
    if (std::ssize(arrived) >= expected) continue;
    std::vector<std::string> names;
    for (int rank = 0; rank < expected && names.size() <= kMaxRanksNamed; ++rank) {
      if (std::ranges::count(arrived, rank) > 0) continue;
      names.push_back(names.size() < kMaxRanksNamed ? ranks_.NameOf(rank) : "and more");
    }
    const char* stage_name = stage == 0 ? "prefill " : "decode ";
    parts.push_back(fmt::format("no {}trace from {}", stages_ == 1 ? "" : stage_name, Join(names, ", ")));
  }
  for (const auto& [name, file] : files_) {
    if (file.is_trace && !file.IsComplete()) parts.push_back(name + " is incomplete");
  }
  return Join(parts, "; ");
}

}  // namespace stepscope::profile
