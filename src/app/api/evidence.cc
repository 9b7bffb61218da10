#include "app/api/evidence.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <utility>

#include "app/api/evidence_history.h"
#include "app/api/evidence_pieces.h"
#include "app/api/evidence_requests.h"
#include "base/core/error.h"
#include "base/core/json.h"
#include "base/core/text.h"
#include "base/io/archive.h"
#include "diagnosis/logs/read_log.h"
#include "diagnosis/scrapes/launches.h"
#include "trace/runs/folder.h"
#include "trace/runs/read_run.h"

namespace stepscope::api {
namespace {

namespace fs = std::filesystem;
using servers::Evidence, servers::Source;

// Each server's timeline can take a few megabytes.
constexpr std::size_t kMaxServers = 256;

// A client that imports an engine prints some of its lines, and may end with an error, but it never starts or serves.
bool ShowsAServer(const Evidence& evidence) {
  const deployment::Server& server = evidence.server;
  return server.role != deployment::ServerRole::kRouter &&
         (!evidence.timeline.empty() || !evidence.requests.empty() || !server.settings.values.empty() ||
          !server.model.empty() || !server.startup.parts.empty());
}

bool IsLogOfProfile(const std::string& path) {
  const fs::path folder = FolderOf(path);
  return !folder.empty() && fs::path(path).filename() == "server.log" &&
         TextAt(runs::ReadSmallJson(folder / runs::kManifestFile), "schema").starts_with("stepscope.manifest/");
}

// Returns how many characters two files' names share at their start.
std::ptrdiff_t SharedPrefix(const std::string& a, const std::string& b) {
  const std::string one = fs::path(a).filename(), other = fs::path(b).filename();
  return std::ranges::mismatch(one, other).in1 - one.begin();
}

class EvidenceReader {
 public:
  EvidenceReader(const std::vector<EvidenceFile>& files, const runs::Archives& archives, Progress& progress,
                 Warnings& warnings)
      : files_(files), archives_(archives), progress_(progress), warnings_(warnings) {}

  // A log in a folder that has only an error counts as a server's if nothing else does, unless there are traces.
  std::vector<Evidence> Read(bool has_traces) {
    std::vector<Evidence> doubtful;
    for (const EvidenceFile& file : files_) {
      if (file.kind == Source::Kind::kLog) AddLog(file, doubtful);
    }
    AddPages();
    for (const EvidenceFile& file : files_) {
      if (file.kind != Source::Kind::kHistory) continue;
      for (Evidence& evidence : ReadHistory(file.path(), progress_)) Add(std::move(evidence));
    }
    AddRequests(has_traces);
    if (servers_.empty() && !has_traces) servers_ = std::exchange(doubtful, {});
    for (const Evidence& evidence : doubtful) {
      warnings_.push_back({"not_read", fmt::format("{} has an error, but no server's start or load, so it may be a "
                                                   "client's log and was skipped. To read it, name it too.",
                                                   evidence.sources.back().path)});
    }
    std::vector<Evidence*> all;
    all.reserve(servers_.size());
    for (Evidence& evidence : servers_) all.push_back(&evidence);
    MakeNamesDistinct(all);
    return std::move(servers_);
  }

 private:
  Evidence& Add(Evidence evidence) {
    if (servers_.size() < kMaxServers) return servers_.emplace_back(std::move(evidence));
    throw InputError(fmt::format("the input has over {} servers, which is the limit. Name fewer files.", kMaxServers));
  }

  // Returns the shortest end of the path that no other file of its kind shares.
  std::string NameOf(const std::string& path, Source::Kind kind) const {
    if (FolderOf(path).empty()) return path == "-" ? "stdin" : path;
    const auto whole = [&](const std::string& file) {
      return fs::absolute(archives_.RestoreNames(file)).lexically_normal().native();
    };
    const std::string own = whole(path);
    std::size_t slash = own.rfind('/');
    for (const EvidenceFile& other : files_) {
      if (other.kind != kind || other.path() == path) continue;
      for (const std::string rival = whole(other.path()); slash > 0 && rival.ends_with(own.substr(slash));)
        slash = own.rfind('/', slash - 1);
    }
    return Printable(own.substr(slash + 1));
  }

