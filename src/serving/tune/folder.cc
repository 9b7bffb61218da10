#include "serving/tune/folder.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <map>
#include <string>
#include <system_error>
#include <utility>

#include "base/core/error.h"
#include "base/core/files.h"
#include "base/core/numbers.h"
#include "base/core/sha256.h"
#include "base/core/text.h"
#include "base/core/units.h"
#include "base/os/kernel_files.h"
#include "serving/profile/folders.h"

namespace stepscope::tune {
namespace {

constexpr const char *kSchema = "stepscope.tune_search/2", *kFirstSchema = "stepscope.tune_search/1";

// Returns each flag of a stored or given load, as the user would type it, by its name.
std::map<std::string, server::Words> LoadFlagsOf(const Json& load) {
  server::Words words;
  for (const Json& word : load) words.push_back(word.is_string() ? word.get<std::string>() : word.dump());
  std::map<std::string, server::Words> flags;
  for (const server::FlagUse& use : server::FlagsIn(words)) {
    server::Words& typed = flags.try_emplace(use.flag(), server::Words{use.flag()}).first->second;
    if (use.values != server::Words{"true"}) typed.insert(typed.end(), use.values.begin(), use.values.end());
  }
  return flags;
}

// Returns what `load` has for each flag in which it differs from `other`, such as "--seed 1 and no --goodput".
std::string DescribeDifferences(const Json& load, const Json& other) {
  auto own = LoadFlagsOf(load), theirs = LoadFlagsOf(other);
  for (const auto& [flag, typed] : theirs) own.try_emplace(flag);
  server::Words parts;
  for (const auto& [flag, typed] : own) {
    if (typed != theirs[flag]) parts.push_back(typed.empty() ? "no " + flag : server::ShellLine(typed));
  }
  return Join(parts, " and ");
}

void RequireSameSearch(const std::filesystem::path& file, const Json& identity) {
  const Json stored = ParseJson(ReadFile(file));
  const bool is_first = TextAt(stored, "schema") == kFirstSchema && stored.contains("command");
  if (TextAt(stored, "schema") != kSchema && !is_first) {
    throw InputError(
        fmt::format("{} is damaged, or was written by a newer Stepscope. Choose another --output-dir.", file.string()));
  }
  for (const auto& [key, value] : identity.items()) {
    if (Member(stored, key.c_str()) == value || (is_first && !stored.contains(key))) continue;
    if (key == "files") {
      server::Words changed;
      for (const auto& [name, checksum] : value.items()) {
        if (Member(Member(stored, "files"), name.c_str()) != checksum) changed.push_back(name);
      }
      throw InputError(fmt::format("{} holds a search with other data: {} changed since. Choose another --output-dir.",
                                   file.parent_path().string(), changed.empty() ? "a file" : Join(changed, " and ")));
    }
    const Json& earlier = Member(stored, key.c_str());
    if (const std::string then = key == "load" ? DescribeDifferences(earlier, value) : ""; !then.empty()) {
      throw InputError(
          fmt::format("{} holds a search with {}, but you gave {}. Use the earlier flags to resume it, or choose "
                      "another --output-dir.",
                      file.parent_path().string(), then, DescribeDifferences(value, earlier)));
    }
    throw InputError(
        fmt::format("{} holds a search with another {}: {}. Repeat that to resume it, or choose another --output-dir.",
                    file.parent_path().string(), key, DumpJson(earlier, -1)));
  }
}

// Server logs and traces can hold prompts. Errors are ignored, because some file systems have no permissions.
void MakePrivate(const std::filesystem::path& folder) {
  std::error_code ignored;
  std::filesystem::permissions(folder, std::filesystem::perms::group_all | std::filesystem::perms::others_all,
                               std::filesystem::perm_options::remove, ignored);
}

// A larger file in a command is a model or a compiled program, so only its size is recorded.
constexpr std::uintmax_t kMaxScriptBytes = 1 << 20;
// Generated text differs a little in its number of tokens.
constexpr double kMaxChangeInTokens = 0.05;

void AddChecksum(const std::string& name, std::uintmax_t max_bytes, Json& files) {
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(name, error);
  if (!error)
    files[ValidUtf8(name)] =
        size > max_bytes ? FormatCount(static_cast<std::int64_t>(size), "byte") : Sha256Hex(ReadFile(name));
}

std::string DescribeEngine(const Launch& launch) {
  const engines::Engine* known = engines::FindEngine(launch.engine);
  const engines::Engine& engine = known == nullptr ? engines::UnknownEngine() : *known;
  return fmt::format("{} {}", engine.name,
                     launch.SettingsFor(engine).Setting("version").value_or("of no stated version"));
}

}  // namespace

SearchFolder::SearchFolder(std::filesystem::path path, const Json& identity) : path_(std::move(path)) {
  const std::filesystem::path file = path_ / "search.json";
  MakeFolders(path_);
  // A folder that already holds the user's files keeps its permissions.
  if (std::error_code ignored; std::filesystem::is_empty(path_, ignored)) MakePrivate(path_);
  Lock();
  MakeFolders(path_ / "launches");
  if (std::filesystem::exists(file)) {
    RequireSameSearch(file, identity);
  } else if (!std::filesystem::is_empty(path_ / "launches")) {
    throw InputError(fmt::format("{} has launches but no search.json. Choose another --output-dir.", path_.string()));
  } else {
    Json json = {{"schema", kSchema}};
    json.update(identity);
    WriteFileAtomically(file, DumpJson(json) + '\n');
  }
  MakePrivate(path_ / "launches");
  ReadLaunches(identity.at("command"));
}

// A lockf() lock ends with this process, and the servers that it starts do not inherit the lock.
void SearchFolder::Lock() {
  const std::filesystem::path file = path_ / ".lock";
  lock_.reset(std::fopen(file.c_str(), "ae"));
  if (!lock_)
    throw EnvironmentError(
        fmt::format("cannot write {}: {}. Choose another --output-dir.", file.string(), std::strerror(errno)));
  if (lockf(fileno(lock_.get()), F_TLOCK, 0) != 0 && (errno == EAGAIN || errno == EACCES)) {
    throw InputError(fmt::format(
        "{} is in use by another `stepscope tune`. Wait for that search to end, or choose another --output-dir.",
        path_.string()));
  }
}

void SearchFolder::ReadLaunches(const Json& baseline) {
  for (const auto& entry : std::filesystem::directory_iterator(path_ / "launches")) {
    const std::optional<int> number = ParseNumber<int>(entry.path().filename().string());
    launches_ = std::max(launches_, number.value_or(0));
    const std::filesystem::path record = entry.path() / "launch.json";
    if (std::error_code ignored; !number || !std::filesystem::exists(record, ignored)) continue;
    const auto damaged = [&] {
      return InputError(fmt::format("{} is damaged. Remove it, and tune will repeat that launch.", record.string()));
    };
    try {
      stored_.push_back(LaunchFromJson(ParseJson(ReadFile(record))));
    } catch (const Json::exception&) {
      throw damaged();
    }
    // A failed launch of the baseline is never stored, so such a record is damaged.
    const Launch& launch = stored_.back();
    if (launch.number != number ||
        (baseline == launch.command && launch.status != Status::kOk && launch.purpose != Purpose::kProfile))
      throw damaged();
  }
  stored_.sort([](const Launch& a, const Launch& b) { return a.number < b.number; });
}

const Launch* SearchFolder::Find(const Launch& wanted) const {
  const auto found = std::ranges::find_if(stored_, [&](const Launch& each) {
    return each.command == wanted.command && each.purpose == wanted.purpose && each.reference == wanted.reference;
  });
  return found == stored_.end() ? nullptr : &*found;
}

std::optional<Launch> SearchFolder::Extract(const Launch& wanted) {
  const Launch* found = Find(wanted);
  if (found == nullptr) return std::nullopt;
  Launch launch = *found;
  stored_.remove_if([&](const Launch& each) { return &each == found; });
  return launch;
}

std::filesystem::path SearchFolder::CreateCheckFolder() const {
  std::filesystem::path folder = path_ / "launches" / "check";
  MakeFolders(folder);
  return folder;
}

std::filesystem::path SearchFolder::PathOf(int launch) const {
  return path_ / "launches" / fmt::format("{:03}", launch);
}

std::filesystem::path SearchFolder::CreateLaunchFolder(Launch& launch) {
  launch.number = ++launches_;
  MakeFolders(PathOf(launch.number));
  return PathOf(launch.number);
}

void SearchFolder::Store(const Launch& launch) const {
  WriteFileAtomically(PathOf(launch.number) / "launch.json", DumpJson(ToJson(launch)) + '\n');
}

Json IdentityOf(const TuneOptions& options, const Plan& plan, const secrets::Redactor& redactor) {
  constexpr std::uintmax_t kAnySize = std::numeric_limits<std::uintmax_t>::max();
  Json files = Json::object();
  AddChecksum(options.bench.dataset.path, kAnySize, files);
  if (options.evaluation) AddChecksum(options.evaluation->data_path, kAnySize, files);
  const server::LaunchCommand parsed(options.command, plan.engine);
  if (!parsed.config_flags().empty())
    files["the file of options"] = Sha256Hex(Join(redactor.CommandLine(parsed.config_flags()), "\n"));
  // Only programs and scripts are checked, because other arguments may name files that the server writes.
  for (std::size_t i = 0; i < options.command.size(); ++i) {
    const std::string& word = options.command[i];
    if (i == 0 || (parsed.names_engine() && i == parsed.first()) || word.ends_with(".sh") || word.ends_with(".py"))
      AddChecksum(word, kMaxScriptBytes, files);
  }
  return {{"command", plan.command},
          {"objective", plan.objective.field()},
          {"load", redactor.CommandLine(options.load_flags)},
          {"files", redactor.Value(std::move(files))}};
}

void RequireSameBaseline(const Launch& stored, const Launch& fresh, const std::filesystem::path& folder) {
  const auto require = [&](bool is_same, const char* what, const auto& then, const auto& now) {
    if (is_same) return;
    throw InputError(
        fmt::format("{} holds a search with another {}: it had {}, and this one has {}. Choose another --output-dir.",
                    folder.string(), what, then, now));
  };
  require(DescribeEngine(stored) == DescribeEngine(fresh), "engine", DescribeEngine(stored), DescribeEngine(fresh));
  const results::Run &then = stored.runs.front().run, &now = fresh.runs.front().run;
  require(then.model == now.model, "model", then.model, now.model);
  require(then.requests() == now.requests(), "load", FormatCount(then.requests(), "request"), now.requests());
  const double tokens_then = then.input_tokens.value_or(0), tokens_now = now.input_tokens.value_or(0);
  require(then.failed > 0 || now.failed > 0 || std::abs(tokens_now - tokens_then) <= kMaxChangeInTokens * tokens_then,
          "load", fmt::format("{:.1f} tokens in a prompt", tokens_then), fmt::format("{:.1f}", tokens_now));
}

TuneOptions WithStoredDefaults(TuneOptions options) {
  if (options.output_dir.empty()) return options;
  const std::filesystem::path folder = profile::PathMap(options.path_maps).OutputFolder(options.output_dir);
  if (TextAt(ParseJson(os::ReadText(folder / "search.json")), "schema") != kFirstSchema) return options;
  workload::DatasetOptions& dataset = options.bench.dataset;
  if (std::ranges::count(options.load_flags, "--random-range-ratio") == 0) dataset.random_range_ratio = 0;
  dataset.replay.whole_file = false;
  return options;
}

}  // namespace stepscope::tune
