#include "serving/server/launch_line.h"

#include <algorithm>
#include <cctype>
#include <cstdint>
#include <cstdlib>
#include <utility>

#include "base/core/json.h"
#include "base/core/numbers.h"
#include "base/core/text.h"
#include "base/net/url.h"

namespace stepscope::server {
namespace {

std::string_view BaseName(std::string_view word) { return word.substr(word.rfind('/') + 1); }

bool IsScript(const std::vector<std::string>& words, std::size_t index) {
  if (index < 2) return false;
  const std::string& option = words[index - 1];
  const auto is_shell = [](const std::string& word) { return BaseName(word).ends_with("sh"); };
  return option.starts_with('-') && !option.starts_with("--") && option.ends_with('c') &&
         std::any_of(words.begin(), words.begin() + static_cast<std::ptrdiff_t>(index), is_shell);
}

// How many words at `index` launch this engine; 0 for none.
std::size_t MatchLength(const engines::Engine& engine, const std::vector<std::string>& words, std::size_t index) {
  for (const std::string& command : engine.server.commands) {
    const std::vector<std::string_view> form = Split(command, ' ');
    const auto here = words.begin() + static_cast<std::ptrdiff_t>(index);
    if (index + form.size() <= words.size() && BaseName(*here) == form[0] &&
        std::equal(form.begin() + 1, form.end(), here + 1)) {
      return form.size();
    }
  }
  const auto named = [&](const std::string& image) { return Contains(words[index], image); };
  return std::any_of(engine.server.images.begin(), engine.server.images.end(), named) ? 1 : 0;
}

std::optional<std::string> FieldOfJson(const std::string& text, const std::string& field) {
  const Json json = ParseJson(text);
  if (!json.is_object() || !json.contains(field)) return std::nullopt;
  return json[field].is_string() ? json[field].get<std::string>() : DumpJson(json[field], -1);
}

}  // namespace

std::string FlagName(const std::string& word) { return Replaced(word.substr(0, word.find('=')), "_", "-"); }

bool LooksLikeFlag(const std::string& word) {
  return word.size() > 1 && word[0] == '-' && std::isdigit(static_cast<unsigned char>(word[1])) == 0;
}

std::vector<std::string> ShellWords(std::string_view script) {
  std::vector<std::string> words;
  std::string word;
  char quote = 0;
  for (std::size_t i = 0; i <= script.size(); ++i) {
    const char c = i < script.size() ? script[i] : ' ';
    if (c == '\\' && quote != '\'' && i + 1 < script.size()) {
      if (script[++i] != '\n') word += script[i];
    } else if (quote == 0 ? c == '\'' || c == '"' : c == quote) {
      quote = quote == 0 ? c : '\0';
    } else if (quote != 0 || !Contains(" \t\n;&|()", {&c, 1})) {
      word += c;
    } else if (!word.empty()) {
      words.push_back(std::exchange(word, {}));
    }
  }
  return words;
}

LaunchLine::LaunchLine(const std::vector<std::string>& words, const engines::Engine* assumed) {
  std::size_t end_of_script = 0;
  for (std::size_t i = 0; i < words.size(); ++i) {
    // Only the first: the engine's own flags, such as llama-server's -c, hold no script.
    if (end_of_script == 0 && IsScript(words, i) && Contains(words[i], " ")) {
      std::ranges::move(ShellWords(words[i]), std::back_inserter(words_));
      end_of_script = words_.size();
    } else {
      words_.push_back(words[i]);
    }
  }
  // The longest form wins, since one word alone may be the name of a container or an environment.
  std::size_t longest = 0;
  for (std::size_t i = 0; i < words_.size(); ++i) {
    for (const engines::Engine& engine : engines::AllEngines()) {
      if (const std::size_t length = MatchLength(engine, words_, i); length > longest) {
        longest = length;
        engine_ = &engine;
        first_ = i;
      }
    }
  }
  names_engine_ = engine_ != nullptr;
  takes_more_flags_ = end_of_script == 0;
  if (engine_ == nullptr) engine_ = assumed;
}

int LaunchLine::Port() const {
  const std::optional<std::string> given = Setting("port");
  if (!given) return engine_ == nullptr ? 0 : engine_->server.default_port;
  return LeadingNumber<std::uint16_t>(NumberText(*given)).value_or(0);
}

std::string LaunchLine::Url() const {
  const int port = Port();
  if (port == 0) return {};
  std::string url = net::UrlOfListener(Setting("host").value_or(""), port);
  if (Setting("certificate")) url.insert(4, "s");
  return url;
}

std::optional<std::string> LaunchLine::Flag(const std::vector<std::string>& names) const {
  for (std::size_t i = words_.size(); i-- > first_;) {
    if (!LooksLikeFlag(words_[i])) continue;
    const std::size_t equals = words_[i].find('=');
    const std::string flag = FlagName(words_[i]);
    const bool has_next = i + 1 < words_.size() && !LooksLikeFlag(words_[i + 1]);
    std::string value = equals != std::string::npos ? words_[i].substr(equals + 1) : has_next ? words_[i + 1] : "";
    for (const std::string& name : names) {
      if (FlagName(name) == flag) return value;
      if (!FlagName(name).starts_with(flag + '.')) continue;
      if (auto field = FieldOfJson(value, name.substr(flag.size() + 1))) return field;
    }
  }
  return std::nullopt;
}

std::optional<std::string> LaunchLine::Setting(std::string_view name) const {
  const auto& settings = (engine_ == nullptr ? engines::UnknownEngine() : *engine_).server.settings;
  const auto source = settings.find(name);
  if (source == settings.end()) return std::nullopt;
  if (auto value = Flag(source->second.flags)) return value;
  for (const std::string& variable : source->second.variables) {
    for (const std::string& word : words_) {
      if (word.starts_with(variable + '=')) return word.substr(variable.size() + 1);
    }
    if (const char* value = std::getenv(variable.c_str()); value != nullptr && *value != '\0') return value;
  }
  return std::nullopt;
}

std::string LaunchLine::ApiKey() const {
  const std::string keys = Setting("api_key").value_or("");
  return keys.substr(0, engine_ != nullptr && engine_->server.takes_key_list ? keys.find(',') : keys.npos);
}

std::string_view NumberText(std::string_view setting) {
  return setting.substr(std::min(setting.find_first_not_of(" \t+"), setting.size()));
}

std::string ShellLine(const std::vector<std::string>& words) {
  std::vector<std::string> quoted(words.size());
  std::transform(words.begin(), words.end(), quoted.begin(), ShellQuote);
  return Join(quoted, " ");
}

std::vector<std::string>::const_iterator FindContainerRun(const std::vector<std::string>& words) {
  const auto runs = [](const std::string& program, const std::string& verb) {
    return (program.ends_with("docker") || program.ends_with("podman")) && verb == "run";
  };
  const auto program = std::adjacent_find(words.begin(), words.end(), runs);
  return program == words.end() ? program : program + 1;
}

}  // namespace stepscope::server
