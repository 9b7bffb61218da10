#include "serving/workload/replay.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <map>
#include <utility>

#include "base/core/error.h"
#include "base/core/text.h"
#include "serving/workload/fields.h"
#include "serving/workload/replay_times.h"

namespace stepscope::workload {
namespace {

constexpr int kMooncakeBlock = 512, kBailianBlock = 16, kMaxBlockTokens = 4096;
constexpr double kMaxReplaySeconds = 1e6;
constexpr const char* kBurstInput = "request tokens";

struct Entry {
  Shape shape;  // Its blocks have no lengths yet.
  std::optional<double> time;
  std::int64_t line = 0;
  std::vector<std::optional<double>> turn_times;  // The times of its later turns, if the file has them.
};

class ReplayReader {
 public:
  explicit ReplayReader(const DatasetOptions& options) : options_(options), replay_(options.replay) {}

  // Returns false once it has enough requests.
  bool Add(const FileRow& row) {
    const Json& json = row.json();
    const Json& session = Member(json, "session_id");
    const auto known = IsBlank(session) ? sessions_.end() : sessions_.find(session.dump());
    if (known == sessions_.end() && !replay_.whole_file && std::ssize(entries_) == options_.num_prompts) return false;
    if (std::ssize(entries_) == kMaxRequests / options_.turns)
      row.Reject(fmt::format("is beyond the {} requests that a run can have. Pass --num-prompts", kMaxRequests));
    const int input = RequiredLength(row, Field::kInputLength, replay_.input_key);
    const int output = RequiredLength(row, Field::kOutputLength, replay_.output_key);
    // BurstGPT records a failed request as having no output tokens.
    if (input == 0 || output == 0) {
      if (skipped_++ == 0) first_skipped_ = row.line();
      return true;
    }
    is_bailian_ |= json.contains("chat_id");
    if (known != sessions_.end()) {
      entries_[known->second].shape.later_turns.push_back({input, output, row.Delay(json)});
      entries_[known->second].turn_times.push_back(TimeOf(row));
      return true;
    }
    if (!IsBlank(session)) sessions_.emplace(session.dump(), entries_.size());
    entries_.push_back({{BlocksOf(row), input, output}, TimeOf(row), row.line()});
    entries_.back().shape.later_turns.assign(options_.turns - 1, {input, output});
    return true;
  }

  Replay Finish(Warnings& warnings) {
    if (entries_.empty())
      throw InputError(fmt::format("{} holds no request with both input and output tokens.", options_.path));
    if (skipped_ > 0) {
      warnings.push_back({"skipped_rows",
                          fmt::format("skipped {} of {} without input or output tokens, the first at line {}.",
                                      FormatCount(skipped_, "row"), options_.path, first_skipped_),
                          skipped_});
    }
    const int block = BlockTokens(warnings);
    Replay replay;
    if (IsTimed(warnings)) {
      std::ranges::stable_sort(entries_, {}, &Entry::time);
      replay.seconds_per_unit = SecondsPerUnit(block, warnings);
      SetTimes(replay.seconds_per_unit * replay_.slowdown);
    }
    for (Entry& entry : entries_) {
      int left = entry.shape.input;
      for (load::Block& shared : entry.shape.shared) left -= shared.tokens = std::min(left, block);
      std::erase_if(entry.shape.shared, [](const load::Block& shared) { return shared.tokens == 0; });
      replay.shapes.push_back(std::move(entry.shape));
    }
    return replay;
  }

 private:
  static int RequiredLength(const FileRow& row, Field field, const std::string& asked) {
    const std::string key = KeyOf(row.json(), field, asked);
    if (key.empty()) {
      row.Reject(
          fmt::format("has no \"{}\". Name that field with --timed-trace-label-{}, or for a file of prompts leave "
                      "out --dataset-name",
                      asked.empty() ? EnumName(field) : asked, Replaced(EnumName(field), "_", "-")));
    }
    if (row.Number(row.json(), key).value_or(-1) < 0)
      row.Reject(fmt::format("has no number of tokens for \"{}\". Fill it in, or remove the row", key));
    return row.Length(row.json(), key);
  }

