#include "collect/name_table.h"

#include "snapshot/snapshot.h"

namespace stepscope::collect {

std::uint32_t NameTable::Intern(std::string_view name) {
  if (name.empty()) name = snapshot::kUnnamed;
  if (const auto known = numbers_.find(name); known != numbers_.end()) return known->second;
  const bool full = names_.size() >= kMaxNames || bytes_ + name.size() > kMaxBytes;
  if (full && name != snapshot::kOtherName) return Intern(snapshot::kOtherName);

  const auto number = static_cast<std::uint32_t>(names_.size());
  numbers_.emplace(names_.emplace_back(name), number);
  bytes_ += name.size();
  return number;
}

}  // namespace stepscope::collect
