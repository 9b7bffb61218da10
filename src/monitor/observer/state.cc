#include "monitor/observer/state.h"

namespace stepscope::observer {

void State::AddReport(const std::string& source, metrics::Origin origin, const sensors::Report& report, Nanos now) {
  constexpr std::size_t kMaxResources = 512;
  sources[source] = {report.missing.empty()   ? SourceState::kOk
                     : report.samples.empty() ? SourceState::kMissing
                                              : SourceState::kPartial,
                     report.missing};
  store.Update(origin, report.samples, now);
  if (store.refused(origin) > 0)
    sources[source] = {SourceState::kPartial, "there are too many series, so some are left out"};
  for (const sensors::Fault& fault : report.faults) console.RecordDeviceFault(fault.message, fault.advice, now);
  for (const sensors::Resource& resource : report.resources) {
    SeenResource& seen = resources[{resource.kind, resource.tags}];
    seen = {resource, seen.first_ns != 0 ? seen.first_ns : now, now};
  }
  const Nanos expiry = resources.size() > kMaxResources ? 30 * kSecond : metrics::Store::kExpiry;
  std::erase_if(resources, [&](const auto& entry) { return now - entry.second.last_ns > expiry; });
}

}  // namespace stepscope::observer