  std::optional<double> TimeOf(const FileRow& row) {
    const std::string key = replay_.timed == false ? "" : KeyOf(row.json(), Field::kTime, replay_.time_key);
    if (key.empty()) return std::nullopt;
    if (std::exchange(time_key_, key).empty()) stated_unit_ = UnitInName(key);
    const std::string text(Trim(TextAt(row.json(), key.c_str())));
    if (Contains(text, ":") || Contains(text, "/")) {
      stated_unit_ = 1;
      if (const std::optional<double> date = ParseDate(text)) return date;
      row.Reject(fmt::format("has a date in an unknown form for \"{}\". Write it like 2027-01-05 10:00:00.250", key));
    }
    const std::optional<double> time = row.Number(row.json(), key);
    has_fractions_ |= time && *time != std::floor(*time);
    return time;
  }

  // In a table the ids are in one cell, as "[0, 1, 2]" or "0 1 2".
  std::vector<load::Block> BlocksOf(const FileRow& row) {
    const Json& ids = ValueOf(row.json(), Field::kBlocks, replay_.blocks_key);
    std::vector<load::Block> blocks;
    const auto add = [&](std::string id) {
      blocks.push_back({ids_.try_emplace(std::move(id), ids_.size()).first->second});
    };
    if (!ids.is_string()) {
      for (const Json& id : ids) add(id.dump());
      return blocks;
    }
    std::string cell = ids;
    std::ranges::replace_if(
        cell, [](char c) { return std::string_view("[](),;|\t\r\n").find(c) != std::string_view::npos; }, ' ');
    for (const std::string_view id : Split(cell, ' ')) {
      if (!id.empty()) add(std::string(id));
    }
    return blocks;
  }

  bool IsTimed(Warnings& warnings) const {
    if (replay_.timed == false) return false;
    const auto untimed = std::ranges::find(entries_, false, [](const Entry& entry) { return entry.time.has_value(); });
    if (untimed == entries_.end()) return true;
    if (const std::string& key = time_key_.empty() ? replay_.time_key : time_key_;
        replay_.timed == true || !key.empty()) {
      throw InputError(
          fmt::format("line {} of {} has no \"{}\". Fill it in, or pass --no-self-timed to send at --request-rate.",
                      untimed->line, options_.path, key.empty() ? "timestamp" : key));
    }
    warnings.push_back(
        {"no_times", fmt::format("{} has no \"timestamp\", so its requests are sent at --request-rate. If "
                                 "its times have another name, give that with --timed-trace-label-timestamp.",
                                 options_.path)});
    return false;
  }

  void SetTimes(double seconds_per_unit) {
    const Entry& first = entries_.front();
    for (Entry& entry : entries_) {
      const auto since = [&](double start, double time) {
        const double seconds = std::max(0.0, time - start) * seconds_per_unit;
        if (seconds <= kMaxReplaySeconds) return Scaled(kSecond, seconds);
        throw InputError(fmt::format(
            "line {} of {} would be sent more than {} after line {}. Check both times. To replay a part, pass "
            "--num-prompts; for another unit of time, pass --timed-trace-sec-multiplier.",
            entry.line, options_.path, FormatLongDuration(Scaled(kSecond, kMaxReplaySeconds)), first.line));
      };
      entry.shape.at = since(*first.time, *entry.time);
      const std::size_t added = entry.shape.later_turns.size() - entry.turn_times.size();
      for (std::size_t i = 0; i < entry.turn_times.size(); ++i)
        entry.shape.later_turns[added + i].after_first = since(*entry.time, entry.turn_times[i].value_or(*entry.time));
    }
  }

