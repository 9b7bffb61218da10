#include "base/os/process.h"

#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "base/core/numbers.h"
#include "base/core/text.h"
#include "base/os/kernel_files.h"

namespace stepscope::os {

std::vector<char*> Pointers(const std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  for (std::size_t i = 0; i < texts.size(); ++i) pointers[i] = const_cast<char*>(texts[i].c_str());
  return pointers;
}

int Execute(const Command& command) {
  for (const auto& [name, value] : command.environment) {
    value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
  }
  const std::vector<char*> argv = Pointers(command.words);
  execvp(argv[0], argv.data());
  return errno;
}

std::string DescribeExit(int wait_status) {
  if (!WIFSIGNALED(wait_status)) return fmt::format("exited with status {}", WEXITSTATUS(wait_status));
  const char* name = sigabbrev_np(WTERMSIG(wait_status));
  return fmt::format("was killed by signal {}{}", WTERMSIG(wait_status), name ? fmt::format(" (SIG{})", name) : "");
}

double ProcessStat::cpu_seconds() const {
  return (user_ticks + system_ticks) / static_cast<double>(sysconf(_SC_CLK_TCK));
}

double ProcessStat::start_seconds() const { return start_ticks / static_cast<double>(sysconf(_SC_CLK_TCK)); }

std::optional<ProcessStat> ReadProcessStat(const std::string& root, int pid) {
  const std::string text = ReadText(fmt::format("{}/proc/{}/stat", root, pid));
  const std::size_t name_end = text.rfind(") ");  // The name may hold spaces and brackets.
  if (name_end == text.npos) return std::nullopt;
  const std::vector<std::string_view> fields = Split(std::string_view(text).substr(name_end + 2), ' ');
  if (fields.size() < 22) return std::nullopt;
  // The fields are numbered as in proc(5).
  const auto field = [&](int number) { return LeadingNumber<double>(fields[number - 3]).value_or(0); };
  return ProcessStat{.parent = static_cast<int>(field(4)),
                     .state = fields[0].empty() ? '?' : fields[0][0],
                     .minor_faults = field(10),
                     .major_faults = field(12),
                     .user_ticks = field(14),
                     .system_ticks = field(15),
                     .threads = field(20),
                     .virtual_bytes = field(23),
                     .resident_pages = field(24),
                     .start_ticks = field(22)};
}

std::vector<std::string> ReadCommandLine(const std::string& root, int pid) {
  const std::string text = ReadText(fmt::format("{}/proc/{}/cmdline", root, pid));
  if (text.empty()) return {};
  const std::vector<std::string_view> words = Split(text, '\0');
  return {words.begin(), words.end() - (text.ends_with('\0') ? 1 : 0)};
}

}  // namespace stepscope::os
