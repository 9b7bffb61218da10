#include "base/os/process_tree.h"

#include <algorithm>
#include <map>

#include "base/os/kernel_files.h"
#include "base/os/process.h"

namespace stepscope::os {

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

}  // namespace stepscope::os
