#include "base/os/process_tree.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "base/core/text.h"
#include "base/os/kernel_files.h"

namespace stepscope::os {

std::optional<ProcessStat> ReadProcessStat(const std::string& root, int pid) {
  const std::string text = ReadText(fmt::format("{}/proc/{}/stat", root, pid));
  const std::size_t name_end = text.rfind(") ");  // The name may hold spaces and brackets.
  if (name_end == text.npos) return std::nullopt;
  const std::vector<std::string_view> fields = Split(std::string_view(text).substr(name_end + 2), ' ');
  if (fields.size() < 22) return std::nullopt;
  const auto field = [&](int number) { return LeadingNumber(fields[number - 3]).value_or(0); };  // As proc(5) counts.
  return ProcessStat{.parent = static_cast<int>(field(4)),
                     .zombie = fields[0] == "Z",
                     .minor_faults = field(10),
                     .major_faults = field(12),
                     .user_ticks = field(14),
                     .system_ticks = field(15),
                     .start_ticks = field(22),
                     .threads = field(20),
                     .virtual_bytes = field(23),
                     .resident_pages = field(24)};
}

const std::set<int>& ProcessTree::Refresh() {
  std::vector<int> present = ListIds(root_ + "/proc");
  std::map<int, int> parent_of;
  for (const int pid : present) {
    if (std::binary_search(seen_.begin(), seen_.end(), pid)) continue;
    if (const auto stat = ReadProcessStat(root_, pid)) parent_of[pid] = stat->parent;
  }
  // Pids wrap around, so a child can come before its parent.
  const auto adopt = [&](const auto& entry) {
    const bool member = members_.contains(entry.second);
    if (member) members_.insert(entry.first);
    return member;
  };
  while (std::erase_if(parent_of, adopt) > 0) continue;
  std::erase_if(members_, [&](int pid) { return !std::binary_search(present.begin(), present.end(), pid); });
  seen_ = std::move(present);
  return members_;
}

bool ProcessTree::ListensOn(int port) const {
  constexpr std::size_t kAddress = 1, kState = 3, kInode = 9;
  std::set<std::string> sockets;
  for (const char* table : {"/proc/net/tcp", "/proc/net/tcp6"}) {
    const std::string text = ReadText(root_ + table);
    for (const std::string_view line : Split(text, '\n')) {
      std::vector<std::string_view> fields = Split(line, ' ');
      std::erase(fields, "");
      if (fields.size() > kInode && fields[kState] == "0A" &&
          fields[kAddress].ends_with(fmt::format(":{:04X}", port))) {
        sockets.insert(fmt::format("socket:[{}]", fields[kInode]));
      }
    }
  }
  for (const int pid : members_) {
    const std::string folder = fmt::format("{}/proc/{}/fd/", root_, pid);
    for (const std::string& name : ListFolder(folder)) {
      std::error_code gone;
      if (sockets.contains(std::filesystem::read_symlink(folder + name, gone))) return true;
    }
  }
  return false;
}

}  // namespace stepscope::os
