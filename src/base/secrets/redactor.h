#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace stepscope::secrets {

inline constexpr std::string_view kRedacted = "[redacted]";

// Returns whether a flag, variable, header or field of this name holds a key. "--api-key" and "HF_TOKEN" do, and
// "max_tokens" and "eos_token" do not.
bool IsSecretName(std::string_view name);
// Also accepts names such as "token" and "api_key_file". Use it for settings, where omitting a harmless one costs
// little.
bool MayNameSecret(std::string_view name);

// The one filter for text that is about to be stored or sent. It recognises keys by their names and shapes, and finds a
// key that it has learnt anywhere. A learnt key that could be an ordinary word is replaced only where the text calls it
// a key. The const methods may be called from any thread.
class Redactor {
 public:
  void Learn(std::string_view key);
  void LearnFromCommandLine(const std::vector<std::string>& words);
  void LearnFromEnvironment();

  // The next three remove both keys and request text. Use them for anything that an engine or a tool has printed.
  // Text() needs whole lines, because it cannot find a key that is split in two.
  std::string Text(std::string_view text) const;
  // Filters the value of a label or a tag.
  std::string Field(std::string_view name, std::string_view value) const;
  // Filters every string in a log record or a stored report.
  nlohmann::ordered_json Messages(nlohmann::ordered_json json) const;

  // The next three remove only keys. Use them for settings, which must still work when they are pasted, and for replies
  // that the user asked to save.
  std::string WithoutKeys(std::string_view text) const;
  std::vector<std::string> CommandLine(const std::vector<std::string>& words) const;
  nlohmann::ordered_json Value(nlohmann::ordered_json json) const;

 private:
  std::string WithoutLearnt(std::string_view text) const;

  std::vector<std::string> keys_;  // Longest first, since one may contain another.
};

}  // namespace stepscope::secrets
