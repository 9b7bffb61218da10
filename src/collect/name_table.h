#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>

namespace stepscope::collect {

// Numbers names from 0 in order of first appearance. Once it is full, every new name is snapshot::kOtherName.
class NameTable {
 public:
  static constexpr std::size_t kMaxNames = 4096;
  static constexpr std::size_t kMaxBytes = std::size_t{2} << 20;

  std::uint32_t Intern(std::string_view name);

  // The same for a vendor's string, which may be null. The vendor passes one address for each kernel, and comparing
  // is far quicker than hashing. The address alone would not do: it is reused once a module is unloaded.
  std::uint32_t InternVendorString(const char* name) {
    if (name == nullptr) name = "";
    Recent& recent = recent_[reinterpret_cast<std::uintptr_t>(name) * 0x9e3779b97f4a7c15U >> (64 - kRecentBits)];
    if (recent.name != nullptr && std::strcmp(recent.name, name) == 0) return recent.number;
    const std::uint32_t number = Intern(name);
    recent = {names_[number].c_str(), number};
    return number;
  }

  const std::deque<std::string>& names() const { return names_; }

 private:
  static constexpr int kRecentBits = 12;
  struct Recent {
    const char* name = nullptr;  // Our copy.
    std::uint32_t number = 0;
  };

  std::deque<std::string> names_;  // A deque, so that the pointers below stay valid.
  std::unordered_map<std::string_view, std::uint32_t> numbers_;
  std::array<Recent, std::size_t{1} << kRecentBits> recent_;
  std::size_t bytes_ = 0;
};

}  // namespace stepscope::collect
