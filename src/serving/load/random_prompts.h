#pragma once

#include <cstdint>
#include <random>

#include "serving/load/client.h"
#include "serving/load/request.h"

namespace stepscope::load {

// Draws uniformly from `low` to `high` inclusive. The draws match NumPy's legacy randint, so a seed gives the same
// lengths here and in SGLang's client.
int DrawBetween(std::mt19937& random, int low, int high);

// A run of tokens that is identical in all requests that have its id.
struct Block {
  std::int64_t id = 0;
  int tokens = 0;
};

// Generates prompts of a given length without a tokenizer. They are token ids if the route takes them, and otherwise
// words that are sized by the server's own token counts. Every token outside a block is new, so no cache holds it.
class RandomPrompts {
 public:
  // For text prompts this sends two short requests, and throws EnvironmentError if they fail.
  RandomPrompts(const Client& client, std::uint32_t seed, bool as_text = false);

  // The prompt begins with `shared`, which counts towards `input_tokens`. Blocks match only under the same salt.
  Prompt Make(int input_tokens, int output_tokens, const std::vector<Block>& shared = {}, std::uint32_t salt = 0);
  // Returns a text of about this many tokens, not counting a chat template.
  std::string Text(int tokens);
  // Returns false if the prompts are text and the server reported no counts, so that a word counts as one token.
  bool sized() const { return sized_; }
  int template_tokens() const { return static_cast<int>(template_tokens_); }

 private:
  int WordsFor(double tokens) const;
  void AppendTokens(std::mt19937& random, int count, Prompt& prompt) const;

  std::uint32_t seed_;
  std::mt19937 random_;
  bool token_ids_;
  int vocabulary_;
  bool sized_ = true;
  double tokens_per_word_ = 1;
  double template_tokens_ = 0;
};

}  // namespace stepscope::load
