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

// Takes keys out of whatever is about to be written down. It finds them by the name or the shape that they come
// with, and, once it has learnt a key, wherever that stands. The const methods may be called from any thread.
class Redactor {
 public:
  void Learn(std::string_view key);
  void LearnFromCommandLine(const std::vector<std::string>& words);
  void LearnFromEnvironment();

  // Give it whole lines: a key that is cut in two is not found.
  std::string Text(std::string_view text) const;
  // The value of a label or a tag.
  std::string Field(std::string_view name, std::string_view value) const;
  std::vector<std::string> CommandLine(const std::vector<std::string>& words) const;
  nlohmann::ordered_json Value(nlohmann::ordered_json json) const;

 private:
  std::string WithoutLearnt(std::string_view text, std::size_t shortest) const;

  std::vector<std::string> keys_;  // Longest first, since one may contain another.
};

}  // namespace stepscope::secrets
