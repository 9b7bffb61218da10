#include "trace/runs/search.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <iterator>

#include "base/core/text.h"
#include "base/io/archive.h"
#include "knowledge/engines/engine.h"
#include "knowledge/engines/trace_traits.h"
#include "trace/formats/formats.h"
#include "trace/runs/run.h"

namespace stepscope::runs {
namespace {

namespace fs = std::filesystem;

// Levels are counted from the user's folder, or from the nearest server_args.json below it.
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
  enum class Goal : std::uint8_t { kTraces, kTracesAndCaptures, kSurvey };

  FolderWalker(Goal goal, Warnings& warnings) : goal_(goal), warnings_(warnings) {}

  // Walks a folder, and the archives in it if it has no trace. Returns whether archives were opened.
  bool WalkPlace(const fs::path& place, Archives& unpacker) {
    if (fs::is_directory(place)) {
      Walk(place);
    } else {
      archives = {place};
    }
    if (!traces.empty()) return false;
    for (const fs::path& archive : std::vector(archives)) Walk(SkipSingleFolders(unpacker.Unpack(archive, warnings_)));
    return true;
  }

  std::vector<fs::path> traces, archives, too_deep;
  std::vector<fs::path> others;  // Files that are neither traces nor archives. Only a survey lists them all.
  std::set<fs::path> settings_folders;

 private:
  // Links are followed last, so that a folder that can be reached both ways keeps its real name.
  void Walk(const fs::path& top) {
    for (folders_ = {{top, 0}}; !folders_.empty() || !links_.empty();) {
      auto& queue = folders_.empty() ? links_ : folders_;
      const auto [folder, depth] = queue.front();
      queue.pop_front();
      List(folder, depth);
    }
  }

  void List(const fs::path& folder, int depth) {
    std::error_code error;
    if (!seen_.insert(fs::weakly_canonical(folder, error)).second && !error) return;
    std::vector<fs::directory_entry> entries;
    for (fs::directory_iterator at(folder, error); !error && at != fs::end(at); at.increment(error))
      entries.push_back(*at);
    if (error) WarnUnreadable(folder, error);
    std::ranges::sort(entries);
    const std::size_t earlier = traces.size();
    const bool has_settings = fs::exists(folder / kServerArgumentsFile, error);
    for (const fs::directory_entry& entry : entries) VisitEntry(entry, has_settings ? 0 : depth);
    if (has_settings && traces.size() == earlier) settings_folders.insert((folder / "").parent_path());
  }

  void VisitEntry(const fs::directory_entry& entry, int depth) {
    const fs::path& path = entry.path();
    const std::string name = path.filename();
    if (name.starts_with('.')) return;
    std::error_code error;
    const fs::file_status status = entry.status(error);
    if (fs::is_directory(status)) {
      if (goal_ != Goal::kTracesAndCaptures && CaptureFolders().contains(name)) return;
      if (depth < kMaxFolderDepth) {
        (entry.is_symlink(error) ? links_ : folders_).emplace_back(path, depth + 1);
      } else {
        too_deep.push_back(path);
      }
    } else if (fs::is_regular_file(status)) {
      const bool is_beside_trace = !traces.empty() && traces.back().parent_path() == path.parent_path();
      if (goal_ == Goal::kSurvey && is_beside_trace && Contains(name, ".json")) return;
      if (MayNameArchive(path) && io::IsArchive(path)) {
        archives.push_back(path);
      } else if (formats::MayBeTrace(path)) {
        traces.push_back(path);
      } else if (goal_ == Goal::kSurvey || others.size() < kMaxOtherFiles) {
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

  const Goal goal_;
  Warnings& warnings_;
  std::deque<std::pair<fs::path, int>> folders_, links_;  // Each with its depth.
  std::set<fs::path> seen_;
};

bool IsUnpackedBeside(const fs::path& archive) {
  fs::path folder = fs::path(archive).replace_extension();
  if (folder.extension() == ".tar") folder.replace_extension();
  std::error_code ignored;
  return fs::is_directory(folder, ignored);
}

bool HoldsAny(const fs::path& folder, const std::vector<fs::path>& files) {
  return std::ranges::any_of(files,
                             [&](const fs::path& file) { return file.native().starts_with((folder / "").native()); });
}

Warnings DescribeOmissions(const FolderWalker& walker, bool archives_were_opened) {
  Warnings omissions;
  const auto add = [&](const std::vector<fs::path>& places, const char* problem) {
    if (places.empty()) return;
    const std::string more = places.size() > 1 ? fmt::format(" (and {} more)", places.size() - 1) : "";
    omissions.push_back({"not_read", fmt::format("{}{} {}", places[0].string(), more, problem), std::ssize(places)});
  };
  add(walker.too_deep, "lies too deep, and was not searched. If it holds traces, name it too.");
  std::vector<fs::path> unopened, untraced;
  if (!archives_were_opened)
    std::ranges::remove_copy_if(walker.archives, std::back_inserter(unopened), IsUnpackedBeside);
  add(unopened, "was not opened, because other traces were found. If it holds traces, name it too.");
  std::ranges::copy_if(walker.settings_folders, std::back_inserter(untraced), [&](const fs::path& folder) {
    return !HoldsAny(folder, walker.traces) && !HoldsAny(folder, walker.archives);
  });
  add(untraced, "has a server_args.json but no trace, so that server is left out.");
  return omissions;
}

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

Survey SurveyPlace(const fs::path& place, Archives& archives, Warnings& warnings) {
  FolderWalker walker(FolderWalker::Goal::kSurvey, warnings);
  walker.WalkPlace(place, archives);
  if (!walker.too_deep.empty()) {
    warnings.push_back({"not_read", walker.too_deep[0].string() +
                                        " lies too deep, and was not searched. If it holds logs, name it too."});
  }
  Survey survey{.others = std::move(walker.others)};
  for (const fs::path& trace : walker.traces) survey.trace_folders.push_back(trace.parent_path());
  return survey;
}

Search SearchForTraces(const fs::path& place, bool with_captures, Archives& archives, Warnings& warnings) {
  const std::size_t earlier = warnings.size();
  FolderWalker search(with_captures ? FolderWalker::Goal::kTracesAndCaptures : FolderWalker::Goal::kTraces, warnings);
  const bool opens_archives = search.WalkPlace(place, archives);
  if (!search.traces.empty())
    return {search.traces, search.settings_folders, DescribeOmissions(search, opens_archives)};
  if (warnings.size() > earlier)
    throw InputError(fmt::format("{} holds no trace that can be read: {}", place.string(), warnings[earlier].message));
  if (!archives.inner_archive().empty()) {
    throw InputError(
        fmt::format("{} is an archive inside another, and is not opened. Unpack the outer one, and pass "
                    "what it holds.",
                    archives.inner_archive().string()));
  }
  const std::string depth_hint =
      search.too_deep.empty() ? ""
                              : fmt::format(" {} lies too deep, and was not searched.", search.too_deep[0].string());
  for (const fs::path& other : search.others) {
    if (const std::string what = formats::DescribeOtherFile(other); !what.empty())
      throw InputError(
          fmt::format("{} holds no trace.{} As for {}, {}", place.string(), depth_hint, other.string(), what));
  }
  throw InputError(
      fmt::format("{} holds no trace.{} Pass the folder that the profiler wrote its *.trace.json or "
                  "*.trace.json.gz files to, or one with a capture of nsys, rocprofv3 or RPD.",
                  place.string(), depth_hint));
}

}  // namespace stepscope::runs
