#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>
#include "base/core/progress.h"

namespace stepscope::accuracy {

struct Problem {
  std::string question;
  std::string solution;  // Worked, and ending in "#### <answer>".
  double answer = 0;
};

// The number after "####", else the last number in the text, with its sign and decimals.
std::optional<double> ReadAnswer(std::string_view text);

// JSON lines of `question` and `answer`. A folder means its test.jsonl. Throws InputError.
std::vector<Problem> ReadProblems(const std::filesystem::path& path);

// Word problems of two or three steps, all different, and the same on every call. They are easier than GSM8K's.
std::vector<Problem> GenerateProblems(int count);

struct Download {
  std::string url;
  std::string sha256;
};

// GSM8K's test set, from its makers' repository.
Download Gsm8kDownload();
std::filesystem::path Gsm8kCachePath();
// Does nothing where `target` already has the checksum. Throws EnvironmentError, and then writes nothing.
void Fetch(const Download& download, const std::filesystem::path& target, Progress& progress);

}  // namespace stepscope::accuracy