  void AddLog(const EvidenceFile& file, std::vector<Evidence>& doubtful) {
    // Searching a log for SGLang's records of requests takes time, so it is done only where they may be.
    const bool may_have_records = std::ranges::any_of(file.pieces, [](const std::string& piece) {
      return request_files::MayHaveRequestEvents(io::ReadStart(piece, 1 << 20));
    });
    const auto text = OpenPieces(file.pieces, warnings_);
    request_files::SglangRecordTap tap(*text);
    std::vector<Evidence> read =
        logs::ReadLog(may_have_records ? tap : *text, NameOf(file.path(), file.kind), progress_, warnings_);
    RequestSet records = SetOfRecords(tap.Finish(file.path(), warnings_), file.pieces);
    records.profiled = IsLogOfProfile(file.path());
    const std::size_t earlier = servers_.size();
    if (read.empty() && records.table.empty() && file.named) {
      throw InputError(
          fmt::format("{} has no line that says how a server started, served or failed. Pass all that "
                      "the server printed, on both of its streams.",
                      file.path() == "-" ? "standard input" : file.path()));
    }
    for (Evidence& evidence : read) {
      evidence.profiled = evidence.requests_profiled = records.profiled;
      if (evidence.profiled) evidence.notes.clear();  // They are about a load that was only ours.
      evidence.sources.clear();
      for (const std::string& piece : file.pieces) evidence.sources.push_back({Source::Kind::kLog, piece});
      if (file.named || ShowsAServer(evidence)) {
        Add(std::move(evidence));
      } else if (!evidence.crashes.empty() && doubtful.size() < kMaxServers) {
        doubtful.push_back(std::move(evidence));
      }
    }
    if (servers_.size() == earlier + 1) records.owner = earlier;
    if (!records.table.empty()) {
      request_sets_.push_back(std::move(records));
    } else if (records.owner && !records.profiled && servers_.back().requests.empty()) {
      std::ranges::move(records.notes, std::back_inserter(servers_.back().notes));
    }
  }

  void AddRequests(bool has_traces) {
    for (const EvidenceFile& file : files_) {
      if (file.kind != Source::Kind::kResult && file.kind != Source::Kind::kRequests) continue;
      std::vector<RequestSet> sets;
      ReadRequestSets(file, progress_, warnings_, sets);
      for (RequestSet& set : sets) {
        // The traces say all that a run under the profiler can.
        if (file.named || !has_traces || !set.profiled) request_sets_.push_back(std::move(set));
      }
    }
    for (Evidence& evidence : JoinRequestSets(std::move(request_sets_), servers_, warnings_)) {
      evidence.server.name = NameOf(evidence.sources.back().path, evidence.sources.back().kind);
      Add(std::move(evidence));
    }
  }

  // Returns the index of the logged server that a page is of. If several have its engine and model, it is the one in
  // the same folder, then the one with the same KV cache, and then the one whose file's name is most alike.
  std::optional<std::size_t> FindOwner(const scrapes::Page& page, bool named, std::size_t logged) const {
    std::vector<std::size_t> fits;
    for (std::size_t i = 0; i < logged; ++i) {
      const fs::path folder = FolderOf(LogOf(i)), own = FolderOf(page.path);
      const bool is_near = named || logged == 1 || IsWithin(own, folder) || IsWithin(folder, own);
      if (is_near && scrapes::MayBeOneServer(servers_[i].server, page)) fits.push_back(i);
    }
    const auto keep_best = [&](auto score) {
      if (fits.empty()) return;
      const auto best = score(std::ranges::max(fits, {}, score));
      std::erase_if(fits, [&](std::size_t i) { return score(i) < best; });
    };
    keep_best([&](std::size_t i) { return FolderOf(LogOf(i)) == FolderOf(page.path); });
    keep_best([&](std::size_t i) { return servers_[i].server.limits.kv_tokens == page.server.limits.kv_tokens; });
    keep_best(
        [&](std::size_t i) { return SharedPrefix(LogOf(i), page.path) > 2 ? SharedPrefix(LogOf(i), page.path) : 0; });
    return fits.size() == 1 ? std::optional(fits[0]) : std::nullopt;
  }
  const std::string& LogOf(std::size_t server) const { return servers_[server].sources.front().path; }

