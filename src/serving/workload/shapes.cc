#include "serving/workload/shapes.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/core/error.h"
#include "serving/workload/mix.h"

namespace stepscope::workload {
namespace {

int DrawLength(std::mt19937& random, int length, double ratio, bool two_sided = false) {
  const int min_length = std::max(static_cast<int>(length * (two_sided ? 1 - ratio : ratio)), std::min(length, 1));
  const int max_length = two_sided ? static_cast<int>(std::ceil(length * (1 + ratio))) : length;
  return load::DrawBetween(random, min_length, max_length);
}

std::vector<int> DrawLengths(std::mt19937& random, std::int64_t count, int length, double ratio) {
  std::vector<int> lengths(count);
  for (int& drawn : lengths) drawn = DrawLength(random, length, ratio);
  return lengths;
}

// Returns the part of the mixture that each prompt belongs to.
std::vector<const MixPart*> AssignParts(const Mix& mix, const DatasetOptions& options, std::mt19937& random) {
  const std::vector<int> counts = CountPrompts(mix, options.num_prompts);
  std::vector<const MixPart*> parts;
  for (std::size_t i = 0; i < mix.size(); ++i) parts.insert(parts.end(), counts[i], &mix[i]);
  if (mix.size() > 1 && options.shuffle) Shuffle(parts, random);
  return parts;
}

// The draws are in NumPy's order, so that a seed gives the same lengths as in SGLang's client.
std::vector<Shape> RandomShapes(const DatasetOptions& options, std::mt19937& random) {
  const Mix mix = options.Lengths();
  const std::vector<const MixPart*> parts = AssignParts(mix, options, random);
  const auto draw = [&](int MixPart::*length) {
    std::vector<int> lengths;
    lengths.reserve(parts.size());
    for (const MixPart* part : parts)
      lengths.push_back(DrawLength(random, part->*length, options.random_range_ratio, options.range_is_two_sided));
    return lengths;
  };
  std::vector<Shape> shapes(options.num_prompts);
  for (int turn = 0; turn < options.turns; ++turn) {
    const std::vector<int> inputs = draw(&MixPart::input), outputs = draw(&MixPart::output);
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      if (turn > 0) {
        shapes[i].later_turns.push_back({inputs[i], outputs[i]});
        continue;
      }
      shapes[i] = {.input = options.random_prefix_len + inputs[i], .output = outputs[i]};
      if (options.random_prefix_len > 0) shapes[i].shared = {{0, options.random_prefix_len}};
    }
  }
  return shapes;
}

std::vector<Shape> GroupShapes(const SharedPrefixOptions& options, int turns, std::mt19937& random) {
  const int count = options.groups * options.prompts_per_group;
  const std::vector<int> prefixes = DrawLengths(random, options.groups, options.prefix_len, options.range_ratio);
  const std::vector<int> questions =
      DrawLengths(random, std::int64_t{count} * turns, options.question_len, options.range_ratio);
  const std::vector<int> outputs = DrawLengths(random, count, options.output_len, options.range_ratio);
  std::vector<double> weights(options.groups);
  for (int i = 0; i < options.groups; ++i) weights[i] = std::pow(i + 1, -options.zipf_alpha.value_or(0));
  std::discrete_distribution<int> by_zipf(weights.begin(), weights.end());

  std::vector<Shape> shapes(count);
  auto question = questions.begin();
  for (int i = 0; i < count; ++i) {
    const int group = options.zipf_alpha ? by_zipf(random) : i / options.prompts_per_group;
    shapes[i] = {{{group, prefixes[group]}}, prefixes[group] + *question++, outputs[i]};
    for (int turn = 1; turn < turns; ++turn) shapes[i].later_turns.push_back({*question++, outputs[i]});
  }
  if (!options.ordered) Shuffle(shapes, random);
  return shapes;
}

SharedPrefixOptions AsGroups(const DatasetOptions& options) {
  const PrefixRepetitionOptions& asked = options.prefix_repetition;
  if (options.num_prompts < asked.prefixes) {
    throw InputError(
        fmt::format("{} prompts are too few for {} prefixes. Raise --num-prompts, or lower "
                    "--prefix-repetition-num-prefixes.",
                    options.num_prompts, asked.prefixes));
  }
  return {asked.prefixes, options.num_prompts / asked.prefixes, asked.prefix_len, asked.suffix_len, asked.output_len};
}

}  // namespace

std::int64_t Shape::total_tokens() const {
  std::int64_t total = std::int64_t{input} + output;
  for (const TurnShape& turn : later_turns) total += std::int64_t{turn.input} + turn.output;
  return total;
}

std::vector<Shape> GenerateShapes(const DatasetOptions& options) {
  const bool repeats = options.Name() == DatasetName::kPrefixRepetition;
  SharedPrefixOptions groups = repeats ? AsGroups(options) : options.shared_prefix;
  groups.ordered = groups.ordered || !options.shuffle;
  const std::int64_t count =
      options.IsRandom() ? options.num_prompts : std::int64_t{groups.groups} * groups.prompts_per_group;
  if (count > kMaxRequests / options.turns)
    throw InputError(
        fmt::format("a run has at most {} requests. Ask for fewer prompts, groups or turns.", kMaxRequests));
  std::mt19937 random(options.seed);
  return options.IsRandom() ? RandomShapes(options, random) : GroupShapes(groups, options.turns, random);
}

}  // namespace stepscope::workload
