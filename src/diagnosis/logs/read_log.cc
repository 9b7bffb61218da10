#include "diagnosis/logs/read_log.h"
#include "base/core/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "base/core/parallel.h"
#include "base/core/units.h"
#include "diagnosis/logs/line_reader.h"
#include "diagnosis/logs/piece_reader.h"
#include "diagnosis/logs/server_list.h"
#include "diagnosis/logs/start_reader.h"

namespace stepscope::logs {
namespace {

constexpr std::string_view kSystemd = " systemd";

struct LogPiece {
  std::vector<char> buffer;
  std::span<char> text;
  LineReader lines;
};
using PieceGroup = std::array<LogPiece, 4>;

// Passes each record to the reader of its container's current start.
class ContainerRouter {
 public:
  void Add(const PieceGroup& pieces) {
    if (readers_.empty()) calendar_ = Calendar(FirstDatedStamp(pieces));
    for (const LogPiece& piece : pieces) {
      for (const Record& record : piece.lines.records()) Add(record);
    }
  }

  std::vector<servers::Evidence> Finish(const std::string& name, Warnings& warnings) {
    for (const auto& [container, reader] : readers_) reader->Finish(false);
    if (skipped_lines_ > 0) {
      warnings.push_back(
          Damage("too_many_containers",
                 fmt::format("{} has the lines of more than {} containers, and only the first were read. "
                             "Split the log by container.",
                             name, ServerList::kMaxServers),
                 skipped_lines_));
    }
    std::vector<servers::Evidence> servers = servers_.Take(name, warnings);
    for (servers::Evidence& evidence : servers) evidence.synthetic = synthetic_;
    return servers;
  }

 private:
  using Readers = std::map<std::string, std::unique_ptr<StartReader>, std::less<>>;

  static Stamp FirstDatedStamp(const PieceGroup& pieces) {
    const std::vector<Record>& records = pieces.front().lines.records();
    const auto dated = std::ranges::find_if(records, [](const Record& record) { return record.written.year != 0; });
    return dated == records.end() ? Stamp{} : dated->written;
  }

  // systemd reports under its own name that a service died. That is the server's death only if the journal has no other
  // program's lines.
  StartReader* OnlyService() const {
    StartReader* found = nullptr;
    for (const auto& [container, reader] : readers_) {
      if (container.empty() || container.ends_with(kSystemd)) continue;
      if (found != nullptr) return nullptr;
      found = reader.get();
    }
    return found;
  }

  void Add(const Record& record) {
    if (record.server.ends_with(kSystemd) && Contains(record.body, ": Main process exited, ")) {
      if (StartReader* service = OnlyService()) service->Add(record);
      return;
    }
    if ((current_ == readers_.end() || current_->first != record.server) && !Select(record)) return;
    synthetic_ |= record.Is(LineKind::kSynthetic);
    std::unique_ptr<StartReader>& reader = current_->second;
    if (reader->Add(record)) return;
    reader->Finish(true);
    reader = std::make_unique<StartReader>(current_->first, reader->calendar(), servers_);
    reader->Add(record);
  }

  // Returns false if there are too many containers. One that shows no engine makes room for a line of a known kind.
  bool Select(const Record& record) {
    current_ = readers_.find(record.server);
    if (current_ != readers_.end()) return true;
    if (readers_.size() == ServerList::kMaxServers) {
      if (record.format == nullptr || record.Is(LineKind::kAccess)) return false;
      const auto other = std::ranges::find_if(readers_, [](const auto& each) { return !each.second->knows_engine(); });
      if (other == readers_.end()) {
        ++skipped_lines_;
        return false;
      }
      readers_.erase(other);
    }
    const std::string container(record.server);
    current_ = readers_.emplace(container, std::make_unique<StartReader>(container, calendar_, servers_)).first;
    return true;
  }

  ServerList servers_;
  Calendar calendar_{{}};
  Readers readers_;
  Readers::iterator current_ = readers_.end();
  std::int64_t skipped_lines_ = 0;
  bool synthetic_ = false;
};

}  // namespace

bool LooksLikeLog(std::string_view start) {
  io::SourceState state;
  Progress silent;
  Warnings ignored;
  // Most logs show their engine in their first lines, and reading those is quick.
  constexpr std::size_t kFirstBytes = 64 << 10;
  const auto has_server = [&](std::string_view text) {
    return !ReadLog(*io::OpenBytes(text, state), "", silent, ignored).empty();
  };
  return has_server(start.substr(0, kFirstBytes)) || (start.size() > kFirstBytes && has_server(start));
}

std::vector<servers::Evidence> ReadLog(io::ByteSource& text, const std::string& name, Progress& progress,
                                       Warnings& warnings) {
  PieceReader source(text);
  ContainerRouter router;
  const auto fill = [&](PieceGroup& pieces) {
    for (LogPiece& piece : pieces) piece.text = source.Next(piece.buffer);
  };
  // While one thread uses the records of one group and then refills it, the others split the next group into records.
  const auto groups = std::make_unique<std::array<PieceGroup, 2>>();
  PieceGroup *parsed = &groups->front(), *filled = &groups->back();
  fill(*filled);
  const int threads = source.ended() ? 1 : std::min(UsableThreads(), 3);
  std::optional<ProgressTask> task;
  if (!source.ended()) task.emplace(progress, "Reading " + name);
  for (bool is_last = false; !is_last; std::swap(parsed, filled)) {
    progress.ThrowIfCancelled();
    if (task) task->Update(-1, FormatBytes(source.bytes_read()));
    is_last = source.ended();
    ForEachInParallel(threads, filled->size() + 1, [&](std::size_t index) {
      if (index > 0) return (*filled)[index - 1].lines.Read((*filled)[index - 1].text);
      router.Add(*parsed);
      fill(*parsed);
    });
  }
  router.Add(*parsed);
  return router.Finish(name, warnings);
}

}  // namespace stepscope::logs
