#include "diagnosis/logs/fact_totals.h"

#include <algorithm>
#include <cstddef>
#include <span>

namespace stepscope::logs {
namespace {

constexpr std::size_t kMaxStartupProcesses = 1024;
// Sums stop at these, so that a damaged log cannot make them overflow.
constexpr Nanos kLongestStartup = kSecond * 86'400 * 365;
constexpr std::int64_t kMostMemory = std::int64_t{1} << 56;

template <typename T>
T* FindOrAddProcess(std::map<std::string, T>& all, const std::string& name) {
  return all.size() < kMaxStartupProcesses || all.contains(name) ? &all[name] : nullptr;
}

}  // namespace

StartupTimes::Part& StartupTimes::PartNamed(const std::string& name) {
  const auto found = std::ranges::find(parts_, name, &Part::name);
  return found != parts_.end() ? *found : parts_.emplace_back(Part{.name = name});
}

void StartupTimes::Add(const engines::StartupLine& line, const std::string& process_name, Nanos time,
                       std::optional<Nanos> duration) {
  if (line.begins.empty() && line.ends.empty()) return;
  Process* process = FindOrAddProcess(processes_, process_name);
  if (process == nullptr) return;
  if (const auto begun = process->begun.extract(line.ends)) {
    if (!duration && time != 0 && begun.mapped().time != 0) duration = time - begun.mapped().time;
    if (duration) *duration -= process->counted - begun.mapped().counted;
  }
  if (duration > 0 && process->counted + *duration < kLongestStartup) {
    Part& part = PartNamed(line.ends);
    part.end = std::max(part.end, time);
    if (!line.includes.empty()) {
      part.outer = std::max(part.outer, *duration);
      part.includes = line.includes;
    } else {
      Nanos& own = process->times[line.ends];
      const Nanos added = line.cumulative ? std::max<Nanos>(0, *duration - own) : *duration;
      own += added;
      process->counted += added;
      part.slowest = std::max(part.slowest, own);
    }
  }
  if (line.begins.empty()) return;
  PartNamed(line.begins);
  process->begun.emplace(line.begins, Begun{time, process->counted});
}

deployment::Startup StartupTimes::Finish(std::optional<Nanos> total) const {
  deployment::Startup startup;
  Nanos sum = 0;
  for (const Part& part : parts_) {
    Nanos own = part.outer;
    // A fast rank's outer part includes its wait for a slow rank's earlier part.
    for (const Part& earlier : std::span(parts_.data(), &part)) {
      if (earlier.end != 0 && part.end != 0 && std::ranges::count(part.includes, earlier.name) == 0)
        own = std::min(own, part.end - earlier.end + kSecond);
    }
    for (const Part& inner : parts_) {
      if (std::ranges::count(part.includes, inner.name) > 0) own -= inner.slowest;
    }
    own = std::max(own, part.slowest);
    if (own > 0) startup.parts.push_back({part.name, own});
    sum += own;
  }
  // Most logs give times in whole seconds, so the parts can exceed the total by a little.
  if (total > 0 && sum <= *total + 2 * kSecond) {
    startup.total = std::max(*total, sum);
    if (*total > sum) startup.parts.push_back({"not_logged", *total - sum});
  }
  return startup;
}

void StartupMemory::Add(const engines::StartupLine& line, const std::string& rank_name,
                        const std::map<std::string, std::int64_t>& bytes) {
  Rank* rank = bytes.empty() ? nullptr : FindOrAddProcess(ranks_, rank_name);
  if (rank == nullptr) return;
  ++rank->lines;
  const auto add = [](std::int64_t& sum, std::int64_t more) {
    sum = std::clamp<std::int64_t>(sum + more, 0, kMostMemory);
  };
  for (auto [part, size] : bytes) {
    if (part == "free" && !line.takes_free.empty() && rank->stated.contains(part))
      add(rank->taken_from_free[line.takes_free], rank->stated[part] - size);
    if (line.ends.empty()) {
      for (const std::string& inner : line.includes)
        size = rank->stated.contains(inner) ? size - rank->stated[inner] : 0;
    }
    if (part == "free" || !line.adds_memory) rank->stated[part] = 0;
    add(rank->stated[part], size);
  }
}

std::vector<deployment::MemoryPart> StartupMemory::Finish() const {
  std::vector<deployment::MemoryPart> parts;
  if (ranks_.empty()) return parts;
  const auto lines_if_named = [](const auto& each) { return each.first.empty() ? 0 : each.second.lines; };
  const Rank& rank = std::ranges::max_element(ranks_, {}, lines_if_named)->second;
  std::map<std::string, std::int64_t> all = rank.stated;
  if (const auto unnamed = ranks_.find(""); unnamed != ranks_.end())
    all.insert(unnamed->second.stated.begin(), unnamed->second.stated.end());
  all.insert(rank.taken_from_free.begin(), rank.taken_from_free.end());
  for (const char* part : {"weights", "kv_cache", "state_cache", "graphs", "activations", "other", "free"}) {
    if (all[part] > 0) parts.push_back({part, all[part]});
  }
  return parts;
}

}  // namespace stepscope::logs
