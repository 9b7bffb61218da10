#include "diagnosis/logs/fact_reader.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "base/core/json.h"
#include "base/core/numbers.h"
#include "base/core/text.h"
#include "diagnosis/deployment/limits.h"
#include "diagnosis/logs/fact_settings.h"
#include "diagnosis/logs/fact_totals.h"
#include "diagnosis/logs/python_repr.h"
#include "knowledge/engines/engine.h"
#include "knowledge/engines/startup_traits.h"

namespace stepscope::logs {
namespace {

using engines::StartupLine;

bool CanBeginStart(const StartupLine& line) { return line.first || line.repeats; }

std::vector<std::string> StartupKeywords(bool only_of_starts) {
  std::set<std::string> keywords;
  const auto add = [&](const engines::Engine& engine) {
    for (const StartupLine& line : engine.startup.lines) {
      if (!only_of_starts || CanBeginStart(line)) keywords.insert(line.keyword);
    }
  };
  std::ranges::for_each(engines::AllEngines(), add);
  add(engines::UnknownEngine());
  return {keywords.begin(), keywords.end()};
}

// Returns the number in units of `unit`, or nothing if it is not a plausible number of seconds, MiB or GiB.
std::optional<std::int64_t> ScaledFigure(std::string_view text, double unit) {
  const std::optional<double> number = ParseNumber<double>(text);
  return number >= 0.0 && number < 1e7 ? std::optional<std::int64_t>(std::llround(*number * unit)) : std::nullopt;
}

}  // namespace

struct FactReader::State {
  // Returns whether the line is of this kind.
  bool Apply(const StartupLine& line, std::string_view body, std::string_view process, Nanos time);
  deployment::ServerSettings SettingsAndFigures() const;

