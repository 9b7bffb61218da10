#include "diagnosis/findings/finding.h"

namespace stepscope::findings {

std::string_view AlarmCode(const Finding& finding) {
  if (finding.kind == Kind::kCrash) return "engine_error";
  if (finding.kind != Kind::kKvCapacity) return EnumName(finding.kind);
  return finding.subject == kPreemptionSubject ? "kv_cache_preemption" : "kv_cache_full";
}

std::optional<Kind> KindOfAlarm(std::string_view code) {
  if (code == "engine_error") return Kind::kCrash;
  if (code == "kv_cache_preemption" || code == "kv_cache_full") return Kind::kKvCapacity;
  return ParseEnum<Kind>(code);
}

}  // namespace stepscope::findings
