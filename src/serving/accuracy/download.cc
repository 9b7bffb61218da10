#include <fmt/core.h>

#include <cstdlib>
#include "base/core/error.h"
#include "base/core/files.h"
#include "base/net/http.h"
#include "serving/accuracy/problems.h"
#include "serving/accuracy/sha256.h"

namespace stepscope::accuracy {

Download Gsm8kDownload() {
  return {"https://raw.githubusercontent.com/openai/grade-school-math/master/grade_school_math/data/test.jsonl",
          "3730d312f6e3440559ace48831e51066acaca737f6eabec99bccb9e4b3c39d14"};
}

std::filesystem::path Gsm8kCachePath() {
  const std::filesystem::path inside = "stepscope/gsm8k/test.jsonl";
  if (const char* cache = std::getenv("XDG_CACHE_HOME"); cache != nullptr && *cache != '\0') return cache / inside;
  const char* home = std::getenv("HOME");
  return std::filesystem::path(home == nullptr ? "." : home) / ".cache" / inside;
}

void Fetch(const Download& download, const std::filesystem::path& target, Progress& progress) {
  std::error_code ignored;
  if (std::filesystem::exists(target, ignored) && Sha256(ReadFile(target)) == download.sha256) return;
  const net::Response response = net::Send(
      {.url = download.url, .timeout = std::chrono::minutes(2), .cancelled = [&] { return progress.cancelled(); }});
  progress.ThrowIfCancelled();
  constexpr std::string_view kRemedy =
      "Get the file another way and name it with --data-path, or leave out --download.";
  if (!response.ok())
    throw EnvironmentError(fmt::format("cannot download GSM8K: {}. {}", response.Describe(), kRemedy));
  if (const std::string actual = Sha256(response.body); actual != download.sha256) {
    throw EnvironmentError(fmt::format("the download is not GSM8K: its SHA-256 checksum is {}, not {}. {}", actual,
                                       download.sha256, kRemedy));
  }
  std::filesystem::create_directories(target.parent_path(), ignored);
  WriteFileAtomically(target, response.body);
}

}  // namespace stepscope::accuracy
