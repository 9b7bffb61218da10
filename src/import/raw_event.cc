#include "import/raw_event.h"

#include "base/text.h"
#include "import/tokens.h"

namespace stepscope::import {
namespace {

EventKind KindOfLowerCategory(std::string_view cat) {
  if (cat == "python_function") return EventKind::kFrame;
  if (cat == "cpu_op" || cat == "operator") return EventKind::kOperator;
  if (cat == "user_annotation") return EventKind::kAnnotation;
  if (cat == "cuda_runtime" || cat == "cuda_driver" || cat == "runtime") return EventKind::kCall;
  if (cat == "kernel") return EventKind::kKernel;
  if (cat == "gpu_memcpy" || cat == "memcpy") return EventKind::kMemcpy;
  if (cat == "gpu_memset" || cat == "memset") return EventKind::kMemset;
  return EventKind::kIgnored;
}

}  // namespace

EventKind KindOfCategory(std::string_view token) {
  const std::string_view cat = Unquoted(token);
  const bool capital = !cat.empty() && cat.front() >= 'A' && cat.front() <= 'Z';
  return capital ? KindOfLowerCategory(Lower(cat)) : KindOfLowerCategory(cat);
}

std::string_view* RawArguments::Field(std::string_view key) {
  if (key == "External id" || key == "external id") return &external_id;
  if (key == "correlation") return &correlation;
  if (key == "stream") return &stream;
  if (key == "device") return &device;
  if (key == "bytes") return &bytes;
  if (key == "kernel") return &kernel;
  if (key == "Input Dims" || key == "Input dims") return &dims;
  if (key == "Input type") return &types;
  if (key == "Concrete Inputs") return &values;
  if (key == "Collective name") return &collective;
  if (key == "Process Group Name") return &group;
  if (key == "Process Group Description") return &group_description;
  if (key == "Process Group Ranks") return &group_ranks;
  if (key == "dtype") return &element_type;
  if (key == "In msg nelems") return &elements_in;
  return key == "Out msg nelems" ? &elements_out : nullptr;
}

}  // namespace stepscope::import
