// The part of NVML's interface that we use, declared here so that building needs no CUDA toolkit.
// tests/monitor/nvml_layout.cc checks it against NVIDIA's header.
#pragma once

#include <cstdint>

namespace stepscope::sensors::nvml {

using Device = void*;
using EventSet = void*;

enum Result : int {
  kSuccess = 0,
  kNotSupported = 3,
  kNoPermission = 4,
  kInsufficientSize = 7,
  kDriverNotLoaded = 9,
  kTimeout = 10,
  kFunctionNotFound = 13,
  kGpuIsLost = 15,
  kResetRequired = 16,
  kVersionMismatch = 18,
  kUnknown = 999,
};

struct Utilization {
  std::uint32_t gpu, memory;
};
struct Memory {
  std::uint64_t total, free, used;
};
struct Memory2 {
  std::uint32_t version = 0x02000028;
  std::uint64_t total, reserved, free, used;
};
struct Temperature {
  std::uint32_t version = 0x0100000C;
  std::uint32_t sensor = 0;
  std::int32_t celsius;
};
struct PciInfo {
  char legacy_bus_id[16];
  std::uint32_t domain, bus, device, device_id, subsystem_id;
  char bus_id[32];
};
struct FieldValue {
  std::uint32_t field, scope;
  std::int64_t timestamp, latency;
  std::uint32_t type;
  Result result;
  union {
    double real;
    std::uint32_t u32;
    std::uint64_t u64;
  } value;
};
struct ProcessInfo {
  std::uint32_t pid;
  std::uint64_t used_bytes;
  std::uint32_t gpu_instance, compute_instance;
};
struct Event {
  Device device;
  std::uint64_t type, data;
  std::uint32_t gpu_instance, compute_instance;
};

inline constexpr std::uint32_t kValueDouble = 0, kValueU32 = 1, kValueUlong = 2, kValueU64 = 3;
inline constexpr std::uint32_t kClockSm = 1, kClockMemory = 2;
inline constexpr std::uint32_t kFieldMemoryTemperature = 82, kFieldNvlinkSpeed = 90;
inline constexpr std::uint32_t kFieldNvlinkDataTx = 138, kFieldNvlinkDataRx = 139;
inline constexpr std::uint32_t kFieldNvlinkRawTx = 140, kFieldNvlinkRawRx = 141;
// From Blackwell on, each link has these in place of the older speed and error counters.
inline constexpr std::uint32_t kFieldLinkSpeed = 164;
inline constexpr std::uint32_t kFieldLinkMalformedPackets = 206, kFieldLinkBufferOverruns = 207;
inline constexpr std::uint32_t kFieldLinkReceiveErrors = 208, kFieldLinkRemoteErrors = 209;
inline constexpr std::uint32_t kFieldLinkIntegrityErrors = 211, kFieldLinkTransmitDiscards = 212;
inline constexpr std::uint32_t kFieldLinkFailedRecoveries = 214, kFieldLinkRecoveries = 215;
inline constexpr std::uint32_t kFieldLinkEffectiveErrors = 219, kFieldLinkSymbolErrors = 221;
inline constexpr std::uint32_t kAllLinks = UINT32_MAX, kMaxLinks = 36;
inline constexpr std::uint64_t kXidEvent = 0x8;

// These bits say why the clocks are throttled.
inline constexpr std::uint64_t kPowerCap = 0x4, kHardwareSlowdown = 0x8, kSoftwareThermal = 0x20;
inline constexpr std::uint64_t kHardwareThermal = 0x40, kPowerBrake = 0x80;

}  // namespace stepscope::sensors::nvml
