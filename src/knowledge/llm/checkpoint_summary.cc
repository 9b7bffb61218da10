#include <fmt/core.h>

#include <cmath>

#include "base/core/json.h"
#include "knowledge/llm/checkpoint.h"

namespace stepscope::llm {
namespace {

constexpr const char* kSummarySchema = "stepscope.tensors/1";

Json WholeNumber(double value) { return static_cast<std::int64_t>(std::llround(value)); }

std::optional<Tensor> StoredTensor(const Json& stored) {
  Tensor tensor{.name = TextAt(stored, "name"),
                .type = TextAt(stored, "type"),
                .bytes = NumberAt(stored, "bytes").value_or(-1),
                .copies = NumberAt(stored, "copies").value_or(0)};
  if (!Member(stored, "shape").is_array()) return std::nullopt;
  for (const Json& side : Member(stored, "shape")) tensor.shape.push_back(side.is_number() ? side.get<double>() : -1);
  return tensor.is_within_limits() ? std::optional(tensor) : std::nullopt;
}

}  // namespace

std::string SummaryOf(const Checkpoint& checkpoint) {
  const auto describe = [](const Tensor& tensor) {
    return Json{{"name", tensor.name},
                {"type", tensor.type},
                {"shape", JsonArray(tensor.shape, WholeNumber)},
                {"bytes", WholeNumber(tensor.bytes)},
                {"copies", WholeNumber(tensor.copies)}};
  };
  const Json summary = {{"schema", kSummarySchema},
                        {"format", checkpoint.is_gguf ? "gguf" : "safetensors"},
                        {"problem", OrNull(checkpoint.problem)},
                        {"tensors", JsonArray(checkpoint.tensors, describe)}};
  return DumpJson(summary, -1) + '\n';
}

Checkpoint ParseSummary(std::string_view text, const std::string& path) {
  // ParseJson takes quadratic time over a long list of objects. This value is never copied, so its depth is harmless.
  const Json summary = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  const auto unusable = [&](std::string_view problem) {
    return Checkpoint{.source = path, .problem = fmt::format("{} {}.", path, problem)};
  };
  constexpr std::string_view kDamaged = "is damaged. Pass the model's folder with --model-config";
  const std::string schema = TextAt(summary, "schema");
  if (schema != kSummarySchema)
    return unusable(schema.starts_with("stepscope.tensors/") ? "is from a newer Stepscope. Upgrade to read it"
                                                             : kDamaged);
  Checkpoint checkpoint{
      .source = path, .is_gguf = TextAt(summary, "format") == "gguf", .problem = TextAt(summary, "problem")};
  if (!checkpoint.problem.empty()) return checkpoint;
  for (const Json& stored : Member(summary, "tensors")) {
    std::optional<Tensor> tensor = StoredTensor(stored);
    if (!tensor) return unusable(kDamaged);
    checkpoint.tensors.push_back(std::move(*tensor));
  }
  return checkpoint.tensors.empty() ? unusable(kDamaged) : checkpoint;
}

}  // namespace stepscope::llm
