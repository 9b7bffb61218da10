#pragma once

#include <cstdint>
#include <cstring>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace stepscope::model {

// kNone is the empty string. Ids count from 0 in order of first use, so they can index a vector.
enum class NameId : std::uint32_t { kNone = 0 };
inline std::size_t Index(NameId id) { return static_cast<std::size_t>(id); }

// Stores each distinct string once. Its views stay valid for as long as the pool lives, even after a move. The table
// uses open addressing because it is searched once for each event.
class NamePool {
 public:
  NamePool();
  NamePool(NamePool&&) noexcept = default;
  NamePool& operator=(NamePool&&) = default;

  NameId Intern(std::string_view text) {
    if (text.empty()) return NameId::kNone;
    const std::uint32_t hash = Hash(text);
    const std::size_t mask = slots_.size() - 1;
    for (std::size_t at = hash & mask; slots_[at].id != NameId::kNone; at = (at + 1) & mask) {
      if (slots_[at].hash == hash && texts_[Index(slots_[at].id)] == text) return slots_[at].id;
    }
    return Add(text, hash);
  }

  std::string_view operator[](NameId id) const { return texts_[Index(id)]; }
  const std::vector<std::string_view>& all() const { return texts_; }
  std::size_t size() const { return texts_.size(); }
  std::size_t bytes() const { return bytes_; }

 private:
  struct Slot {
    std::uint32_t hash = 0;
    NameId id = NameId::kNone;
  };

  // Hashes sixteen bytes with each multiplication.
  std::uint32_t Hash(std::string_view text) const {
    const auto load = [&](std::size_t at) {
      std::uint64_t word = 0;
      std::memcpy(&word, text.data() + at, sizeof word);
      return word;
    };
    const auto fold = [](std::uint64_t a, std::uint64_t b) {
      const auto product = static_cast<__uint128_t>(a) * b;
      return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64);
    };
    constexpr std::uint64_t kOdd = 0x9E3779B97F4A7C15;
    const std::size_t size = text.size();
    std::uint64_t state = (seed_ + size) * kOdd;
    std::uint64_t first = 0;
    std::uint64_t second = 0;
    if (size < 8) {
      for (const char c : text) first = first << 8 | static_cast<unsigned char>(c);
    } else {
      for (std::size_t at = 0; at + 16 < size; at += 16) state = fold(load(at) ^ seed_, load(at + 8) ^ state);
      first = load(size < 16 ? 0 : size - 16);
      second = load(size - 8);
    }
    return static_cast<std::uint32_t>(fold(fold(first ^ seed_, second ^ state), kOdd));
  }

  [[gnu::noinline]] NameId Add(std::string_view text, std::uint32_t hash);
  void Insert(Slot slot);

  std::uint64_t seed_;  // It differs between runs, so that no file can be crafted with colliding names.
  std::vector<Slot> slots_ = std::vector<Slot>(64);
  std::vector<std::string_view> texts_ = std::vector<std::string_view>(1);
  std::deque<std::string> storage_;
  std::size_t bytes_ = 0;
};

// Caches one value for each name, computed on first use.
template <typename T>
class PerName {
 public:
  template <typename Compute>
  const T& Get(NameId id, Compute compute) {
    if (Index(id) >= slots_.size()) slots_.resize(Index(id) + 1);
    if (slots_[Index(id)] == nullptr) slots_[Index(id)] = &values_.emplace_back(compute());
    return *slots_[Index(id)];
  }

 private:
  std::vector<const T*> slots_;
  std::deque<T> values_;
};

}  // namespace stepscope::model
