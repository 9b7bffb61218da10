#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace stepscope::secrets {

inline constexpr std::string_view kRedacted = "[redacted]";

// Whether a flag, variable, header or field of this name holds a key: "--api-key" and "HF_TOKEN" do, "max_tokens"
// and "eos_token" do not.
bool IsSecretName(std::string_view name);
// Wider, for a server's settings, where leaving out a harmless one costs little: also "token" and "api_key_file".
bool MayNameSecret(std::string_view name);

// The one filter for whatever is about to be written down or sent. It finds keys by the name or the shape that they
// come with, and, once it has learnt a key, wherever that stands. A learnt key that could be an ordinary word is
// replaced only where it is called a key. The const methods may be called from any thread.
class Redactor {
 public:
  void Learn(std::string_view key);
  void LearnFromCommandLine(const std::vector<std::string>& words);
  void LearnFromEnvironment();

  // These three take out keys and request text. They are for anything that an engine or a tool has said.
  // Give it whole lines: a key that is cut in two is not found.
  std::string Text(std::string_view text) const;
  // The value of a label or a tag.
  std::string Field(std::string_view name, std::string_view value) const;
  // Every text in a log record or a stored report.
  nlohmann::ordered_json Messages(nlohmann::ordered_json json) const;

  // These three take out only keys. They are for settings, which must still work when they are pasted, and for the
  // replies that the user asked us to save.
  std::string WithoutKeys(std::string_view text) const;
  std::vector<std::string> CommandLine(const std::vector<std::string>& words) const;
  nlohmann::ordered_json Value(nlohmann::ordered_json json) const;

 private:
  std::string WithoutLearnt(std::string_view text) const;

  std::vector<std::string> keys_;  // Longest first, since one may contain another.
};

}  // namespace stepscope::secrets
