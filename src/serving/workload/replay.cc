#include "serving/workload/replay.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "base/core/error.h"
#include "base/io/rows.h"
#include "serving/workload/fields.h"

namespace stepscope::workload {
namespace {

constexpr int kMooncakeBlock = 512, kBailianBlock = 16, kLargestBlock = 4096;
constexpr double kLongestReplaySeconds = 1e6;
constexpr const char* kBurstInput = "request tokens";

struct Entry {
  Shape shape;  // Its blocks have no length yet.
  std::optional<double> time;
};

class ReplayReader {
 public:
  explicit ReplayReader(const DatasetOptions& options) : options_(options), keys_(options.replay) {}

  // False once it has enough.
  bool Add(const FileRow& row) {
    const Json& json = row.json();
    const int input = row.Length(json, {keys_.input_key.c_str(), kBurstInput});
    const int output = row.Length(json, {keys_.output_key.c_str(), "response tokens"});
    if (!json.contains(keys_.input_key) && !json.contains(kBurstInput))
      row.Refuse(fmt::format("has no \"{}\". For a file of prompts, leave out --dataset-name", keys_.input_key));
    // BurstGPT records a failed request with no tokens out.
    if (input == 0 || output == 0) {
      ++skipped_;
      return true;
    }
    is_bailian_ |= json.contains("chat_id");
    if (const Json& session = Member(json, "session_id"); !session.is_null()) {
      const auto [known, fresh] = sessions_.try_emplace(session.dump(), entries_.size());
      const Nanos delay = row.Delay(json);
      if (!fresh) {
        entries_[known->second].shape.later_turns.push_back({input, output, delay});
        return true;
      }
    }
    if (std::ssize(entries_) == options_.num_prompts) return false;
    Entry& entry =
        entries_.emplace_back(Entry{{.input = input, .output = output}, row.Number(json, {keys_.time_key.c_str()})});
    for (const Json& id : Member(json, keys_.blocks_key.c_str()))
      entry.shape.shared.push_back({ids_.try_emplace(id.dump(), ids_.size()).first->second});
    entry.shape.later_turns.assign(options_.turns - 1, {input, output});
    return true;
  }

  std::vector<Shape> Finish(Warnings& warnings) {
    if (entries_.empty()) throw InputError(fmt::format("{} holds no request with tokens in and out.", options_.path));
    if (skipped_ > 0) {
      warnings.push_back({"skipped_rows",
                          fmt::format("{} of {} had no tokens in or out.", FormatCount(skipped_, "row"), options_.path),
                          skipped_});
    }
    const int block = BlockTokens(warnings);
    const bool timed = keys_.timed != false &&
                       std::ranges::all_of(entries_, [](const Entry& entry) { return entry.time.has_value(); });
    if (keys_.timed == true && !timed)
      throw InputError(
          fmt::format("some rows of {} have no \"{}\". Pass --no-self-timed.", options_.path, keys_.time_key));
    if (timed) std::ranges::stable_sort(entries_, {}, &Entry::time);
    const double unit = SecondsPerUnit(block) * keys_.slowdown, first = entries_.front().time.value_or(0);
    std::vector<Shape> shapes;
    for (auto& [shape, time] : entries_) {
      int left = shape.input;
      for (load::Block& shared : shape.shared) left -= shared.tokens = std::min(left, block);
      std::erase_if(shape.shared, [](const load::Block& shared) { return shared.tokens == 0; });
      const double seconds = timed ? (*time - first) * unit : 0;
      if (seconds > kLongestReplaySeconds) {
        throw InputError(
            fmt::format("the replay of {} would take over {} seconds. Give the unit of its times with "
                        "--timed-trace-sec-multiplier.",
                        options_.path, kLongestReplaySeconds));
      }
      if (timed) shape.at = Scaled(kSecond, seconds);
      shapes.push_back(std::move(shape));
    }
    return shapes;
  }

 private:
  // A request has one id for each block, whole or not.
  bool FitsBlocks(int tokens) const {
    return std::ranges::all_of(entries_, [&](const Entry& entry) {
      const std::int64_t ids = std::ssize(entry.shape.shared);
      return ids == 0 || ids == entry.shape.input / tokens || ids == (entry.shape.input + tokens - 1) / tokens;
    });
  }

  int BlockTokens(Warnings& warnings) const {
    const int usual = options_.Name() == DatasetName::kTimedTrace ? kBailianBlock : kMooncakeBlock;
    const int asked = keys_.block_tokens.value_or(usual);
    if (FitsBlocks(asked)) return asked;
    for (int tokens = kLargestBlock; tokens > 1 && !keys_.block_tokens; tokens /= 2) {
      if (FitsBlocks(tokens)) return tokens;
    }
    warnings.push_back({"block_size", fmt::format("the ids in {} do not match its lengths in blocks of {} tokens. "
                                                  "--timed-trace-chunk-hash-size gives the size.",
                                                  options_.path, asked)});
    return asked;
  }

  double SecondsPerUnit(int block) const {
    const DatasetName name = options_.Name();
    const bool like_mooncake = name == DatasetName::kMooncake ||
                               (name == DatasetName::kTimedTrace && !keys_.block_tokens && block == kMooncakeBlock);
    return keys_.seconds_per_unit.value_or(like_mooncake && !is_bailian_ ? 1e-3 : 1);
  }

  const DatasetOptions& options_;
  const ReplayOptions& keys_;
  std::vector<Entry> entries_;
  std::map<std::string, std::int64_t> ids_;
  std::map<std::string, std::size_t> sessions_;
  std::int64_t skipped_ = 0;
  bool is_bailian_ = false;
};

}  // namespace

std::optional<DatasetName> RecogniseReplay(const DatasetOptions& options) {
  std::optional<DatasetName> name;
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(options.path, ignored)) return name;
  io::ReadRows(options.path, [&](std::string_view json, std::int64_t line) {
    const Json row = FileRow(json, line, options.path).json();
    if (row.contains(kBurstInput)) name = DatasetName::kBurstGpt;
    if (row.contains(options.replay.input_key) &&
        (row.contains(options.replay.blocks_key) || row.contains(options.replay.time_key)) && !row.contains("prompt"))
      name = DatasetName::kMooncake;
    return false;
  });
  return name;
}

std::vector<Shape> ReadReplay(const DatasetOptions& options, Warnings& warnings) {
  ReplayReader reader(options);
  io::ReadRows(options.path, [&](std::string_view json, std::int64_t line) {
    return reader.Add({json, line, options.path});
  });
  return reader.Finish(warnings);
}

}  // namespace stepscope::workload
