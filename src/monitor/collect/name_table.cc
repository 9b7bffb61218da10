#include "monitor/collect/name_table.h"

#include <cstring>

#include "monitor/snapshot/snapshot.h"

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

std::uint32_t VendorNames::Lookup(Slot& slot, const char* name) {
  if (slot.address == nullptr && ++used_slots_ > kSlots * 3 / 4) {
    slots_.assign(kSlots, {});
    used_slots_ = 0;
    return table_.Intern(name);
  }
  if (slot.address == nullptr || std::strcmp(slot.copy, name) != 0) {
    const std::uint32_t number = table_.Intern(name);
    slot = {.address = name, .copy = names()[number].c_str(), .number = number};
  }
  slot.checked_in = delivery_;
  return slot.number;
}

}  // namespace stepscope::collect
