#include "tests/support/paths.h"

#include <cstdlib>
#include <stdexcept>

#include "base/core/files.h"

namespace stepscope::test {

std::filesystem::path SourcePath(std::string_view relative) {
  return (std::filesystem::path(STEPSCOPE_SOURCE_DIR) / relative).lexically_normal();
}

std::filesystem::path ProgramPath(std::string_view name) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / name;
}

std::filesystem::path DataPath(std::string_view relative) {
  const char* folder = std::getenv("STEPSCOPE_DATA");
  return (folder != nullptr ? std::filesystem::path(folder) : SourcePath("../shared/data")) / relative;
}

bool DataIsMissing() {
  if (std::filesystem::exists(DataPath())) return false;
  if (std::getenv("STEPSCOPE_REQUIRE_DATA") != nullptr) throw std::runtime_error("no data in " + DataPath().string());
  return true;
}

TemporaryFolder::TemporaryFolder() {
  std::string pattern = std::filesystem::temp_directory_path() / "stepscope-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot make " + pattern);
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TemporaryFolder::Write(std::string_view relative, std::string_view content) const {
  const std::filesystem::path file = path_ / relative;
  std::filesystem::create_directories(file.parent_path());
  WriteFileAtomically(file, content);
  return file;
}

}  // namespace stepscope::test
