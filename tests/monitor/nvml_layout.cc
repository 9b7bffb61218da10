// Holds our NVML declarations against NVIDIA's header. .ci/checks/50-monitoring compiles it.
#include <nvml.h>

#include <cstddef>

#include "monitor/sensors/nvml_api.h"

namespace stepscope::sensors::nvml {

#define SAME_SIZE(ours, theirs) static_assert(sizeof(ours) == sizeof(theirs))
#define SAME_FIELD(ours, our_field, theirs, their_field)                      \
  static_assert(offsetof(ours, our_field) == offsetof(theirs, their_field) && \
                sizeof(ours::our_field) == sizeof(theirs::their_field))
#define SAME_VALUE(ours, theirs) static_assert(static_cast<long long>(ours) == static_cast<long long>(theirs))

SAME_SIZE(Utilization, nvmlUtilization_t);
SAME_FIELD(Utilization, memory, nvmlUtilization_t, memory);
SAME_SIZE(Memory, nvmlMemory_t);
SAME_FIELD(Memory, used, nvmlMemory_t, used);
SAME_SIZE(Memory2, nvmlMemory_v2_t);
SAME_FIELD(Memory2, reserved, nvmlMemory_v2_t, reserved);
SAME_FIELD(Memory2, used, nvmlMemory_v2_t, used);
SAME_VALUE(Memory2{}.version, nvmlMemory_v2);
SAME_FIELD(Temperature, celsius, nvmlTemperature_t, temperature);
SAME_VALUE(Temperature{}.version, nvmlTemperature_v1);
SAME_SIZE(PciInfo, nvmlPciInfo_t);
SAME_FIELD(PciInfo, domain, nvmlPciInfo_t, domain);
SAME_FIELD(PciInfo, device, nvmlPciInfo_t, device);
SAME_SIZE(FieldValue, nvmlFieldValue_t);
SAME_FIELD(FieldValue, type, nvmlFieldValue_t, valueType);
SAME_FIELD(FieldValue, result, nvmlFieldValue_t, nvmlReturn);
SAME_FIELD(FieldValue, value, nvmlFieldValue_t, value);
SAME_SIZE(ProcessInfo, nvmlProcessInfo_t);
SAME_FIELD(ProcessInfo, used_bytes, nvmlProcessInfo_t, usedGpuMemory);
SAME_SIZE(Event, nvmlEventData_t);
SAME_FIELD(Event, data, nvmlEventData_t, eventData);

SAME_VALUE(kInsufficientSize, NVML_ERROR_INSUFFICIENT_SIZE);
SAME_VALUE(kDriverNotLoaded, NVML_ERROR_DRIVER_NOT_LOADED);
SAME_VALUE(kGpuIsLost, NVML_ERROR_GPU_IS_LOST);
SAME_VALUE(kResetRequired, NVML_ERROR_RESET_REQUIRED);
SAME_VALUE(kVersionMismatch, NVML_ERROR_LIB_RM_VERSION_MISMATCH);
SAME_VALUE(kValueU32, NVML_VALUE_TYPE_UNSIGNED_INT);
SAME_VALUE(kValueU64, NVML_VALUE_TYPE_UNSIGNED_LONG_LONG);
SAME_VALUE(kClockSm, NVML_CLOCK_SM);
SAME_VALUE(kClockMemory, NVML_CLOCK_MEM);
SAME_VALUE(kFieldMemoryTemperature, NVML_FI_DEV_MEMORY_TEMP);
SAME_VALUE(kFieldNvlinkSpeed, NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON);
SAME_VALUE(kFieldNvlinkDataTx, NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX);
SAME_VALUE(kFieldNvlinkDataRx, NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX);
SAME_VALUE(kFieldNvlinkRawTx, NVML_FI_DEV_NVLINK_THROUGHPUT_RAW_TX);
SAME_VALUE(kFieldNvlinkRawRx, NVML_FI_DEV_NVLINK_THROUGHPUT_RAW_RX);
SAME_VALUE(kFieldLinkSpeed, NVML_FI_DEV_NVLINK_GET_SPEED);
SAME_VALUE(kFieldLinkRecoveries, NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS);
SAME_VALUE(kFieldLinkFailedRecoveries, NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS);
SAME_VALUE(kFieldLinkReceiveErrors, NVML_FI_DEV_NVLINK_COUNT_RCV_ERRORS);
SAME_VALUE(kFieldLinkRemoteErrors, NVML_FI_DEV_NVLINK_COUNT_RCV_REMOTE_ERRORS);
SAME_VALUE(kFieldLinkMalformedPackets, NVML_FI_DEV_NVLINK_COUNT_MALFORMED_PACKET_ERRORS);
SAME_VALUE(kFieldLinkBufferOverruns, NVML_FI_DEV_NVLINK_COUNT_BUFFER_OVERRUN_ERRORS);
SAME_VALUE(kFieldLinkIntegrityErrors, NVML_FI_DEV_NVLINK_COUNT_LOCAL_LINK_INTEGRITY_ERRORS);
SAME_VALUE(kFieldLinkTransmitDiscards, NVML_FI_DEV_NVLINK_COUNT_XMIT_DISCARDS);
SAME_VALUE(kFieldLinkEffectiveErrors, NVML_FI_DEV_NVLINK_COUNT_EFFECTIVE_ERRORS);
SAME_VALUE(kFieldLinkSymbolErrors, NVML_FI_DEV_NVLINK_COUNT_SYMBOL_ERRORS);
SAME_VALUE(kXidEvent, nvmlEventTypeXidCriticalError);
SAME_VALUE(kPowerCap, nvmlClocksEventReasonSwPowerCap);
SAME_VALUE(kHardwareSlowdown, nvmlClocksThrottleReasonHwSlowdown);
SAME_VALUE(kSoftwareThermal, nvmlClocksEventReasonSwThermalSlowdown);
SAME_VALUE(kHardwareThermal, nvmlClocksThrottleReasonHwThermalSlowdown);
SAME_VALUE(kPowerBrake, nvmlClocksThrottleReasonHwPowerBrakeSlowdown);
SAME_VALUE(2, NVML_DEVICE_ARCH_KEPLER);
SAME_VALUE(10, NVML_DEVICE_ARCH_BLACKWELL);

}  // namespace stepscope::sensors::nvml
