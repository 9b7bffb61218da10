#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace stepscope::collect {

// Numbers names from 0 in order of first appearance. Once it is full, every new name is snapshot::kOtherName.
class NameTable {
 public:
  static constexpr std::size_t kMaxNames = 4096;
  static constexpr std::size_t kMaxBytes = std::size_t{2} << 20;

  std::uint32_t Intern(std::string_view name);

  const std::deque<std::string>& names() const { return names_; }

 private:
  std::deque<std::string> names_;  // A deque, so that the views below stay valid.
  std::unordered_map<std::string_view, std::uint32_t> numbers_;
  std::size_t bytes_ = 0;
};

// A name table for the strings that CUPTI or ROCm passes us, which it looks up by address. The vendor passes the same
// address for each launch of a kernel, and hashing a long name would cost more than everything else that we do for a
// record. An address can be reused once a module is unloaded, so its text is compared again in each delivery.
class VendorNames {
 public:
  void BeginDelivery() { ++delivery_; }

  // `name` may be null.
  std::uint32_t Intern(const char* name) {
    if (name == nullptr) name = "";
    std::size_t at = reinterpret_cast<std::uintptr_t>(name) * 0x9e3779b97f4a7c15U >> (64 - kSlotBits);
    while (slots_[at].address != name && slots_[at].address != nullptr) at = (at + 1) % kSlots;
    Slot& slot = slots_[at];
    return slot.address == name && slot.checked_in == delivery_ ? slot.number : Lookup(slot, name);
  }

  const std::deque<std::string>& names() const { return table_.names(); }

 private:
  static constexpr int kSlotBits = 13;
  static constexpr std::size_t kSlots = std::size_t{1} << kSlotBits;
  struct Slot {
    const char* address = nullptr;
    const char* copy = nullptr;  // The name as table_ holds it.
    std::uint32_t number = 0;
    std::uint32_t checked_in = 0;
  };

  std::uint32_t Lookup(Slot& slot, const char* name);

  NameTable table_;
  std::vector<Slot> slots_{kSlots};
  std::size_t used_slots_ = 0;
  std::uint32_t delivery_ = 0;
};

}  // namespace stepscope::collect
