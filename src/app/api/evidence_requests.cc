#include "app/api/evidence_requests.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <iterator>
#include <utility>

#include "app/api/evidence_pieces.h"
#include "base/core/error.h"
#include "base/core/text.h"
#include "diagnosis/request_files/result_runs.h"
#include "diagnosis/results/loads.h"
#include "diagnosis/results/server_settings.h"
#include "diagnosis/scrapes/launches.h"

namespace stepscope::api {
namespace {

using servers::Clock, servers::Evidence, servers::Source;

std::string ShownName(const EvidenceFile& file) { return file.path() == "-" ? "standard input" : file.path(); }

void ReadResultSets(const EvidenceFile& file, Progress& progress, Warnings& warnings, std::vector<RequestSet>& sets) {
  const std::string name = ShownName(file);
  request_files::ResultRuns read =
      request_files::ReadResultRuns(*OpenPieces(file.pieces, warnings), name, progress, warnings);
  constexpr std::string_view kRemedy =
      "Run the load with `stepscope bench --output-file FILE`, which keeps each request's times, and pass that file";
  if (file.named && read.runs.empty()) {
    throw InputError(fmt::format(
        "{} has no request to explain: it is a benchmark's result with only totals, or no request in it succeeded. {}. "
        "`stepscope diff` compares the totals of two results.",
        name, kRemedy));
  }
  if (file.named && read.without_requests > 0) {
    warnings.push_back({"runs_without_requests",
                        fmt::format("{} has {} with only totals or only failed requests, which had to be left out.",
                                    name, FormatCount(read.without_requests, "run"))});
  }
  for (request_files::ResultRun& run : read.runs) {
    // In a folder, such a run is mostly a second copy of one that has a table.
    if (run.from_lists && !file.named) continue;
    sets.push_back({.paths = file.pieces,
                    .server = std::move(run.server),
                    .table = std::move(run.table),
                    .name = fmt::format("run {} ({})", run.number, Printable(results::DescribeLoad(run.run))),
                    .is_whole_file = read.count == 1,
                    .profiled = run.run.profiled});
  }
}

void ReadRecordSet(const EvidenceFile& file, Progress& progress, Warnings& warnings, std::vector<RequestSet>& sets) {
  constexpr std::size_t kChunkBytes = 1 << 20;
  const auto text = OpenPieces(file.pieces, warnings);
  request_files::SglangRecordTap tap(*text);
  for (std::string chunk(kChunkBytes, '\0'); tap.Read(chunk.data(), kChunkBytes) == kChunkBytes;)
    progress.ThrowIfCancelled();
  RequestSet set = SetOfRecords(tap.Finish(ShownName(file), warnings), file.pieces);
  if (set.table.empty()) {
    throw InputError(fmt::format("{} has no finished request with its times. {}", ShownName(file),
                                 set.notes.empty() ? "Pass it again once a request has ended." : set.notes[0].text));
  }
  sets.push_back(std::move(set));
}

// SGLang can write each request to two kinds of file, and a user can keep two copies of one. A copy may be cut short.
bool IsPartOf(const RequestSet& part, const RequestSet& whole) {
  if (part.kind != whole.kind || part.table.requests.size() > whole.table.requests.size()) return false;
  const requests::Request& probe = part.table.requests[part.table.requests.size() / 2];
  const Nanos sent = part.table.start_ns - whole.table.start_ns + probe.sent;
  return std::ranges::any_of(std::ranges::equal_range(whole.table.requests, sent, {}, &requests::Request::sent),
                             [&](const requests::Request& request) {
                               return request.end - sent == probe.latency() && request.id == probe.id;
                             });
}

void DropCopies(std::vector<RequestSet>& sets) {
  for (std::size_t i = sets.size(); i-- > 0;) {
    const auto whole = std::ranges::find_if(
        sets, [&](const RequestSet& other) { return &other != &sets[i] && IsPartOf(sets[i], other); });
    if (whole == sets.end()) continue;
    if (!whole->owner) whole->owner = sets[i].owner;
    sets.erase(sets.begin() + static_cast<std::ptrdiff_t>(i));
  }
}

constexpr std::optional<std::int64_t> deployment::Limits::*kComparedLimits[] = {
    &deployment::Limits::max_running, &deployment::Limits::kv_tokens, &deployment::Limits::prefill_tokens};

bool HaveOtherLimits(const deployment::Server& a, const deployment::Server& b) {
  return std::ranges::any_of(kComparedLimits, [&](auto limit) {
    return a.limits.*limit && b.limits.*limit && a.limits.*limit != b.limits.*limit;
  });
}

bool HaveOneConfiguration(const RequestSet& a, const RequestSet& b) {
  return a.kind == Source::Kind::kResult && b.kind == a.kind && a.server.engine == b.server.engine &&
         a.server.model == b.server.model && !HaveOtherLimits(a.server, b.server) &&
         results::CompareLaunches(a.server.settings.values, b.server.settings.values).empty();
}

// Returns whether an engine's records have a request that a benchmark sent.
bool RecordsHave(const RequestSet& records, const RequestSet& run) {
  const std::vector<std::string>& ids = run.table.server_ids;
  return records.kind == Source::Kind::kRequests && !ids.empty() &&
         std::ranges::count(records.table.requests, ids[ids.size() / 2], &requests::Request::id) > 0;
}

enum class TimeFit : std::uint8_t { kApart, kNotKnown, kInSomeZone, kSame };

// A log seldom gives its zone, but every zone is a whole number of quarter hours from UTC.
TimeFit CompareTimes(const requests::Table& table, const Evidence& logged) {
  constexpr Nanos kSlack = 20 * kSecond, kZoneUnit = 900 * kSecond, kFurthestZone = 56 * kZoneUnit;
  if (table.start_ns == 0 || logged.timeline.empty() || logged.clock <= Clock::kElapsed) return TimeFit::kNotKnown;
  const Nanos first = logged.timeline.blocks().front().start_ns - kSlack;
  const Nanos length = logged.timeline.blocks().back().end_ns + kSlack - first + table.requests.back().end;
  // The two overlap if this lies between 0 and `length`.
  const Nanos offset = table.start_ns + table.requests.back().end - first;
  const auto overlaps_modulo = [&](Nanos unit) { return (offset % unit + unit) % unit <= length; };
  if (logged.clock == Clock::kNoYear ? overlaps_modulo(96 * kZoneUnit) : offset >= 0 && offset <= length)
    return TimeFit::kSame;
  const bool may_be_zone =
      logged.clock == Clock::kNoYear ||
      (logged.clock == Clock::kLocal && offset >= -kFurthestZone && offset <= length + kFurthestZone);
  return may_be_zone && overlaps_modulo(kZoneUnit) ? TimeFit::kInSomeZone : TimeFit::kApart;
}

// Of the servers that fit, it is the one whose times agree best, and then the one in the nearest folder.
std::optional<std::size_t> FindServerOf(const RequestSet& set, const std::vector<Evidence>& known) {
  const std::filesystem::path own = FolderOf(set.paths.back());
  std::optional<std::size_t> found;
  std::pair<TimeFit, std::ptrdiff_t> best{TimeFit::kApart, 0};
  for (std::size_t i = 0; i < known.size(); ++i) {
    const deployment::Server& server = known[i].server;
    const TimeFit fit = CompareTimes(set.table, known[i]);
    if (fit == TimeFit::kApart || known[i].synthetic || HaveOtherLimits(server, set.server) ||
        !scrapes::MayBeOneServer(server, {.server = set.server}))
      continue;
    const std::filesystem::path folder = FolderOf(known[i].sources.front().path);
    const std::pair score(fit, std::distance(own.begin(), std::ranges::mismatch(own, folder).in1));
    if (score >= best) found = score > best ? std::optional(i) : std::nullopt;
    best = std::max(best, score);
  }
  return found;
}

void FillInServer(deployment::Server from, deployment::Server& server) {
  if (server.engine == nullptr) server.engine = from.engine;
  if (server.model.empty()) server.model = std::move(from.model);
  if (!server.role) server.role = from.role;
  if (server.settings.values.empty()) server.settings = std::move(from.settings);
  server.on_cpu |= from.on_cpu;
  for (const auto limit : kComparedLimits) {
    if (!(server.limits.*limit)) server.limits.*limit = from.limits.*limit;
  }
  if (!server.limits.context) server.limits.context = from.limits.context;
  server.limits.schedulers = std::max(server.limits.schedulers, from.limits.schedulers);
}

// Returns the 99th percentile of the longest time that each request went without a token.
Nanos TailWait(const requests::Table& table) {
  std::vector<Nanos> waits(table.requests.size());
  std::ranges::transform(table.requests, waits.begin(), [](const requests::Request& request) {
    return std::max(request.ttft().value_or(request.latency()), request.longest_gap);
  });
  const auto tail = waits.begin() + std::ssize(waits) * 99 / 100;
  std::ranges::nth_element(waits, tail);
  return *tail;
}

// The run that a report explains in full is the one with the worst tail. A client's is preferred, for its token times.
void AddSets(std::vector<RequestSet> sets, Evidence& evidence) {
  if (sets.empty()) return;
  const bool has_files = std::ranges::count(sets, Source::Kind::kResult, &RequestSet::kind) < std::ssize(sets);
  // A log's lines say less than the other records, so they count only if they show other traffic than a warm-up.
  std::size_t covered = 0;
  for (const RequestSet& set : sets) covered += set.table.requests.size() * 5 / 4 + 10;
  if (!has_files && evidence.requests.requests.size() > covered && !evidence.requests_profiled)
    evidence.runs.push_back({"the log's requests", std::move(evidence.requests)});
  if (!std::ranges::all_of(sets, &RequestSet::profiled) &&
      std::erase_if(sets, std::mem_fn(&RequestSet::profiled)) > 0) {
    evidence.notes.push_back(
        {"profiled_runs", "The runs under a profiler were left out, because it distorts their requests' times."});
  }
  evidence.requests_profiled = sets.back().profiled;
  if (evidence.requests_profiled) {
    sets.erase(sets.begin(), sets.end() - 1);
    evidence.runs.clear();
  }
  const bool one_file = std::ranges::all_of(sets, [&](const RequestSet& set) { return set.paths == sets[0].paths; });
  std::pair<bool, Nanos> worst{false, -1};
  for (RequestSet& set : sets) {
    for (const std::string& path : set.paths) {
      if (std::ranges::count(evidence.sources, path, &Source::path) == 0) evidence.sources.push_back({set.kind, path});
    }
    FillInServer(std::move(set.server), evidence.server);
    std::ranges::move(set.notes, std::back_inserter(evidence.notes));
    if (!one_file && set.kind == Source::Kind::kResult) {
      const std::string file = Printable(std::filesystem::path(set.paths.back()).filename().native());
      set.name = set.is_whole_file ? file : set.name + " of " + file;
    }
    if (const std::pair rank(set.table.from_client, TailWait(set.table)); rank >= worst) {
      worst = rank;
      evidence.shown_run = evidence.runs.size();
    }
    evidence.runs.push_back({std::move(set.name), std::move(set.table)});
  }
  evidence.requests = std::exchange(evidence.runs[evidence.shown_run].table, {});
  if (evidence.runs.size() == 1) evidence.runs.clear();
  if (evidence.clock == Clock::kNone && evidence.timeline.empty() && evidence.requests.start_ns > 0)
    evidence.clock = Clock::kAbsolute;
}

}  // namespace

RequestSet SetOfRecords(request_files::SglangRequests read, const std::vector<std::string>& paths) {
  return {.kind = Source::Kind::kRequests,
          .paths = paths,
          .server = {.engine = engines::FindEngine("sglang"), .limits = {.schedulers = read.schedulers}},
          .table = std::move(read.table),
          .notes = std::move(read.notes),
          .name = "the engine's records"};
}

void ReadRequestSets(const EvidenceFile& file, Progress& progress, Warnings& warnings, std::vector<RequestSet>& sets) {
  try {
    (file.kind == Source::Kind::kResult ? ReadResultSets : ReadRecordSet)(file, progress, warnings, sets);
  } catch (const InputError& error) {
    if (file.named) throw;
    warnings.push_back(Damage("unreadable_file", error.what()));
  }
}

std::vector<Evidence> JoinRequestSets(std::vector<RequestSet> sets, std::vector<Evidence>& known, Warnings& warnings) {
  DropCopies(sets);
  std::ranges::stable_sort(sets, {}, [](const RequestSet& set) { return set.table.start_ns; });
  std::vector<std::vector<RequestSet>> groups(known.size());  // Those of the new servers follow.
  for (RequestSet& set : sets) {
    const auto fits = [&](const std::vector<RequestSet>& group) {
      return std::ranges::all_of(group, [&](const RequestSet& other) {
        return other.kind != set.kind || set.kind == Source::Kind::kRequests || HaveOneConfiguration(other, set);
      });
    };
    std::size_t index = set.owner ? *set.owner : FindServerOf(set, known).value_or(known.size());
    if (index == known.size() || !fits(groups[index])) {
      const auto is_of_server = [&](const RequestSet& other) {
        return HaveOneConfiguration(other, set) || RecordsHave(other, set) || RecordsHave(set, other);
      };
      for (index = known.size(); index < groups.size(); ++index) {
        if (fits(groups[index]) && std::ranges::any_of(groups[index], is_of_server)) break;
      }
    }
    (index == groups.size() ? groups.emplace_back() : groups[index]).push_back(std::move(set));
  }
  std::vector<Evidence> added(groups.size() - known.size());
  for (std::size_t i = 0; i < groups.size(); ++i)
    AddSets(std::move(groups[i]), i < known.size() ? known[i] : added[i - known.size()]);
  if (!known.empty() && !added.empty()) {
    warnings.push_back({"unmatched_requests",
                        fmt::format("{} has requests that are reported as a server of their own, because no log or "
                                    "page, or more than one, has their engine, model, limits and times.",
                                    added.front().sources.front().path),
                        std::ssize(added)});
  }
  return added;
}

}  // namespace stepscope::api
