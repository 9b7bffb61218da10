#include "serving/server/container_run.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <string_view>
#include <utility>

#include "base/core/numbers.h"
#include "base/core/resources.h"
#include "base/core/text.h"
#include "base/core/toml_reader.h"

namespace stepscope::server {
namespace {

struct ContainerSyntax {
  Words programs, switches;
  std::string short_switches;
};

const ContainerSyntax& LoadContainerSyntax() {
  static const ContainerSyntax syntax = [] {
    ContainerSyntax read;
    const auto read_fields = [&](const TableReader& table) {
      table.Read({{"programs", read.programs}, {"switches", read.switches}, {"short_switches", read.short_switches}});
    };
    TableReader::Parse({"containers.toml", ResourceContent("containers.toml")}, read_fields);
    return read;
  }();
  return syntax;
}

// Returns the value of one of these keys in a list such as "type=bind,source=/a".
std::string FindListValue(std::string_view list, const Words& keys) {
  for (const std::string_view part : Split(list, ',')) {
    for (const std::string& key : keys) {
      if (part.starts_with(key + '=')) return std::string(part.substr(key.size() + 1));
    }
  }
  return {};
}

// Parses "80" or "80-89". Both ends are 0 for any other text.
std::pair<int, int> PortRange(std::string_view text) {
  const std::vector<std::string_view> ends = Split(text, '-');
  return {ParseNumber<std::uint16_t>(ends.front()).value_or(0), ParseNumber<std::uint16_t>(ends.back()).value_or(0)};
}

// Adds the TCP ports of one -p: "[[ADDRESS:]HOST:]INNER[/PROTOCOL]", or "published=HOST,target=INNER".
void AddPublished(std::string text, std::map<int, ContainerRun::Address>& ports) {
  if (Contains(text, "=")) {
    text = FindListValue(text, {"published"}) + ':' + FindListValue(text, {"target"}) + '/' +
           FindListValue(text, {"protocol"});
  }
  const auto take_after = [&](char separator) {
    const std::size_t at = text.rfind(separator);
    std::string last = text.substr(at + 1);
    text.resize(at == std::string::npos ? 0 : at);
    return last;
  };
  const std::string protocol = Contains(text, "/") ? Lower(take_after('/')) : "";
  if (!protocol.empty() && protocol != "tcp") return;
  const auto [first_inner, last_inner] = PortRange(take_after(':'));
  const auto [first_host, last_host] = PortRange(take_after(':'));
  // Without a matching host range, the host's port is chosen only when the container starts.
  if (first_inner == 0 || first_host == 0 || last_host - first_host != last_inner - first_inner) return;
  std::erase_if(text, [](char c) { return c == '[' || c == ']'; });
  for (int inner = first_inner; inner <= last_inner; ++inner)
    ports.try_emplace(inner, ContainerRun::Address{text, first_host + inner - first_inner});
}

}  // namespace

Words::const_iterator FindContainerRun(const Words& words) {
  const Words& programs = LoadContainerSyntax().programs;
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (std::ranges::none_of(programs, [&](const std::string& program) { return word->ends_with(program); })) continue;
    // The program's own options may come first, as in `docker --context remote container run`.
    auto verb = word + 1;
    while (verb != words.end() && *verb != "run" &&
           (verb->starts_with('-') || verb[-1].starts_with('-') || *verb == "container"))
      ++verb;
    if (verb != words.end() && *verb == "run") return verb;
  }
  return words.end();
}

std::optional<ContainerRun> ContainerRun::Parse(const Words& words) {
  ContainerRun container;
  container.run_ = static_cast<std::size_t>(FindContainerRun(words) - words.begin());
  if (container.run_ == words.size()) return std::nullopt;
  const ContainerSyntax& syntax = LoadContainerSyntax();
  std::size_t i = container.run_ + 1;
  for (; i < words.size() && words[i].starts_with('-'); ++i) {
    const std::string& word = words[i];
    std::size_t end_of_name = std::min(word.find('='), word.size());
    std::string name = word.substr(0, end_of_name);
    if (!word.starts_with("--")) {
      // Short switches may be run together, and the last letter may take a value: "-itp80:80".
      const std::size_t letter = std::min(word.find_first_not_of(syntax.short_switches, 1), word.size());
      for (std::size_t each = 1; each < letter; ++each) container.options_.push_back({{'-', word[each]}});
      if (letter == end_of_name) continue;
      name = {'-', word[letter]};
      end_of_name = letter + 1;
    }
    if (end_of_name < word.size()) {
      container.options_.push_back({name, word.substr(end_of_name + (word[end_of_name] == '=' ? 1 : 0)), i});
    } else if (name == "--" || std::ranges::count(syntax.switches, name) > 0 || i + 1 == words.size()) {
      container.options_.push_back({name});
    } else {
      ++i;
      container.options_.push_back({name, words[i], i});
    }
  }
  container.image_ = i;
  return container;
}

std::vector<ContainerRun::Option> ContainerRun::Options(const Words& names) const {
  std::vector<Option> found = options_;
  std::erase_if(found, [&](const Option& option) { return std::ranges::count(names, option.name) == 0; });
  return found;
}

bool ContainerRun::uses_host_network() const {
  return std::ranges::count(Options({"--network", "--net"}), "host", &Option::value) > 0;
}

std::optional<ContainerRun::Address> ContainerRun::Published(int inner_port, bool or_only_one) const {
  std::map<int, Address> ports;
  for (const Option& option : Options({"-p", "--publish"})) AddPublished(option.value, ports);
  if (const auto found = ports.find(inner_port); found != ports.end()) return found->second;
  return or_only_one && ports.size() == 1 ? std::optional(ports.begin()->second) : std::nullopt;
}

std::optional<std::filesystem::path> ContainerRun::HostPath(const std::filesystem::path& inner) const {
  const std::vector<Option> folders = Options({"-w", "--workdir"});
  const std::filesystem::path path = ((folders.empty() ? "" : folders.back().value) / inner).lexically_normal();
  std::optional<std::filesystem::path> found;
  std::size_t longest = 0;
  for (const Option& option : Options({"-v", "--volume", "--mount"})) {
    const std::vector<std::string_view> parts = Split(option.value, ':');
    const bool is_short = option.name != "--mount" && parts.size() > 1;
    const std::string source = is_short ? std::string(parts[0]) : FindListValue(option.value, {"source", "src"});
    const std::string target =
        is_short ? std::string(parts[1]) : FindListValue(option.value, {"target", "destination", "dst"});
    const std::filesystem::path rest = path.lexically_relative(target);
    if (rest.empty() || *rest.begin() == ".." || target.size() <= longest) continue;
    longest = target.size();
    // A source that is not a path names a volume, which has no path on this machine.
    found.reset();
    if (source.starts_with('/') || source.starts_with('.'))
      found = rest == "." ? std::filesystem::path(source) : source / rest;
  }
  return found;
}

}  // namespace stepscope::server
