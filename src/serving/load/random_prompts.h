#pragma once

#include <cstdint>
#include <random>

#include "serving/load/client.h"
#include "serving/load/request.h"

namespace stepscope::load {

// Uniform from `low` to `high`, both included. The draws are those of NumPy's legacy randint, so one seed gives the
// same lengths here and in SGLang's client.
int DrawBetween(std::mt19937& random, int low, int high);

// A stretch of tokens that all requests with its id share.
struct Block {
  std::int64_t id = 0;
  int tokens = 0;
};

// Makes prompts of a given length without a tokenizer: token ids where the route takes them, else words, sized by the
// server's own counts. Every token outside a block is drawn afresh, so no cache can know it.
class RandomPrompts {
 public:
  // For text this sends two short requests, and throws EnvironmentError where they fail.
  RandomPrompts(const Client& client, std::uint32_t seed, bool as_text = false);

  // It begins with `shared`, which counts to its input. Blocks are alike only under one salt.
  Prompt Make(int input_tokens, int output_tokens, const std::vector<Block>& shared = {}, std::uint32_t salt = 0);
  // Of about so many tokens, without a chat template's.
  std::string Text(int tokens);
  // False where the prompts are text and the server gave no counts, so that a word was taken for a token.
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
