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
  std::string solution;  // The worked solution, which ends in "#### <answer>".
  double answer = 0;
};

// Returns the number after "####", or else the last number in the text, with its sign and decimals.
std::optional<double> ReadAnswer(std::string_view text);

// Reads rows of `question` and `answer`. For a folder, it reads its test.jsonl. Throws InputError.
std::vector<Problem> ReadProblems(const std::filesystem::path& path);

// Generates distinct word problems of two or three steps, the same on every call. They are easier than GSM8K's.
std::vector<Problem> GenerateProblems(int count);

std::filesystem::path Gsm8kCachePath();

// Downloads GSM8K's test set to Gsm8kCachePath(), unless it is already there with the right checksum. If `mirror` is
// empty, it comes from its authors' repository. On failure this throws EnvironmentError and writes nothing.
void DownloadGsm8k(const std::string& mirror, Progress& progress);

}  // namespace stepscope::accuracy
