#include <fmt/core.h>

#include <cstdlib>

#include "base/core/error.h"
#include "base/core/files.h"
#include "base/core/sha256.h"
#include "base/net/http.h"
#include "serving/accuracy/problems.h"

namespace stepscope::accuracy {

std::filesystem::path Gsm8kCachePath() {
  const std::filesystem::path inside = "stepscope/gsm8k/test.jsonl";
  if (const char* cache = std::getenv("XDG_CACHE_HOME"); cache != nullptr && *cache != '\0') return cache / inside;
  const char* home = std::getenv("HOME");
  return std::filesystem::path(home == nullptr ? "." : home) / ".cache" / inside;
}

void DownloadGsm8k(const std::string& mirror, Progress& progress) {
  constexpr const char* kUrl =
      "https://raw.githubusercontent.com/openai/grade-school-math/master/grade_school_math/data/test.jsonl";
  constexpr std::string_view kSha256 = "3730d312f6e3440559ace48831e51066acaca737f6eabec99bccb9e4b3c39d14";
  const std::filesystem::path target = Gsm8kCachePath();
  std::error_code ignored;
  if (std::filesystem::exists(target, ignored) && Sha256Hex(ReadFile(target)) == kSha256) return;
  const net::Response response =
      net::Send({.url = mirror.empty() ? kUrl : mirror, .timeout = std::chrono::minutes(2), .cancelled = [&] {
                   return progress.cancelled();
                 }});
  progress.ThrowIfCancelled();
  constexpr std::string_view kRemedy =
      "Download the file yourself and give it with --data-path, or leave out --download.";
  if (!response.ok())
    throw EnvironmentError(fmt::format("cannot download GSM8K: {}. {}", response.Describe(), kRemedy));
  if (const std::string actual = Sha256Hex(response.body); actual != kSha256) {
    throw EnvironmentError(
        fmt::format("the download is not GSM8K: its SHA-256 checksum is {}, not {}. {}", actual, kSha256, kRemedy));
  }
  std::filesystem::create_directories(target.parent_path(), ignored);
  WriteFileAtomically(target, response.body);
}

}  // namespace stepscope::accuracy
