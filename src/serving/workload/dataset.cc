#include "serving/workload/dataset.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <random>

#include "base/core/error.h"
#include "serving/workload/file_sharing.h"
#include "serving/workload/mix.h"
#include "serving/workload/replay.h"
#include "serving/workload/replay_times.h"

namespace stepscope::workload {
namespace {

constexpr int kWarmUpOutputTokens = 32;
// The warm-up and a capture use prompts beyond those of a pass.
constexpr std::size_t kMinSparePrompts = 64;

// Chooses each request's LoRA adapter. The choices are the same in every pass.
class AdapterPicker {
 public:
  explicit AdapterPicker(const DatasetOptions& options) : options_(options), random_(options.seed) {
    std::vector<double> weights(options.adapters.size(), 1);
    for (std::size_t i = 1; i < weights.size() && options.adapter_choice == AdapterChoice::kSkewed; ++i)
      weights[i] = weights[i - 1] / options.adapter_skew;
    pick_ = {weights.begin(), weights.end()};
  }

  std::string Next() {
    const std::vector<std::string>& names = options_.adapters;
    if (names.empty()) return "";
    return names[options_.adapter_choice == AdapterChoice::kInTurn ? count_++ % names.size() : pick_(random_)];
  }

 private:
  const DatasetOptions& options_;
  std::mt19937 random_;
  std::discrete_distribution<std::size_t> pick_;
  std::size_t count_ = 0;
};

void WarnOfEmptyParts(const DatasetOptions& options, Warnings& warnings) {
  if (options.mix.empty()) return;
  const std::vector<int> counts = CountPrompts(options.mix, options.num_prompts);
  const auto empty = std::ranges::find(counts, 0);
  if (empty == counts.end()) return;
  const MixPart& part = options.mix[empty - counts.begin()];
  warnings.push_back(
      {"mix_part_not_sent",
       fmt::format("the part {} of --mix is too small a share of {} to be sent. Raise --num-prompts to {:.0f}.",
                   FormatMix({part}), FormatCount(options.num_prompts, "prompt"), std::ceil(1 / part.share - 1e-6))});
}

}  // namespace

Dataset::Dataset(DatasetOptions options) : options_(std::move(options)) {
  if (!options_.token_seed) options_.token_seed = std::random_device()();
  if (options_.IsGenerated()) {
    shapes_ = GenerateShapes(options_);
    if (!options_.path.empty()) early_warnings_.push_back({"unused_flag", "random prompts do not use --dataset-path."});
    WarnOfEmptyParts(options_, early_warnings_);
    return;
  }
  if (options_.path.empty()) {
    throw InputError(
        fmt::format("--dataset-name {} needs a file, which Stepscope does not download. Give it with --dataset-path, "
                    "or use --dataset-name random.",
                    EnumName(options_.Name())));
  }
  if (!options_.name) options_.name = RecogniseReplay(options_);
  if (options_.IsReplay()) {
    Replay replay = ReadReplay(options_, early_warnings_);
    shapes_ = std::move(replay.shapes);
    seconds_per_unit_ = replay.seconds_per_unit;
    options_.num_prompts = static_cast<int>(shapes_.size());
  } else {
    file_.emplace(options_, early_warnings_);
    if (options_.IsRecorded() && options_.replay.whole_file) options_.num_prompts = static_cast<int>(file_->size());
  }
}

std::string Dataset::DescribeReplay() const {
  if (!is_timed()) return "";
  const Nanos length = *shapes_[options_.num_prompts - 1].at - *shapes_.front().at;
  return fmt::format("the replay sends {} over {}. The times in {} are read as {}.", FormatCount(requests(), "request"),
                     length < 60 * kSecond ? FormatDuration(length) : FormatLongDuration(length), options_.path,
                     DescribeTimeUnit(seconds_per_unit_));
}

bool Dataset::needs_chat() const {
  return file_ ? file_->needs_chat()
               : std::ranges::any_of(shapes_, [](const Shape& shape) { return !shape.later_turns.empty(); });
}

void Dataset::FitTo(const load::Client& client, Warnings& warnings) {
  warnings.insert(warnings.end(), early_warnings_.begin(), early_warnings_.end());
  file_ ? FitFile(client, warnings) : FitShapes(client, warnings);
  max_prompts_ = options_.num_prompts;
}

void Dataset::FitShapes(const load::Client& client, Warnings& warnings) {
  const int context = client.server().Context();
  const auto too_long = [&](const Shape& shape) { return context > 0 && shape.total_tokens() > context; };
  if (const std::int64_t count = std::ranges::count_if(shapes_, too_long); count > 0 && options_.IsReplay()) {
    std::erase_if(shapes_, too_long);
    if (shapes_.empty())
      throw InputError(fmt::format("no request of {} fits the server's {} tokens. Launch it with a longer context.",
                                   options_.path, context));
    warnings.push_back(
        {"beyond_context",
         fmt::format("left out {} longer than the server's {} tokens.", FormatCount(count, "request"), context),
         count});
  } else if (count > 0) {
    warnings.push_back(
        {"beyond_context",
         fmt::format("{} of the prompts may not fit the server's {} tokens. Lower {}.", count, context,
                     options_.IsRandom() && options_.mix.empty() ? "--random-input-len or --random-output-len"
                                                                 : "their lengths"),
         count});
  }
  options_.num_prompts = static_cast<int>(shapes_.size());
  // Replies arrive as text, so a conversation that includes them must be text too.
  random_.emplace(client, TokenSeed(), /*as_text=*/needs_chat());
  if (!random_->sized()) {
    warnings.push_back({"estimated_lengths",
                        "the server reports no token counts, so prompts have one word for each requested token."});
  }
}

void Dataset::FitFile(const load::Client& client, Warnings& warnings) {
  const auto asked = static_cast<std::size_t>(options_.num_prompts);
  from_file_ =
      file_->Choose(asked + std::max(asked, kMinSparePrompts),
                    options_.file_context_len > 0 ? options_.file_context_len : client.server().Context(), warnings);
  has_chat_template_ = client.api() == load::Api::kChat;
  const auto has_ids = [](const load::Prompt& prompt) { return !prompt.token_ids.empty(); };
  if (!client.TakesTokenIds() && std::ranges::any_of(from_file_, has_ids)) {
    throw InputError(fmt::format("{} holds token ids, which {} does not take. Give text, or choose another --backend.",
                                 options_.path, client.route()));
  }
  if (from_file_.size() >= asked) return;
  if (!options_.oversample || options_.IsRecorded()) {
    options_.num_prompts = static_cast<int>(from_file_.size());
    return;
  }
  warnings.push_back({"repeated_prompts",
                      fmt::format("{} has only {}, so they are repeated{}. Pass --no-oversample to send each once.",
                                  options_.path, FormatCount(std::ssize(from_file_), "usable prompt"),
                                  client.TakesCacheSalt() ? "" : " and will hit the prefix cache")});
}

void Dataset::LimitPrompts(int prompts) {
  options_.num_prompts = prompts > 0 ? std::min(prompts, max_prompts_) : max_prompts_;
  // The first few prompts of a shuffled mixture would have other shares.
  if (!options_.mix.empty()) shapes_ = GenerateShapes(options_);
}

std::int64_t Dataset::requests() const {
  std::int64_t count = options_.num_prompts;
  for (std::size_t i = 0; i < static_cast<std::size_t>(options_.num_prompts); ++i)
    count += file_ ? std::ssize(from_file_[i % from_file_.size()].later_turns) : std::ssize(shapes_[i].later_turns);
  return count;
}

load::Prompt Dataset::MakePrompt(const Shape& shape, std::uint32_t salt) {
  load::Prompt prompt = random_->Make(shape.input, shape.output, shape.shared, salt);
  for (const TurnShape& turn : shape.later_turns)
    prompt.later_turns.push_back(
        {load::OneMessage("user", random_->Text(turn.input)), turn.output, turn.delay, turn.after_first});
  if (options_.shared_prefix.send_routing_key && !shape.shared.empty())
    prompt.headers.push_back(fmt::format("X-SGL-Routing-Key: {}_{}_{}", TokenSeed(), salt, shape.shared.front().id));
  return prompt;
}

load::Prompt Dataset::PromptAt(std::size_t index, std::uint32_t salt) {
  if (file_) {
    load::Prompt prompt = from_file_[index % from_file_.size()];
    prompt.cache_salt = fmt::format("stepscope-{}-{}-{}", TokenSeed(), salt, index / from_file_.size());
    return prompt;
  }
  const Shape& shape = shapes_[index % shapes_.size()];
  load::Prompt prompt = MakePrompt(shape, salt);
  if (!shape.at) return prompt;
  // An endless replay begins again a second after its last request.
  const Nanos first = *shapes_.front().at, round = *shapes_.back().at - first + kSecond;
  prompt.due = *shape.at - first + static_cast<Nanos>(index / shapes_.size()) * round;
  for (load::Turn& turn : prompt.later_turns) turn.due += *prompt.due;
  return prompt;
}

load::PromptSource Dataset::StartPass(bool endless) {
  // An endless pass follows a measured one, so it begins with the file's prompts that have not been sent.
  const auto count = static_cast<std::size_t>(options_.num_prompts);
  return [this, endless, count, salt = ++salts_, adapters = AdapterPicker(options_),
          next = endless && file_ ? count : 0]() mutable -> std::optional<load::Prompt> {
    if (!endless && next == count) return std::nullopt;
    if (next > 0 && next % count == 0) salt = ++salts_;
    load::Prompt prompt = PromptAt(next, salt);
    prompt.adapter = adapters.Next();
    for (load::Turn& turn : prompt.later_turns) turn.delay += options_.turn_delay_ms * kMillisecond;
    if (!options_.request_id_prefix.empty())
      prompt.headers.push_back(fmt::format("x-request-id: {}{}", options_.request_id_prefix, next));
    ++next;
    return prompt;
  };
}

load::Prompt Dataset::WarmUpPrompt() {
  load::Prompt prompt = file_ ? PromptAt(options_.num_prompts, 0)
                              : MakePrompt({.input = shapes_[0].input, .output = shapes_[0].output}, 0);
  prompt.max_tokens = std::min(prompt.max_tokens, kWarmUpOutputTokens);
  prompt.later_turns.clear();
  if (!options_.adapters.empty()) prompt.adapter = options_.adapters.front();
  return prompt;
}

load::Prompt Dataset::LongestPrompt() {
  if (!file_) {
    const Shape& longest =
        *std::ranges::max_element(shapes_, {}, [](const Shape& shape) { return shape.input + shape.output; });
    return MakePrompt({.input = longest.input, .output = longest.output}, 0);
  }
  load::Prompt prompt = *std::ranges::max_element(
      from_file_, {}, [](const load::Prompt& each) { return each.text.size() + each.token_ids.size(); });
  prompt.later_turns.clear();
  return prompt;
}

ServedLengths Dataset::LengthsOf(const std::vector<requests::Record>& records) const {
  const auto add = [](TokenTotals& totals, int asked, std::optional<int> counted) {
    if (counted) totals = {totals.asked + asked, totals.counted + *counted};
  };
  ServedLengths lengths;
  for (const requests::Record& record : records) {
    if (!record.ok() || record.turn > 0) continue;
    if (file_) {
      add(lengths.output, from_file_[record.prompt % from_file_.size()].max_tokens, record.output_tokens);
    } else {
      add(lengths.input, shapes_[record.prompt].input, record.input_tokens);
      add(lengths.output, shapes_[record.prompt].output, record.output_tokens);
    }
  }
  return lengths;
}

CacheRange Dataset::ExpectedCache(std::vector<requests::Record>& records) const {
  // A cache holds only whole pages, and never a prompt's last token.
  constexpr int kPageTokens = 16;
  struct Node {
    std::size_t number = 0;
    int tokens = 0;
    Nanos ready = INT64_MAX;
  };
  std::map<std::pair<std::size_t, std::int64_t>, Node> tree;  // The key is the parent's number and the block's id.
  std::map<std::size_t, const requests::Record*> turns_before;
  CacheRange range{.max = file_ ? TokensSharedInFile(from_file_, records, has_chat_template_) : 0};
  for (requests::Record& record : records) {
    if (!record.ok()) continue;
    std::int64_t certain = 0;
    if (const requests::Record* before = std::exchange(turns_before[record.prompt], &record)) {
      certain = before->input_tokens.value_or(0);
      range.max += certain + before->output_tokens.value_or(0);
    } else if (!file_) {
      // What the server adds, such as a chat template's system prompt, is the same in all requests.
      range.max +=
          std::max({0, random_->template_tokens(), record.input_tokens.value_or(0) - shapes_[record.prompt].input});
      std::size_t parent = 0;
      for (const load::Block& block : shapes_[record.prompt].shared) {
        Node& node = tree.try_emplace({parent, block.id}, Node{tree.size() + 1}).first->second;
        range.max += std::min(node.tokens, block.tokens);
        certain += node.ready <= record.start ? std::min(node.tokens, block.tokens) : 0;
        node = {node.number, std::max(node.tokens, block.tokens), std::min(node.ready, record.start + record.ttft)};
        parent = node.number;
      }
    }
    // Each adapter has a cache of its own.
    if (options_.adapters.size() < 2)
      record.reusable_tokens = static_cast<int>(std::max<std::int64_t>(0, certain - kPageTokens));
    range.min += record.reusable_tokens;
  }
  return range;
}

}  // namespace stepscope::workload
