#pragma once

#include <cstdint>
#include <random>

#include "serving/load/client.h"
#include "serving/load/request.h"

namespace stepscope::load {

// Uniform from `low` to `high`, both included. The draws are those of NumPy's legacy randint, so one seed gives the
// same lengths here and in SGLang's client.
int DrawBetween(std::mt19937& random, int low, int high);

// Makes prompts of a given length without a tokenizer: token ids where the route takes them, else words, sized by the
// server's own counts. Every token is drawn afresh, so no two prompts share a prefix that a cache could use.
class RandomPrompts {
 public:
  // For text this sends two short requests, and throws EnvironmentError where they fail.
  RandomPrompts(const Client& client, std::uint32_t seed);

  Prompt Make(int input_tokens, int output_tokens);
  // False where the prompts are text and the server gave no counts, so that a word was taken for a token.
  bool sized() const { return sized_; }

 private:
  std::string Words(int count);

  std::mt19937 random_;
  bool token_ids_;
  int vocabulary_;
  bool sized_ = true;
  double tokens_per_word_ = 1;
  double template_tokens_ = 0;
};

}  // namespace stepscope::load
