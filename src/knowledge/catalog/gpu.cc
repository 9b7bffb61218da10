#include "knowledge/catalog/gpu.h"

#include <cmath>

#include "base/core/text.h"

namespace stepscope::catalog {
namespace {

// Drivers and ECC reserve some memory. The closest variants of one card (80 and 94 GB) differ by more than this.
constexpr double kMemoryTolerance = 0.08;

// A partition (MIG or CPX) has the whole card's name but fewer units, and must not get the card's peak rates.
bool PropertiesAllow(const GpuEntry& entry, const DeviceFacts& device) {
  const double memory_gib = static_cast<double>(device.memory_bytes) / (1 << 30);
  return (entry.sm_count == 0 || device.sm_count == 0 || entry.sm_count == device.sm_count) &&
         (entry.memory_gib == 0 || device.memory_bytes == 0 ||
          std::abs(memory_gib / entry.memory_gib - 1) <= kMemoryTolerance);
}

// Recognises the placeholder names that drivers report for a card that they do not know.
bool IsPlaceholderName(std::string_view name) {
  name = Trim(name);
  return name.empty() || name.ends_with(" Graphics") || name.ends_with("Graphics Device") || name.starts_with("gfx");
}

}  // namespace

const Gpu* RecogniseGpu(const std::vector<GpuEntry>& entries, const DeviceFacts& device) {
  for (const GpuEntry& entry : entries) {
    if (PropertiesAllow(entry, device) && entry.device_name.FoundIn(device.name)) return &entry.gpu;
  }
  if (!IsPlaceholderName(device.name) || device.sm_count == 0) return nullptr;
  const std::string compute = std::to_string(device.compute_major) + "." + std::to_string(device.compute_minor);
  const Gpu* found = nullptr;
  for (const GpuEntry& entry : entries) {
    if (entry.compute != compute || !PropertiesAllow(entry, device)) continue;
    if (entry.from_user) return &entry.gpu;
    if (found != nullptr) return nullptr;
    found = &entry.gpu;
  }
  return found;
}

}  // namespace stepscope::catalog
