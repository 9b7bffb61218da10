#pragma once

#include <initializer_list>
#include <set>
#include <string>
#include <vector>

#include "base/core/json.h"
#include "knowledge/llm/config.h"

namespace stepscope::llm {

// The keys of a language model's config, with its type's defaults. It remembers which of them were read, so that a key
// which the formulas passed over can be reported.
class ConfigKeys {
 public:
  // `whole` is a Hugging Face config.json or a Mistral params.json.
  explicit ConfigKeys(const Json& whole);

  bool TypeIsKnown() const;
  bool TypeIsUngated() const;

  // Returns null if the key is missing.
  const Json& Read(const char* key);
  // The same, without counting the key as understood.
  const Json& Peek(const char* key) const { return Member(text_, key); }
  // Returns the value of the first of these synonyms that holds a valid size, or 0.
  double Size(std::initializer_list<const char*> keys);
  std::string Text(std::initializer_list<const char*> keys);
  // Returns an entry of a list that has one for each layer, or null.
  const Json& OfLayer(const char* key, int index);

  // Returns the keys that seem to affect sizes and were not read.
  std::vector<UnreadKey> Unread() const;

 private:
  Json text_;
  std::set<std::string> read_;
};

// Returns 0 unless the member is a valid size.
double SizeAt(const Json& object, const char* key);

}  // namespace stepscope::llm