  void AddPages() {
    const std::size_t logged = servers_.size();
    std::map<std::size_t, std::vector<scrapes::Page>> by_server;
    std::map<fs::path, std::vector<scrapes::Page>> unowned;  // By folder, or together if they were named.
    for (const EvidenceFile& file : files_) {
      if (file.kind != Source::Kind::kMetrics) continue;
      for (scrapes::Page& page : scrapes::ReadPages(*OpenPieces(file.pieces, warnings_), file.path(), progress_)) {
        const std::optional<std::size_t> owner = FindOwner(page, file.named, logged);
        (owner ? by_server[*owner] : unowned[file.named ? "" : FolderOf(file.path())]).push_back(std::move(page));
      }
    }
    for (auto& [server, pages] : by_server) {
      const std::vector<scrapes::Launch> launches = scrapes::SortIntoLaunches(std::move(pages));
      scrapes::AddLaunch(launches.back(), servers_[server]);
      WarnOfLaunches(launches, fmt::format("Only those of the later launch are used with {}.", LogOf(server)));
    }
    for (auto& [folder, pages] : unowned) {
      const std::vector<scrapes::Launch> launches = scrapes::SortIntoLaunches(std::move(pages));
      for (const scrapes::Launch& launch : launches) {
        const std::string& path = launch.back().path;
        scrapes::AddLaunch(launch, Add({.server = {.name = NameOf(path, Source::Kind::kMetrics)}}));
        if (logged == 0) continue;
        warnings_.push_back({"unmatched_metrics",
                             fmt::format("{} is reported as a server of its own, because no log, or more than one, has "
                                         "its engine and model. To join a page to a log, give only those two.",
                                         path)});
      }
      WarnOfLaunches(launches, "Each is reported as a server of its own.");
    }
  }

  void WarnOfLaunches(const std::vector<scrapes::Launch>& launches, const std::string& outcome) {
    if (launches.size() < 2) return;
    const std::string &one = launches.end()[-2].back().path, &other = launches.back().back().path;
    warnings_.push_back(
        {"several_launches", fmt::format("{} has pages from different servers, or from before and after a restart, so "
                                         "they cannot be subtracted. {}",
                                         one == other ? one : fmt::format("the input ({}, {})", one, other), outcome)});
  }

  const std::vector<EvidenceFile>& files_;
  const runs::Archives& archives_;
  Progress& progress_;
  Warnings& warnings_;
  std::vector<Evidence> servers_;
  std::vector<RequestSet> request_sets_;
};

bool IsResultInput(const EvidenceFile& file) { return file.kind == Source::Kind::kResult; }

// Answers without unpacking for the usual archive of traces.
bool ListsATrace(const std::string& archive) {
  io::SourceState state;
  const auto reader = io::OpenArchive(archive, state);
  for (int count = 0; count < runs::Archives::kMaxMembers; ++count) {
    const std::optional<io::Archive::Member> member = reader->Next();
    if (!member || Contains(member->name.native(), ".trace.json")) return member.has_value();
  }
  return false;
}

}  // namespace

bool IsServerEvidence(const std::string& path) {
  if (path != "-" && io::IsArchive(path) && ListsATrace(path)) return false;
  Progress silent;
  Warnings ignored;
  runs::Archives archives(silent, {}, IsEvidenceMember);
  const SortedInputs sorted = SortInputs({path}, archives, silent, ignored);
  return sorted.traces.empty() && !std::ranges::all_of(sorted.files, IsResultInput);
}

std::vector<Evidence> ReadEvidence(const EvidenceRequest& request, Progress& progress, Warnings& warnings) {
  runs::Archives archives(progress, {}, IsEvidenceMember);
  Warnings own;
  std::vector<Evidence> read;
  try {
    SortedInputs sorted = SortInputs(request.paths, archives, progress, own);
    std::erase_if(sorted.files, IsResultInput);
    if (sorted.traces.empty()) read = ReadEvidenceFiles(sorted, archives, progress, own);
    if (read.empty()) {
      throw InputError(fmt::format("{} holds no server's log, /metrics page or history. Pass what the server printed.",
                                   sorted.traces.empty() ? Join(request.paths, ", ") : sorted.traces[0]));
    }
  } catch (const InputError& error) {
    throw InputError(archives.RestoreNames(error.what()));
  }
  for (Evidence& evidence : read) {
    for (Source& source : evidence.sources) source.path = archives.RestoreNames(source.path);
  }
  for (Warning& warning : own) warning.message = archives.RestoreNames(warning.message);
  if (request.strict) runs::ThrowIfDamaged(own);
  std::ranges::move(own, std::back_inserter(warnings));
  return read;
}

std::vector<Evidence> ReadEvidenceFiles(const SortedInputs& inputs, const runs::Archives& archives, Progress& progress,
                                        Warnings& warnings) {
  return EvidenceReader(inputs.files, archives, progress, warnings).Read(!inputs.traces.empty());
}

void MakeNamesDistinct(const std::vector<Evidence*>& servers, std::set<std::string> taken) {
  for (Evidence* evidence : servers) {
    std::string& name = evidence->server.name;
    const std::string wanted = name;
    for (int number = 2; !taken.insert(name).second; ++number) name = fmt::format("{} ({})", wanted, number);
  }
}

}  // namespace stepscope::api