  const engines::Engine* engine = nullptr;
  const StartupLine* furthest = nullptr;  // Of the engine's lines that were seen, the last in its file.
  std::int64_t lines_since_fact = 0;
  bool started = false, ready = false, crashed = false, unified = false;
  Nanos first_time = 0, latest_time = 0;  // The latter stops at readiness.
  deployment::ServerSettings settings, figures;
  StartupTimes times;
  StartupMemory memory;
};

deployment::ServerSettings FactReader::State::SettingsAndFigures() const {
  deployment::ServerSettings all = figures;
  all.values.insert(settings.values.begin(), settings.values.end());
  return all;
}

bool FactReader::State::Apply(const StartupLine& line, std::string_view body, std::string_view process, Nanos time) {
  static const Pattern kMemory(R"(^(?P<part>\w+)_(?P<unit>[gm])ib\d?$)");
  constexpr std::size_t kMaxFigure = 100;
  const auto groups = Contains(body, line.keyword) ? line.pattern.Match(body) : std::nullopt;
  if (!groups || settings.Matches(line.unless) || figures.Matches(line.unless)) return false;
  std::optional<Nanos> duration;
  std::map<std::string, std::int64_t> bytes;
  const std::string process_name(process.substr(0, kMaxFigure));
  std::string rank = process_name;
  bool is_whole = true;
  for (const auto& [name, text] : *groups) {
    if (name == "settings") {
      PythonFields parsed = ParsePythonFields(ValidUtf8(text));
      is_whole = parsed.whole;
      AddLoggedSettings(std::move(parsed.fields), line.keeps, settings);
    } else if (name.starts_with("set_")) {
      AddLoggedSettings(Json::object({{name.substr(4), ValidUtf8(text)}}), line.keeps, settings);
    } else if (name == "seconds") {
      duration = ScaledFigure(text, kSecond);
    } else if (name == "memory_of") {
      rank = text.substr(0, kMaxFigure);
    } else if (auto size = kMemory.Match(name)) {
      bytes[(*size)["part"]] += ScaledFigure(text, (*size)["unit"] == "g" ? 1 << 30 : 1 << 20).value_or(0);
    } else if (text.size() <= kMaxFigure) {
      figures.values[name] = Replaced(ValidUtf8(text), ",", "");  // vLLM separates thousands.
    }
  }
  times.Add(line, process_name, time, duration);
  memory.Add(line, rank, bytes);
  // A first line that follows later ones belongs to another process, and does not restore a start that was cut off.
  started |= line.first && (furthest == nullptr || furthest < &line);
  ready |= line.ready;
  unified |= line.unified && is_whole;
  return true;
}

FactReader::FactReader() : state_(std::make_unique<State>()) {}
FactReader::FactReader(FactReader&&) noexcept = default;
FactReader& FactReader::operator=(FactReader&&) noexcept = default;
FactReader::~FactReader() = default;

const std::vector<std::string>& FactReader::Keywords() {
  static const std::vector<std::string> keywords = StartupKeywords(false);
  return keywords;
}

const std::vector<std::string>& FactReader::StartKeywords() {
  static const std::vector<std::string> keywords = StartupKeywords(true);
  return keywords;
}

bool FactReader::BeginsNewStart(std::string_view body) const {
  const State& state = *state_;
  if (state.engine == nullptr) return false;
  for (const engines::Engine& engine : engines::AllEngines()) {
    for (const StartupLine& line : engine.startup.lines) {
      if (!CanBeginStart(line) || !Contains(body, line.keyword) || !line.pattern.FoundIn(body)) continue;
      if (state.ready || state.crashed || &engine != state.engine) return true;
      // SGLang logs its settings twice in a row if another program embeds it.
      const bool is_echo = &line == state.furthest && state.lines_since_fact == 0;
      if (!line.repeats && &line <= state.furthest && !is_echo) return true;
    }
  }
  return false;
}

FactReader::Event FactReader::Add(std::string_view body, std::string_view process, Nanos time) {
  State& state = *state_;
  // The GPU's name may first appear when a request needs a kernel.
  for (const StartupLine& line : engines::UnknownEngine().startup.lines) state.Apply(line, body, process, time);
  if (state.ready) return Event::kNone;
  ++state.lines_since_fact;
  if (time != 0) state.latest_time = time;
  for (const engines::Engine& engine : engines::AllEngines()) {
    if (state.engine != nullptr && state.engine != &engine) continue;
    for (const StartupLine& line : engine.startup.lines) {
      if ((line.shared && state.engine == nullptr) || !state.Apply(line, body, process, time)) continue;
      state.engine = &engine;
      if (state.furthest == nullptr || state.furthest < &line) state.furthest = &line;
      state.lines_since_fact = 0;
    }
  }
  if (state.first_time == 0 && state.engine != nullptr) state.first_time = time;
  if (state.ready) return Event::kReady;
  return state.lines_since_fact == 0 ? Event::kFact : Event::kNone;
}

void FactReader::SetFirstTime(Nanos time) { state_->first_time = time; }
void FactReader::NoteCrash() { state_->crashed = true; }
bool FactReader::started() const { return state_->started; }
bool FactReader::ready() const { return state_->ready; }

deployment::Server FactReader::server() const {
  const State& state = *state_;
  deployment::Server server;
  if (state.engine == nullptr) return server;
  const deployment::ServerSettings all = state.SettingsAndFigures();
  server.engine = state.engine;
  server.settings = state.settings;
  server.role = deployment::FindServerRole(state.settings, state.unified);
  for (const std::string& key : state.engine->startup.model_keys) {
    if (server.model.empty()) server.model = state.settings.Value(key);
  }
  server.version = state.figures.Value("version");
  server.on_cpu = deployment::RunsOnCpu(*state.engine, all);
  if (!server.on_cpu) server.gpu = Replaced(state.figures.Value("gpu"), "_", " ");  // It may come from a file's name.
  server.limits = deployment::LimitsFromSettings(*state.engine, all);
  const bool is_timed = state.started && state.ready && state.first_time != 0 && state.latest_time != 0;
  server.startup = state.times.Finish(is_timed ? std::optional(state.latest_time - state.first_time) : std::nullopt);
  server.memory = state.memory.Finish();
  return server;
}

}  // namespace stepscope::logs
