#include "trace/kineto/raw_event.h"

#include "base/core/text.h"
#include "trace/kineto/tokens.h"

namespace stepscope::kineto {

EventKind KindOfCategory(std::string_view token) {
  const std::string cat = Lower(Unquoted(token));  // Older versions wrote "Kernel" and "Runtime".
  if (Equals(cat, "python_function")) return EventKind::kFrame;
  if (Equals(cat, "cpu_op") || Equals(cat, "operator")) return EventKind::kOperator;
  if (Equals(cat, "user_annotation")) return EventKind::kAnnotation;
  if (Equals(cat, "cuda_runtime") || Equals(cat, "cuda_driver") || Equals(cat, "runtime")) return EventKind::kCall;
  if (Equals(cat, "xpu_runtime") || Equals(cat, "xpu_driver") || Equals(cat, "enqueue")) return EventKind::kCall;
  if (Equals(cat, "kernel")) return EventKind::kKernel;
  if (Equals(cat, "gpu_memcpy") || Equals(cat, "memcpy")) return EventKind::kMemcpy;
  if (Equals(cat, "gpu_memset") || Equals(cat, "memset")) return EventKind::kMemset;
  return EventKind::kIgnored;
}

std::string_view* RawEvent::Field(std::string_view key) {
  if (Equals(key, "ph")) return &ph;
  if (Equals(key, "cat")) return &cat;
  if (Equals(key, "name")) return &name;
  if (Equals(key, "pid")) return &pid;
  if (Equals(key, "tid")) return &tid;
  if (Equals(key, "ts")) return &ts;
  return Equals(key, "dur") ? &dur : nullptr;
}

std::string_view* RawArguments::Field(std::string_view key) {
  if (Equals(key, "External id") || Equals(key, "external id")) return &external_id;
  if (Equals(key, "correlation")) return &correlation;
  if (Equals(key, "stream")) return &stream;
  if (Equals(key, "device")) return &device;
  if (Equals(key, "bytes")) return &bytes;
  if (Equals(key, "kernel")) return &kernel;
  if (Equals(key, "Input Dims") || Equals(key, "Input dims")) return &dims;
  if (Equals(key, "Input type")) return &types;
  if (Equals(key, "Concrete Inputs")) return &values;
  if (Equals(key, "Collective name")) return &collective;
  if (Equals(key, "Process Group Name")) return &group;
  if (Equals(key, "Process Group Description")) return &group_description;
  if (Equals(key, "Process Group Ranks")) return &group_ranks;
  if (Equals(key, "dtype")) return &element_type;
  if (Equals(key, "In msg nelems")) return &elements_in;
  return Equals(key, "Out msg nelems") ? &elements_out : nullptr;
}

}  // namespace stepscope::kineto
