#include "monitor/observer/last_state.h"

#include <fmt/chrono.h>
#include <unistd.h>

#include "base/core/files.h"
#include "base/os/kernel_files.h"
#include "base/os/runtime_folder.h"

namespace stepscope::observer {

std::vector<std::filesystem::path> SavedStates() {
  std::vector<std::filesystem::path> paths;
  const std::filesystem::path folder = os::RuntimeFolder();
  if (!os::IsPrivateFolder(folder)) return paths;
  for (const std::string& name : os::ListFolder(folder)) {
    if (name.starts_with("signals-") && name.ends_with(".json")) paths.push_back(folder / name);
  }
  return paths;
}

std::filesystem::path SaveLastState(std::string_view document, const std::string& chosen) {
  constexpr std::size_t kMaxKept = 20;
  std::filesystem::path path = chosen;
  if (chosen.empty()) {
    os::MakePrivateFolder(os::RuntimeFolder());
    const std::vector<std::filesystem::path> saved = SavedStates();
    for (std::size_t i = 0; i + kMaxKept <= saved.size(); ++i) unlink(saved[i].c_str());
    path = os::RuntimeFolder() /
           fmt::format("signals-{:%Y%m%dT%H%M%S}Z-{}.json", fmt::gmtime(std::time(nullptr)), getppid());
  }
  WriteFileAtomically(path, document);
  return path;
}

}  // namespace stepscope::observer