  // Returns whether every request has one id for each block of this size. A last, partial block may have one or not.
  bool FitsBlocks(int tokens) const {
    return std::ranges::all_of(entries_, [&](const Entry& entry) {
      const std::int64_t ids = std::ssize(entry.shape.shared);
      return ids == 0 || ids == entry.shape.input / tokens || ids == (entry.shape.input + tokens - 1) / tokens;
    });
  }

  int BlockTokens(Warnings& warnings) const {
    const int default_size = options_.Name() == DatasetName::kTimedTrace ? kBailianBlock : kMooncakeBlock;
    const int asked = replay_.block_tokens.value_or(default_size);
    if (FitsBlocks(asked)) return asked;
    for (int tokens = kMaxBlockTokens; tokens > 1 && !replay_.block_tokens; tokens /= 2) {
      if (FitsBlocks(tokens)) return tokens;
    }
    warnings.push_back({"block_size", fmt::format("the ids in {} do not match its lengths in blocks of {} tokens. "
                                                  "Give the size with --timed-trace-chunk-hash-size.",
                                                  options_.path, asked)});
    return asked;
  }

  double SecondsPerUnit(int block, Warnings& warnings) const {
    if (replay_.seconds_per_unit || stated_unit_)
      return replay_.seconds_per_unit ? *replay_.seconds_per_unit : *stated_unit_;
    const DatasetName name = options_.Name();
    const bool resembles_mooncake =
        name == DatasetName::kMooncake ||
        (name == DatasetName::kTimedTrace && !replay_.block_tokens && block == kMooncakeBlock);
    const TimeUnit unit = InferTimeUnit({*entries_.front().time, *entries_.back().time, std::ssize(entries_),
                                         has_fractions_, !ids_.empty(), resembles_mooncake && !is_bailian_ ? 1e-3 : 1});
    if (unit.is_guessed) {
      warnings.push_back(
          {"time_unit", fmt::format("the times in {} are read as seconds, because they are too close "
                                    "together for milliseconds. Set the unit with --timed-trace-sec-multiplier.",
                                    options_.path)});
    }
    return unit.seconds;
  }

  const DatasetOptions& options_;
  const ReplayOptions& replay_;
  std::vector<Entry> entries_;
  std::map<std::string, std::int64_t> ids_;
  std::map<std::string, std::size_t> sessions_;
  std::int64_t skipped_ = 0, first_skipped_ = 0;
  std::string time_key_;               // As the file spells it.
  std::optional<double> stated_unit_;  // The unit that the key's name states, or 1 if the times are dates.
  bool is_bailian_ = false, has_fractions_ = false;
};

}  // namespace

std::optional<DatasetName> RecogniseReplay(const DatasetOptions& options) {
  std::optional<DatasetName> name;
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(options.path, ignored)) return name;
  ReadFileRows(options, [&](std::string_view json, std::int64_t line) {
    const Json row = FileRow(json, line, options.path).json();
    const std::string input = KeyOf(row, Field::kInputLength, options.replay.input_key);
    const bool has_text = !KeyOf(row, Field::kPrompt).empty() || !KeyOf(row, Field::kDialogue).empty() ||
                          row.contains("body") || row.contains("payload") || row.contains("turns");
    // Mooncake's format may have text beside its lengths, which is not used.
    const bool is_mooncake = input == "input_length" && row.contains("timestamp") && !row.contains("prompt");
    if (input.empty() || (has_text && !is_mooncake)) return false;
    const bool resembles_mooncake =
        input == "input_length" || !KeyOf(row, Field::kBlocks, options.replay.blocks_key).empty();
    name = input == kBurstInput ? DatasetName::kBurstGpt
           : resembles_mooncake ? DatasetName::kMooncake
                                : DatasetName::kTimedTrace;
    return false;
  });
  return name;
}

Replay ReadReplay(const DatasetOptions& options, Warnings& warnings) {
  ReplayReader reader(options);
  ReadFileRows(options, [&](std::string_view json, std::int64_t line) {
    return reader.Add({json, line, options.path});
  });
  return reader.Finish(warnings);
}

}  // namespace stepscope::workload
