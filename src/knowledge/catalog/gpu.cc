#include "knowledge/catalog/gpu.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <set>

#include "base/core/error.h"
#include "base/core/text.h"

namespace stepscope::catalog {
namespace {

// Drivers and ECC reserve some memory. The closest variants of one card (80 and 94 GB) differ by more than this.
constexpr double kMemoryTolerance = 0.08;

bool MemoryAllows(const GpuEntry& entry, const DeviceFacts& device) {
  const double memory_gib = static_cast<double>(device.memory_bytes) / (1 << 30);
  return entry.memory_gib == 0 || device.memory_bytes == 0 ||
         std::abs(memory_gib / entry.memory_gib - 1) <= kMemoryTolerance;
}

// A partition (MIG or CPX) has the whole card's name but fewer units, and must not get the card's peak rates.
bool PropertiesAllow(const GpuEntry& entry, const DeviceFacts& device) {
  return (entry.sm_count == 0 || device.sm_count == 0 || entry.sm_count == device.sm_count) &&
         MemoryAllows(entry, device);
}

// Some profilers record a wrong number of units. The device is still the whole card if it has all of the card's memory,
// or more units than a partition can have.
bool IsWholeCard(const GpuEntry& entry, const DeviceFacts& device) {
  constexpr double kLargestPartition = 0.6;
  if (Contains(device.name, "MIG") || !MemoryAllows(entry, device)) return false;
  // AMD's compute partitions can each see all of the memory.
  const bool has_all_memory = entry.memory_gib > 0 && device.memory_bytes > 0 && Contains(entry.gpu.name, "NVIDIA");
  return has_all_memory || Contains(device.name, "GeForce") || device.sm_count > kLargestPartition * entry.sm_count;
}

// Recognises the placeholder names that drivers report for a card that they do not know.
bool IsPlaceholderName(std::string_view name) {
  name = Trim(name);
  return name.empty() || name.ends_with(" Graphics") || name.ends_with("Graphics Device") || name.starts_with("gfx");
}

// Returns the words that tell one GPU from another, in lower case.
std::set<std::string> ModelWords(const std::string& name) {
  const std::string spaced = Replaced(Replaced(Lower(name), "-", " "), "_", " ");
  std::set<std::string> words;
  for (const std::string_view word : Split(spaced, ' ')) words.emplace(word);
  for (const char* common : {"", "nvidia", "geforce", "amd", "instinct"}) words.erase(common);
  return words;
}

// Lists the GPUs whose model number begins most like one of the words.
std::string NearestGpuNames(const std::vector<GpuEntry>& entries, const std::set<std::string>& typed) {
  std::map<std::ptrdiff_t, std::set<std::string>> by_shared;
  for (const GpuEntry& entry : entries) {
    std::ptrdiff_t shared = 0;
    for (const std::string& word : ModelWords(entry.gpu.name)) {
      if (word.find_first_of("0123456789") == word.npos) continue;
      for (const std::string& other : typed)
        shared = std::max(shared, std::ranges::mismatch(word, other).in1 - word.begin());
    }
    by_shared[shared].insert(entry.gpu.name);
  }
  const std::set<std::string>& nearest = by_shared.rbegin()->second;
  return Join({nearest.begin(), nearest.end()}, ", ");
}

}  // namespace

const Gpu& GpuNamed(const std::vector<GpuEntry>& entries, const std::string& name) {
  const std::set<std::string> typed = ModelWords(name);
  std::vector<const Gpu*> fits;
  for (const GpuEntry& entry : entries) {
    const std::set<std::string> words = ModelWords(entry.gpu.name);
    if (words == typed) return entry.gpu;
    if (!typed.empty() && std::ranges::includes(words, typed)) fits.push_back(&entry.gpu);
  }
  if (const Gpu* driven = RecogniseGpu(entries, {name}); fits.empty() && driven != nullptr) return *driven;
  const auto differs = [&](const Gpu* gpu) { return gpu->memory_tb_per_s != fits[0]->memory_tb_per_s; };
  // The fastest of them gives the lowest floor.
  if (!fits.empty() && std::ranges::none_of(fits, differs)) return *std::ranges::max(fits, {}, &Gpu::tflops);
  throw InputError(fmt::format("--gpu {} {}. Give one of these, or add yours with --catalog: {}.", Printable(name),
                               fits.empty() ? "is not in the catalogue" : "could be several GPUs",
                               NearestGpuNames(entries, typed)));
}

const Gpu* RecogniseGpu(const std::vector<GpuEntry>& entries, const DeviceFacts& device) {
  for (const GpuEntry& entry : entries) {
    if (PropertiesAllow(entry, device) && entry.device_name.FoundIn(device.name)) return &entry.gpu;
  }
  for (const GpuEntry& entry : entries) {
    if (IsWholeCard(entry, device) && entry.device_name.FoundIn(device.name)) return &entry.gpu;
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

double ParseBandwidth(const std::string& text) {
  constexpr double kLowest = 0.01, kHighest = 200;
  const std::string lower = Lower(Trim(text));
  const std::size_t digits = std::min(lower.find_first_not_of("0123456789."), lower.size());
  const std::string_view unit = Trim(std::string_view(lower).substr(digits));
  const double per_tb = unit == "tb/s" || unit == "tb" ? 1 : unit.empty() || unit == "gb/s" || unit == "gb" ? 1000 : 0;
  char* end = nullptr;
  const double number = std::strtod(lower.c_str(), &end);
  if (per_tb > 0 && end == lower.c_str() + digits && number >= kLowest * per_tb && number <= kHighest * per_tb)
    return number / per_tb;
  throw InputError(fmt::format("--bandwidth {} is not a rate from 10GB/s to 200TB/s. Give it as in 360GB/s or 4.8TB/s.",
                               Printable(text)));
}

}  // namespace stepscope::catalog
