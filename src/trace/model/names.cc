#include "trace/model/names.h"

#include <chrono>
#include <utility>

namespace stepscope::model {

NamePool::NamePool()
    : seed_(static_cast<std::uint64_t>(std::chrono::system_clock::now().time_since_epoch().count()) *
            0xD6E8FEB86659FD93) {}

NameId NamePool::Add(std::string_view text, std::uint32_t hash) {
  if (texts_.size() * 2 > slots_.size()) {
    for (const Slot slot : std::exchange(slots_, std::vector<Slot>(slots_.size() * 2))) {
      if (slot.id != NameId::kNone) Insert(slot);
    }
  }
  const auto id = static_cast<NameId>(texts_.size());
  constexpr std::size_t kOverhead = 96;  // The string, its heap block, its view and its slots.
  bytes_ += text.size() + kOverhead;
  texts_.emplace_back(storage_.emplace_back(text));
  Insert({hash, id});
  return id;
}

void NamePool::Insert(Slot slot) {
  const std::size_t mask = slots_.size() - 1;
  std::size_t at = slot.hash & mask;
  while (slots_[at].id != NameId::kNone) at = (at + 1) & mask;
  slots_[at] = slot;
}

}  // namespace stepscope::model
