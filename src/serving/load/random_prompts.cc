#include "serving/load/random_prompts.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/core/text.h"
#include "serving/load/driver.h"

namespace stepscope::load {
namespace {

// Few servers report their vocabulary size, and an id beyond it can crash one. Every model has this many tokens.
constexpr int kSafeVocabulary = 10'000;
// Special tokens mostly have ids below this, or at the very end of the vocabulary.
constexpr int kFirstOrdinaryToken = 1'000;

// In the common vocabularies, each of these words is one token together with its leading space.
constexpr std::string_view kCommonWords =
    "time year people way day man thing life child world school state family group country problem hand part place "
    "case week company system program question work number night point home water room mother area money story fact "
    "month book eye job word business issue side kind head house service friend father power hour game line end "
    "member law car city name team idea body back face level office door health person art war history party result "
    "change morning reason girl moment air force good new first last long great little own other old right big high "
    "small large next early young public able make know take see come think look want give use find tell ask feel";

}  // namespace

int DrawBetween(std::mt19937& random, int low, int high) {
  if (high <= low) return low;
  const auto range = static_cast<std::uint32_t>(high - low);
  const std::uint32_t mask = ~std::uint32_t{0} >> std::countl_zero(range);
  std::uint32_t draw = 0;
  do {
    draw = random() & mask;
  } while (draw > range);
  return low + static_cast<int>(draw);
}

RandomPrompts::RandomPrompts(const Client& client, std::uint32_t seed, bool as_text)
    : seed_(seed),
      random_(seed),
      token_ids_(!as_text && client.TakesTokenIds()),
      vocabulary_(client.server().Number("vocabulary")) {
  vocabulary_ = vocabulary_ == 0 ? kSafeVocabulary : std::min(vocabulary_, kSafeVocabulary);
  if (token_ids_) return;

  // Two prompts of different lengths separate the tokens per word from the tokens of the chat template.
  constexpr int kFew = 8;
  const int context = client.server().Context();
  const int many = context > 0 ? std::clamp(context / 4, 2 * kFew, 264) : 136;
  const auto count = [&](int words) {
    Prompt prompt;
    AppendTokens(random_, words, prompt);
    const Record record = SendOne(client, std::move(prompt));
    client.RequireSuccess(record, "a request that sizes the prompts");
    return record.input_tokens.value_or(0);
  };
  const int for_few = count(kFew);
  const int for_many = count(many);
  sized_ = for_many > for_few;
  if (!sized_) return;
  tokens_per_word_ = static_cast<double>(for_many - for_few) / (many - kFew);
  template_tokens_ = for_few - tokens_per_word_ * kFew;
}

int RandomPrompts::WordsFor(double tokens) const {
  return std::max(1, static_cast<int>(std::lround(tokens / tokens_per_word_)));
}

void RandomPrompts::AppendTokens(std::mt19937& random, int count, Prompt& prompt) const {
  static const std::vector<std::string_view> words = Split(kCommonWords, ' ');
  for (int i = 0; i < count; ++i) {
    if (token_ids_) {
      prompt.token_ids.push_back(DrawBetween(random, std::min(kFirstOrdinaryToken, vocabulary_ / 2), vocabulary_ - 1));
    } else {
      prompt.text.append(prompt.text.empty() ? "" : " ")
          .append(words[DrawBetween(random, 0, static_cast<int>(words.size()) - 1)]);
    }
  }
}

Prompt RandomPrompts::Make(int input_tokens, int output_tokens, const std::vector<Block>& shared, std::uint32_t salt) {
  Prompt prompt{.max_tokens = output_tokens};
  int left = WordsFor(input_tokens - template_tokens_);
  for (const Block& block : shared) {
    std::seed_seq seeds{seed_, salt, static_cast<std::uint32_t>(block.id)};
    std::mt19937 random(seeds);
    const int count = block.tokens > 0 ? std::min(left, WordsFor(block.tokens)) : 0;
    AppendTokens(random, count, prompt);
    left -= count;
  }
  AppendTokens(random_, left, prompt);
  return prompt;
}

std::string RandomPrompts::Text(int tokens) {
  Prompt prompt;
  AppendTokens(random_, WordsFor(tokens), prompt);
  return prompt.text;
}

}  // namespace stepscope::load
