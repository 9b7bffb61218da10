#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace stepscope::test {

// A file of the checkout.
std::filesystem::path SourcePath(std::string_view relative);
// A program built beside the tests.
std::filesystem::path ProgramPath(std::string_view name = "stepscope");
// A public trace or log: in $STEPSCOPE_DATA, else in ../shared/data.
std::filesystem::path DataPath(std::string_view relative = {});

// Throws where $STEPSCOPE_REQUIRE_DATA is set, as CI sets it wherever the data is: a wrong path must not pass as a
// skip.
bool DataIsMissing();

#define SKIP_WITHOUT_DATA()             \
  if (stepscope::test::DataIsMissing()) \
  GTEST_SKIP() << "needs the public data in " << stepscope::test::DataPath() << "; set STEPSCOPE_DATA"

// A fresh folder, removed with all that is in it.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }
  // Makes the folders on the way, and returns the file's path.
  std::string Write(std::string_view relative, std::string_view content) const;

 private:
  std::filesystem::path path_;
};

}  // namespace stepscope::test
