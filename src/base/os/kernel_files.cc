#include "base/os/kernel_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/core/numbers.h"
#include "base/core/text.h"

namespace stepscope::os {
namespace {

template <typename Visit>
void ForEachName(const std::string& path, Visit visit) {
  DIR* folder = opendir(path.c_str());
  if (!folder) return;
  while (const dirent* entry = readdir(folder)) visit(std::string_view(entry->d_name));
  closedir(folder);
}

}  // namespace

std::string ReadText(const std::string& path) {
  constexpr std::size_t kMaxBytes = 16 << 20;
  std::string text;
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return text;
  char buffer[4096];
  for (ssize_t count; text.size() < kMaxBytes && (count = read(descriptor, buffer, sizeof buffer)) > 0;) {
    text.append(buffer, count);
  }
  close(descriptor);
  return text;
}

std::string ReadLine(const std::string& path) {
  const std::string text = ReadText(path);
  return ValidUtf8(Trim(std::string_view(text).substr(0, text.find('\n'))));
}

std::optional<double> ReadNumber(const std::string& path) { return LeadingNumber<double>(Trim(ReadText(path))); }

std::optional<double> NumberAfter(std::string_view text, std::string_view key) {
  for (std::size_t at = text.find(key); at != text.npos; at = text.find(key, at + 1)) {
    if (at == 0 || text[at - 1] == '\n') return LeadingNumber<double>(Trim(text.substr(at + key.size(), 40)));
  }
  return std::nullopt;
}

std::vector<std::string> ListFolder(const std::string& path) {
  std::vector<std::string> names;
  ForEachName(path, [&](std::string_view name) {
    if (!name.starts_with('.')) names.emplace_back(name);
  });
  std::sort(names.begin(), names.end());
  return names;
}

std::vector<int> ListIds(const std::string& path) {
  std::vector<int> ids;
  ForEachName(path, [&](std::string_view name) {
    if (const std::optional<int> id = ParseNumber<int>(name)) ids.push_back(*id);
  });
  std::sort(ids.begin(), ids.end());
  return ids;
}

}  // namespace stepscope::os
