#include "trace/kineto/raw_event.h"

#include "base/core/text.h"
#include "trace/kineto/tokens.h"

namespace stepscope::kineto {
namespace {

EventKind KindOfLowerCategory(std::string_view cat) {
  if (Is(cat, "python_function")) return EventKind::kFrame;
  if (Is(cat, "cpu_op") || Is(cat, "operator")) return EventKind::kOperator;
  if (Is(cat, "user_annotation")) return EventKind::kAnnotation;
  if (Is(cat, "cuda_runtime") || Is(cat, "cuda_driver") || Is(cat, "runtime")) return EventKind::kCall;
  if (Is(cat, "xpu_runtime") || Is(cat, "xpu_driver") || Is(cat, "enqueue")) return EventKind::kCall;
  if (Is(cat, "kernel")) return EventKind::kKernel;
  if (Is(cat, "gpu_memcpy") || Is(cat, "memcpy")) return EventKind::kMemcpy;
  if (Is(cat, "gpu_memset") || Is(cat, "memset")) return EventKind::kMemset;
  return EventKind::kIgnored;
}

}  // namespace

EventKind KindOfCategory(std::string_view token) {
  const std::string_view cat = Unquoted(token);
  const bool capital = !cat.empty() && cat.front() >= 'A' && cat.front() <= 'Z';
  return capital ? KindOfLowerCategory(Lower(cat)) : KindOfLowerCategory(cat);
}

std::string_view* RawEvent::Field(std::string_view key) {
  if (Is(key, "ph")) return &ph;
  if (Is(key, "cat")) return &cat;
  if (Is(key, "name")) return &name;
  if (Is(key, "pid")) return &pid;
  if (Is(key, "tid")) return &tid;
  if (Is(key, "ts")) return &ts;
  return Is(key, "dur") ? &dur : nullptr;
}

std::string_view* RawArguments::Field(std::string_view key) {
  if (Is(key, "External id") || Is(key, "external id")) return &external_id;
  if (Is(key, "correlation")) return &correlation;
  if (Is(key, "stream")) return &stream;
  if (Is(key, "device")) return &device;
  if (Is(key, "bytes")) return &bytes;
  if (Is(key, "kernel")) return &kernel;
  if (Is(key, "Input Dims") || Is(key, "Input dims")) return &dims;
  if (Is(key, "Input type")) return &types;
  if (Is(key, "Concrete Inputs")) return &values;
  if (Is(key, "Collective name")) return &collective;
  if (Is(key, "Process Group Name")) return &group;
  if (Is(key, "Process Group Description")) return &group_description;
  if (Is(key, "Process Group Ranks")) return &group_ranks;
  if (Is(key, "dtype")) return &element_type;
  if (Is(key, "In msg nelems")) return &elements_in;
  return Is(key, "Out msg nelems") ? &elements_out : nullptr;
}

}  // namespace stepscope::kineto
