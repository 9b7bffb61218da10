#include "trace/runs/search.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "base/io/archive.h"
#include "knowledge/engines/engine.h"
#include "knowledge/engines/trace_traits.h"
#include "trace/formats/formats.h"

namespace stepscope::runs {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxFolderDepth = 3;
constexpr std::size_t kMaxOtherFiles = 32;

// An archive often holds the whole path to its run. Those leading folders should not count towards the depth limit.
fs::path SkipSingleFolders(fs::path folder) {
  for (;;) {
    const std::vector<fs::directory_entry> entries(fs::directory_iterator(folder), {});
    if (entries.size() != 1 || !entries[0].is_directory()) return folder;
    folder = entries[0].path();
  }
}

class FolderWalker {
 public:
  FolderWalker(bool with_captures, Warnings& warnings) : with_captures_(with_captures), warnings_(warnings) {}

  // Links are followed last, so that a folder that can be reached both ways keeps its real name.
  void Walk(const fs::path& top) {
    for (folders_ = {{top, 0}}; !folders_.empty() || !links_.empty();) {
      auto& queue = folders_.empty() ? links_ : folders_;
      const auto [folder, depth] = queue.front();
      queue.pop_front();
      List(folder, depth);
    }
  }

  std::vector<fs::path> traces, archives;
  std::vector<fs::path> others;  // The first few files that are neither.

 private:
  void List(const fs::path& folder, int depth) {
    std::error_code error;
    if (!seen_.insert(fs::weakly_canonical(folder, error)).second && !error) return;
    std::vector<fs::directory_entry> entries;
    for (fs::directory_iterator at(folder, error); !error && at != fs::end(at); at.increment(error))
      entries.push_back(*at);
    if (error) WarnUnreadable(folder, error);
    std::ranges::sort(entries);
    for (const fs::directory_entry& entry : entries) VisitEntry(entry, depth);
  }

  void VisitEntry(const fs::directory_entry& entry, int depth) {
    const fs::path& path = entry.path();
    const std::string name = path.filename();
    if (name.starts_with('.')) return;
    std::error_code error;
    const fs::file_status status = entry.status(error);
    if (fs::is_directory(status)) {
      if (depth < kMaxFolderDepth && (with_captures_ || !CaptureFolders().contains(name)))
        (entry.is_symlink(error) ? links_ : folders_).emplace_back(path, depth + 1);
    } else if (fs::is_regular_file(status)) {
      if (MayNameArchive(path) && io::IsArchive(path)) {
        archives.push_back(path);
      } else if (formats::MayBeTrace(path)) {
        traces.push_back(path);
      } else if (others.size() < kMaxOtherFiles) {
        others.push_back(path);
      }
    } else if (const std::string link = DescribeDanglingLink(path); !link.empty()) {
      warnings_.push_back(formats::MayNameTrace(path) ? Damage("unreadable_file", link)
                                                      : Warning{"unreadable_folder", link});
    } else if (error) {
      WarnUnreadable(path, error);
    }
  }

  void WarnUnreadable(const fs::path& path, std::error_code error) {
    warnings_.push_back({"unreadable_folder",
                         fmt::format("cannot read {}: {}. Check its permissions.", path.string(), error.message())});
  }

  const bool with_captures_;
  Warnings& warnings_;
  std::deque<std::pair<fs::path, int>> folders_, links_;  // Each with its depth.
  std::set<fs::path> seen_;
};

}  // namespace

const std::set<std::string>& CaptureFolders() {
  static const std::set<std::string> names = [] {
    std::set<std::string> all;
    for (const engines::Engine& engine : engines::AllEngines())
      all.insert(engine.trace.capture_folders.begin(), engine.trace.capture_folders.end());
    return all;
  }();
  return names;
}

std::string DescribeDanglingLink(const fs::path& path) {
  std::error_code error;
  const fs::path target = fs::read_symlink(path, error);
  if (error || fs::status(path, error).type() != fs::file_type::not_found) return "";
  return fmt::format("{} is a link to {}, which does not exist.", path.string(), target.string());
}

std::vector<fs::path> SearchForTraces(const fs::path& place, bool with_captures, Archives& archives,
                                      Warnings& warnings) {
  const std::size_t earlier = warnings.size();
  FolderWalker search(with_captures, warnings);
  if (fs::is_directory(place)) {
    search.Walk(place);
  } else {
    search.archives = {place};
  }
  if (search.traces.empty()) {
    for (const fs::path& archive : std::vector(search.archives))
      search.Walk(SkipSingleFolders(archives.Unpack(archive, warnings)));
  }
  if (!search.traces.empty()) return search.traces;
  if (warnings.size() > earlier)
    throw InputError(fmt::format("{} holds no trace that can be read: {}", place.string(), warnings[earlier].message));
  if (!archives.inner_archive().empty()) {
    throw InputError(
        fmt::format("{} is an archive inside another, and is not opened. Unpack the outer one, and pass "
                    "what it holds.",
                    archives.inner_archive().string()));
  }
  for (const fs::path& other : search.others) {
    if (const std::string what = formats::DescribeOtherFile(other); !what.empty())
      throw InputError(fmt::format("{} holds no trace. As for {}, {}", place.string(), other.string(), what));
  }
  throw InputError(
      fmt::format("{} holds no trace. Pass the folder that the profiler wrote its *.trace.json or "
                  "*.trace.json.gz files to, or one with a capture of nsys, rocprofv3 or RPD.",
                  place.string()));
}

}  // namespace stepscope::runs
