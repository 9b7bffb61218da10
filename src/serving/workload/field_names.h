#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/core/enum_names.h"
#include "base/core/json.h"

// Finds a row's fields under the names that other tools give them, which are in resources/prompt_fields.toml.
namespace stepscope::workload {

enum class Field : std::uint8_t { kPrompt, kDialogue, kInputLength, kOutputLength, kTime, kBlocks, kSystem };
constexpr auto NamesOf(Field) {
  using enum Field;
  return std::to_array<Named<Field>>({{kPrompt, "prompt"},
                                      {kDialogue, "dialogue"},
                                      {kInputLength, "input_length"},
                                      {kOutputLength, "output_length"},
                                      {kTime, "time"},
                                      {kBlocks, "blocks"},
                                      {kSystem, "system"}});
}

// Returns whether a value is null, an empty list or a blank cell.
bool IsBlank(const Json& value);

// Returns the key under which `object` has the field, preferring a key with a value, or nothing if there is none.
// `asked` is a name that the user gave, which takes precedence.
std::string KeyOf(const Json& object, Field field, const std::string& asked = "");
// Returns null if there is no such key.
const Json& ValueOf(const Json& object, Field field, const std::string& asked = "");

bool IsFieldName(std::string_view name);
// Returns the size in seconds of the unit that ends a name such as "timestamp_ms".
std::optional<double> UnitInName(std::string_view name);

}  // namespace stepscope::workload
