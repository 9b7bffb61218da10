#include "trace/model/trace.h"

#include <algorithm>

#include "base/core/numbers.h"
#include "base/core/text.h"

namespace stepscope::model {

const Device* Trace::device() const {
  const std::vector<Device>& devices = metadata.devices;
  if (devices.empty()) return nullptr;
  for (const Device& device : devices) {
    if (!streams.empty() && device.id == streams.front().device) return &device;
  }
  // ROCm numbers its devices differently in events and in properties. If all devices are identical, any of them will
  // do.
  const auto identical = [&](const Device& device) {
    return device.name == devices.front().name && device.sm_count == devices.front().sm_count;
  };
  return std::all_of(devices.begin(), devices.end(), identical) ? &devices.front() : nullptr;
}

std::vector<int> Trace::RanksOf(const Collective& collective) const {
  const std::string_view list = (*this)[collective.ranks];
  std::vector<int> ranks;
  if (list.size() < 3) return ranks;
  for (const std::string_view word : Split(list.substr(1, list.size() - 2), ',')) {
    const std::optional<int> rank = LeadingNumber<int>(Trim(word));
    if (!rank) return {};
    ranks.push_back(*rank);
  }
  return ranks;
}

bool Trace::has_stacks() const {
  return std::any_of(threads.begin(), threads.end(), [](const Thread& thread) { return !thread.frames.empty(); });
}

}  // namespace stepscope::model
