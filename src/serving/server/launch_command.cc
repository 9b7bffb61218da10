#include "serving/server/launch_command.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <iterator>

#include "base/core/error.h"
#include "base/core/json.h"
#include "base/core/numbers.h"
#include "base/core/text.h"
#include "base/net/url.h"
#include "serving/server/config_file.h"

namespace stepscope::server {
namespace {

std::string_view BaseName(std::string_view word) { return word.substr(word.rfind('/') + 1); }

bool IsScript(const Words& words, std::size_t index) {
  // vLLM's -cc, after a script's name, takes JSON.
  if (index < 2 || ParseJson(words[index]).is_object()) return false;
  const std::string& option = words[index - 1];
  const auto is_shell = [](const std::string& word) { return BaseName(word).ends_with("sh"); };
  return option.starts_with('-') && !option.starts_with("--") && option.ends_with('c') &&
         std::any_of(words.begin(), words.begin() + static_cast<std::ptrdiff_t>(index), is_shell);
}

// Returns the number of words at `index` that name this engine's program or image, or 0.
std::size_t MatchLength(const engines::Engine& engine, const Words& words, std::size_t index) {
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

}  // namespace

LaunchCommand::LaunchCommand(const Words& words, const engines::Engine* assumed, const std::filesystem::path& folder)
    : typed_(words) {
  for (std::size_t i = 0; i < words.size(); ++i) {
    // Only the first script is split, because an engine's own -c, such as llama-server's, holds no script.
    if (takes_more_flags_ && IsScript(words, i) && Contains(words[i], " ")) {
      std::ranges::move(ShellWords(words[i]), std::back_inserter(words_));
      takes_more_flags_ = false;
    } else {
      words_.push_back(words[i]);
    }
  }
  FindEngine();
  if (engine_ == nullptr) engine_ = assumed;
  container_ = ContainerRun::Parse(words_);
  if (container_) first_ = std::max(first_, container_->image());
  flags_ = FlagsIn(words_, first_);
  ReadConfig(folder);
}

void LaunchCommand::FindEngine() {
  // The longest form wins, since one word alone may be the name of a container or an environment.
  std::size_t longest = 0;
  for (std::size_t i = CountAssignments(words_); i < words_.size(); ++i) {
    for (const engines::Engine& engine : engines::AllEngines()) {
      if (const std::size_t length = MatchLength(engine, words_, i); length > longest) {
        longest = length;
        engine_ = &engine;
        first_ = i;
      }
    }
  }
  names_engine_ = engine_ != nullptr;
}

void LaunchCommand::ReadConfig(const std::filesystem::path& folder) {
  const std::optional<std::string> name = Setting("config_file");
  if (!name) return;
  try {
    if (engine_->server.syntax.expands_config && std::ranges::count(words_, "--config") == 0)
      throw InputError(engine_->name + " ignores --config=FILE and needs a space after --config");
    std::filesystem::path file = *name;
    for (std::size_t i = first_; i-- > 1;) {
      if (words_[i - 1] == "cd") file = words_[i] / file;
    }
    const std::optional<std::filesystem::path> ours = container_ ? container_->HostPath(file) : file;
    if (!ours) throw InputError("it is not in a folder that the container mounts from this machine");
    config_flags_ = ReadConfigFile(folder / *ours, engine_->server.syntax);
  } catch (const InputError& error) {
    config_problem_ = fmt::format("the options in {} are not read, because {}.", *name, error.what());
  }
  const std::vector<FlagUse> of_file = FlagsIn(config_flags_);
  flags_.insert(flags_.begin(), of_file.begin(), of_file.end());
}

Words LaunchCommand::Positionals() const {
  const auto begin = words_.begin() + static_cast<std::ptrdiff_t>(first_);
  return {begin, std::find_if(begin, words_.end(), LooksLikeFlag)};
}

int LaunchCommand::InnerPort() const {
  const std::optional<std::string> given = Setting("port");
  if (!given) return engine_ == nullptr ? 0 : engine_->server.default_port;
  return LeadingNumber<std::uint16_t>(TrimNumberPrefix(*given)).value_or(0);
}

int LaunchCommand::HostPort(int inner_port) const {
  if (!container_ || container_->uses_host_network()) return inner_port;
  return container_->Published(inner_port, /*or_only_one=*/false).value_or(ContainerRun::Address()).port;
}

std::optional<ContainerRun::Address> LaunchCommand::Address() const {
  // An image may set a port of its own.
  if (container_ && !container_->uses_host_network())
    return container_->Published(InnerPort(), /*or_only_one=*/!Setting("port"));
  if (InnerPort() == 0) return std::nullopt;
  return ContainerRun::Address{Setting("host").value_or(""), InnerPort()};
}

int LaunchCommand::Port() const { return Address().value_or(ContainerRun::Address()).port; }

std::string LaunchCommand::Url() const {
  const std::optional<ContainerRun::Address> address = Address();
  if (!address) return {};
  std::string url = net::UrlOfListener(address->host, address->port);
  if (Setting("certificate")) url.insert(4, "s");
  return url;
}

std::string LaunchCommand::ExplainMissingUrl() const {
  const std::string remedy = "where it will listen with --url, before the \"--\".";
  if (InnerPort() == 0 && words_.size() == 1 && LaunchCommand(ShellWords(words_[0])).names_engine())
    return "the whole command is one word. Remove the quotes around it.";
  if (InnerPort() == 0) return "the command names no port and no known engine. Say " + remedy;
  return fmt::format(
      "the container does not publish the server's port, {0}, at a fixed port of this machine. Add -p "
      "{0}:{0} or --network host to its options, or say {1}",
      InnerPort(), remedy);
}

std::optional<std::string> LaunchCommand::Variable(const std::string& name) const {
  const auto last_among = [&](std::size_t begin, std::size_t end) -> std::optional<std::string> {
    for (std::size_t i = end; i-- > begin;) {
      if (words_[i].starts_with(name + '=')) return words_[i].substr(name.size() + 1);
    }
    return std::nullopt;
  };
  std::size_t end_of_ours = words_.size();
  if (container_) {
    if (auto value = last_among(container_->image(), words_.size())) return value;
    std::vector<ContainerRun::Option> passed = container_->Options({"-e", "--env"});
    std::erase_if(passed, [&](const auto& option) { return option.value.substr(0, option.value.find('=')) != name; });
    if (passed.empty()) return std::nullopt;
    if (passed.back().value != name) return passed.back().value.substr(name.size() + 1);
    end_of_ours = container_->run();
  }
  if (auto value = last_among(0, end_of_ours)) return value;
  if (const char* value = std::getenv(name.c_str()); value != nullptr && *value != '\0') return value;
  return std::nullopt;
}

std::optional<std::string> LaunchCommand::Setting(std::string_view name) const {
  const auto& settings = (engine_ == nullptr ? engines::UnknownEngine() : *engine_).server.settings;
  const auto source = settings.find(name);
  if (source == settings.end()) return std::nullopt;
  if (auto value = Flag(source->second.flags)) return value;
  for (const std::string& variable : source->second.variables) {
    if (auto value = Variable(variable)) return value;
  }
  return std::nullopt;
}

std::string LaunchCommand::ApiKey() const {
  const std::string keys = Setting("api_key").value_or("");
  return keys.substr(0, engine_ != nullptr && engine_->server.takes_key_list ? keys.find(',') : keys.npos);
}

}  // namespace stepscope::server
